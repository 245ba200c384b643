"""The 133-point COCO-WholeBody layout, to which every estimator's output and every pose file is converted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from slrpipe.errors import InputError
from slrpipe.video.sampling import select_sampled_frames

KEYPOINT_COUNT = 133
NOSE = 0
FACE = slice(23, 91)
# Pairs are the signer's left, then right.
EYES = [1, 2]
MOUTH_CORNERS = [77, 71]
SHOULDERS = [5, 6]
ELBOWS = [7, 8]
WRISTS = [9, 10]
HANDS = (slice(91, 112), slice(112, 133))
# HRNet predicts occluded points too, with low heatmap peaks. Other estimators give them confidence 0.
MIN_CONFIDENCE = 0.3
NO_PERSON_MESSAGE = "no person found: the face and both shoulders must be in view"

_MIRRORED_FACE = [
    *range(16, -1, -1),  # jaw
    *range(26, 16, -1),  # brows
    *(27, 28, 29, 30, 35, 34, 33, 32, 31),  # nose
    *(45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40),  # eyes
    *(54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55, 64, 63, 62, 61, 60, 67, 66, 65),  # lips
]
# The index of each point's counterpart in the mirror image.
MIRRORED_KEYPOINTS = [
    NOSE,
    *(point for left in range(1, 17, 2) for point in (left + 1, left)),
    *(20, 21, 22, 17, 18, 19),  # feet
    *(FACE.start + point for point in _MIRRORED_FACE),
    *range(112, 133),
    *range(91, 112),
]

# MediaPipe's body landmark for each COCO-WholeBody point that has one: 17 body points, toes, heels, mouth corners.
FROM_MEDIAPIPE_BODY = {
    **dict(enumerate([0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28])),
    17: 31,
    19: 29,
    20: 32,
    22: 30,
    71: 10,
    77: 9,
}

type Keypoints = NDArray[np.float32]  # (..., 133, 3): x and y in pixels, y down, and confidence


@dataclass(frozen=True, eq=False)
class Pose:
    """One signer's keypoints in each frame of a clip. A slice or an index array selects frames: `pose[10:50]`.

    Attributes:
        keypoints: COCO-WholeBody points (T, 133, 3) of `float32`: x and y in pixels, with y down, and confidence.
            A point that was not estimated has confidence 0.
        times: The timestamp of each frame (T,), in seconds, strictly increasing.
        size: The frame's width and height in pixels, or (0, 0) if unknown.
        estimator: `blaze`, `hrnet` or `mmpose`. It is empty if another tool estimated the keypoints, or if they are
            in the DSTA-SLR authors' coordinate frame.
        other_keypoints: The points (T, P, 133, 3) of the P other people in view, or None if there are none.
            `spot` and `search` read them, and `recognize` does not.

    Raises:
        InputError: `keypoints` or `times` has the wrong shape, or `times` is not finite and strictly increasing.
    """

    keypoints: Keypoints
    times: NDArray[np.float64]
    size: tuple[int, int] = (0, 0)
    estimator: str = ""
    other_keypoints: Keypoints | None = None

    def __post_init__(self) -> None:
        if self.keypoints.shape[1:] != (KEYPOINT_COUNT, 3) or not len(self.keypoints):
            raise InputError(
                f"expected keypoints of shape (frames, {KEYPOINT_COUNT}, 3), got {self.keypoints.shape}",
                "invalid_input",
            )
        if self.times.shape != (len(self.keypoints),):
            raise InputError(
                f"expected {len(self.keypoints)} times, one per frame, got {self.times.shape}", "invalid_input"
            )
        if (
            self.other_keypoints is not None
            and self.other_keypoints.shape[:1] + self.other_keypoints.shape[2:] != self.keypoints.shape
        ):
            raise InputError(
                f"expected `other_keypoints` of shape ({len(self.times)}, people, {KEYPOINT_COUNT}, 3), "
                f"got {self.other_keypoints.shape}",
                "invalid_input",
            )
        if not np.isfinite(self.times).all() or (np.diff(self.times) <= 0).any():
            raise InputError("`times` must be finite and strictly increasing", "invalid_input")

    def __getitem__(self, frames: slice | NDArray[np.intp]) -> Pose:
        others = None if self.other_keypoints is None else self.other_keypoints[frames]
        return replace(self, keypoints=self.keypoints[frames], times=self.times[frames], other_keypoints=others)

    @property
    def person_count(self) -> int:
        return 1 if self.other_keypoints is None else 1 + self.other_keypoints.shape[1]

    def split_people(self) -> list[Pose]:
        """Return one pose for each person, starting with the signer."""
        others = () if self.other_keypoints is None else self.other_keypoints.swapaxes(0, 1)
        return [replace(self, keypoints=keypoints, other_keypoints=None) for keypoints in (self.keypoints, *others)]

    def select_sampled_frames(self) -> Pose:
        """Return the first frame of each sampling interval, which are the frames that recognition reads."""
        return self[select_sampled_frames(self.times)]


def merge_people(poses: Sequence[Pose]) -> Pose:
    """Return the first of `poses`, with the rest as its other people. All have the same `times`."""
    others = np.stack([pose.keypoints for pose in poses[1:]], 1) if len(poses) > 1 else None
    return replace(poses[0], other_keypoints=others)


def compute_shoulder_width(keypoints: Keypoints) -> NDArray[np.float32]:
    """Return the distance (...) between the shoulders of `keypoints` (..., 133, 3), in pixels."""
    offset = keypoints[..., SHOULDERS[0], :2] - keypoints[..., SHOULDERS[1], :2]
    width: NDArray[np.float32] = np.hypot(offset[..., 0], offset[..., 1])
    return width


def find_frames_with_person(keypoints: Keypoints) -> NDArray[np.bool_]:
    """Return a mask (...) of where `keypoints` (..., 133, 3) has two distinct shoulders."""
    return (keypoints[..., SHOULDERS, 2] > MIN_CONFIDENCE).all(-1) & (compute_shoulder_width(keypoints) > 0)
