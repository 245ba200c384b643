"""The preprocessing of the DSTA-SLR release, including its irregularities, which the authors' weights depend on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS, SHOULDERS, Pose, compute_shoulder_width
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.skeleton import HANDS, MIRRORED_JOINTS, PARENT_JOINTS

STORED_FRAME_COUNT = 150
WINDOW_FRAME_COUNT = 120
FRAME_SIZE_PIXELS = 512  # the authors' frames are square
MAX_SHIFT_PIXELS = 10  # in training
# The release subtracts in place and in this order, so most parents are already bones. The hands' roots come last.
_HAND_ROOTS = [hand.start for hand in HANDS]
BONE_ORDER = [joint for joint in range(1, len(PARENT_JOINTS)) if joint not in _HAND_ROOTS] + _HAND_ROOTS


def convert_to_authors_frame(pose: Pose) -> Pose:
    """Return keypoints as SAM-SLR's extractor gives them: from a square around the signer, scaled and mirrored."""
    detected = pose.keypoints[compute_shoulder_width(pose.keypoints) > 0]
    crop_size = 4 * np.median(compute_shoulder_width(detected))  # the authors' signers fill the frame
    centre = np.median(detected[:, SHOULDERS, :2].mean(1), 0)
    if (size := np.array(pose.size)).all():
        crop_size = min(size.min(), crop_size)
        centre = centre.clip(crop_size / 2, size - crop_size / 2)
    keypoints = pose.keypoints[:, MIRRORED_KEYPOINTS]
    scaled = (keypoints[..., :2] - (centre - crop_size / 2)) * (FRAME_SIZE_PIXELS / crop_size)
    keypoints[..., :2] = scaled * [-1, 1] + [FRAME_SIZE_PIXELS, 0]
    keypoints[keypoints[..., 2] == 0] = 0
    return replace(pose, keypoints=keypoints, size=(FRAME_SIZE_PIXELS, FRAME_SIZE_PIXELS), estimator="")


def convert_shoulder_widths_to_pixels(joints: Joints) -> Joints:
    """Return a keypoint set's clip in the pixels of a frame that its signer fills. Missing joints stay at zero."""
    pixels = joints.copy()
    pixels[..., :2] = FRAME_SIZE_PIXELS * (joints[..., :2] * [-1, 1] / 3 + 0.5) * (joints[..., 2:] > 0)
    return pixels[:, MIRRORED_JOINTS]


def loop_to_stored_length(joints: Joints) -> Joints:
    """Loop or truncate (T, 27, 3) to (150, 27, 3)."""
    return joints[np.arange(STORED_FRAME_COUNT) % len(joints)]


def remove_looping(joints: Joints) -> Joints:
    """Return the first period of a clip from `loop_to_stored_length`."""
    periods = np.flatnonzero((joints[1:] == joints[0]).all((1, 2))) + 1
    return joints[: next((period for period in periods if np.array_equal(joints[period:], joints[:-period])), None)]


def compute_stream_input(
    clips: Joints, stream: str, generator: np.random.Generator | None = None, window: int = WINDOW_FRAME_COUNT
) -> NDArray[np.float32]:
    """Map (N, 150, 27, 3) to (N, window, 27, 3). With `generator`, sample frames, flips and shifts as in training."""
    inputs = clips.copy()
    clip_count, is_bone_stream = len(inputs), stream.startswith("bone")
    if is_bone_stream:
        for joint in BONE_ORDER:
            inputs[:, :, joint] -= inputs[:, :, PARENT_JOINTS[joint]]
    if stream.endswith("motion"):
        inputs = np.diff(inputs, axis=1, append=inputs[:, -1:])
    if generator is None:
        inputs = inputs[:, np.arange(window) * STORED_FRAME_COUNT // window]
    else:
        frame_indices = np.sort(generator.random((clip_count, STORED_FRAME_COUNT)).argsort(1)[:, :window])
        inputs = inputs[np.arange(clip_count)[:, None], frame_indices]
        is_flipped = generator.random(clip_count) < 0.5
        # The frame's width cancels in the centring below.
        inputs[is_flipped] = inputs[is_flipped][:, :, MIRRORED_JOINTS] * [-1, 1, 1]
    inputs[..., :2] -= inputs[:, :, :1, :2].mean(1, keepdims=True)
    if generator is not None and not is_bone_stream:
        inputs[..., :2] += generator.uniform(-MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS, (clip_count, 1, 1, 2))
    return inputs
