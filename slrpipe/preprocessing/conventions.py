"""Convert keypoints from other coordinate conventions to slrpipe's: upright, y down, and equal units on both axes.

The convention is inferred from the body. A person who faces the camera has the head above the shoulders, and the left
shoulder on the right of the image. A clip with its sides swapped thus becomes its mirror image, which is the same sign.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from slrpipe.pose.io.files import zero_nonfinite_keypoints
from slrpipe.pose.scores import normalize_scores
from slrpipe.pose.tracking import FrameDetections
from slrpipe.pose.wholebody import (
    ELBOWS,
    EYES,
    HANDS,
    MIN_CONFIDENCE,
    MOUTH_CORNERS,
    NOSE,
    SHOULDERS,
    WRISTS,
    Keypoints,
    Pose,
    compute_shoulder_width,
    find_frames_with_person,
)
from slrpipe.preprocessing.imputation import NOSE_ABOVE_SHOULDERS, impute_keypoints
from slrpipe.preprocessing.paper import FRAME_SIZE_PIXELS

UNKNOWN_SIZE = (0, 0)
IDENTITY = np.eye(2, dtype=np.float32)
# The shoulders of a body that an estimator hallucinated, as on a close-up, turn between frames.
MIN_REORIENTATION_CONSISTENCY = 0.97
# The geometric mean of two ratios: shoulder width to the eyes' height above the shoulders, and eye distance to their
# height above the nose. Head pitch cancels, and it varies by 4 to 5% among the signers of WLASL and ASL Citizen.
BODY_ASPECT_RATIO = 1.82


def standardize_pose(pose: Pose) -> Pose:
    """Return `pose` in slrpipe's convention, with missing joints estimated. Its size is reset if its axes change."""
    keypoints = normalize_scores(zero_nonfinite_keypoints(pose.keypoints))
    if not (is_present := find_frames_with_person(keypoints)).any():
        return replace(pose, keypoints=keypoints)
    centre = np.median(keypoints[is_present][:, SHOULDERS, :2].mean(1), axis=0)
    width = np.median(compute_shoulder_width(keypoints[is_present]))
    if np.hypot(*centre) > width:  # the origin is a corner of the frame, where some tools put undetected points
        keypoints[~keypoints[..., :2].any(-1)] = 0
    transform = _find_orientation(_sum_body_axes(keypoints) / is_present.sum())
    if width < 1 and (abs(centre) > 0.05).all() and (abs(centre) < 1.2).all():  # fractions of the frame
        aspect_ratio = _estimate_aspect_ratio(_transform_keypoints(keypoints[is_present], transform))
        transform = transform * [aspect_ratio, 1] * FRAME_SIZE_PIXELS
    size = pose.size
    if not np.array_equal(transform, IDENTITY):
        keypoints, size = _transform_keypoints(keypoints, transform), UNKNOWN_SIZE
    _match_hands_to_wrists(keypoints)
    impute_keypoints(keypoints, pose.times)
    return replace(pose, keypoints=keypoints, size=size)


def orient_detections(frames: Iterable[FrameDetections]) -> Iterator[FrameDetections]:
    """Turn each tracked person upright, by their frames so far, as for a video whose rotation tag was lost."""
    axes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((2, 2)))
    frame_counts: Counter[int] = Counter()
    for frame in frames:
        people, size = dict(frame.people), frame.size
        for track_id, keypoints in frame.people.items():
            axes[track_id] += _sum_body_axes(keypoints[None])
            frame_counts[track_id] += 1
            transform = _find_orientation(axes[track_id] / frame_counts[track_id])
            if not np.array_equal(transform, IDENTITY):
                people[track_id], size = _transform_keypoints(keypoints, transform), UNKNOWN_SIZE
        yield FrameDetections(frame.time, size, people)


def _sum_body_axes(keypoints: Keypoints) -> np.ndarray:
    """Return the signer's leftward and downward directions as rows, in shoulder widths, summed over the frames."""
    keypoints = keypoints[find_frames_with_person(keypoints)]
    shoulders, widths = keypoints[:, SHOULDERS, :2], compute_shoulder_width(keypoints)[:, None]
    points = (keypoints[..., :2] - shoulders.mean(1, keepdims=True)) / widths[:, None]
    points *= keypoints[..., 2:] > MIN_CONFIDENCE
    upward = points[:, [NOSE, *EYES, *MOUTH_CORNERS]].sum((0, 1))
    downward = -upward if upward.any() else points[:, ELBOWS].sum((0, 1))
    return np.stack([((shoulders[:, 0] - shoulders[:, 1]) / widths).sum(0), downward])


def _find_orientation(axes: np.ndarray) -> np.ndarray:
    """Return the quarter turn or reflection M, as in `points @ M`, that maps the mean `axes` nearest to +x and +y."""
    if np.hypot(*axes[0]) < MIN_REORIENTATION_CONSISTENCY:
        return IDENTITY
    x_axis = int(abs(axes[0]).argmax())
    x_sign, y_sign = np.where([axes[0, x_axis] < 0, axes[1, 1 - x_axis] < 0], -1, 1)
    return np.stack([x_sign * IDENTITY[x_axis], y_sign * IDENTITY[1 - x_axis]], axis=1)


def _transform_keypoints(keypoints: Keypoints, transform: np.ndarray) -> Keypoints:
    return np.concatenate([keypoints[..., :2] @ transform, keypoints[..., 2:]], axis=-1, dtype=np.float32)


def _estimate_aspect_ratio(keypoints: Keypoints) -> float:
    """Return the frame's width over its height, from upright keypoints in fractions of the frame."""
    has_point = (keypoints[..., 2] > MIN_CONFIDENCE).T
    x, y = keypoints[..., 0].T, keypoints[..., 1].T  # (133, T)
    shoulder_width, shoulder_y = abs(x[SHOULDERS[0]] - x[SHOULDERS[1]]), y[SHOULDERS].mean(0)
    with np.errstate(all="ignore"):
        if (mask := has_point[[NOSE, *EYES]].all(0)).any():
            eye_width, eye_y = abs(x[EYES[0]] - x[EYES[1]]), y[EYES].mean(0)
            ratios = BODY_ASPECT_RATIO * np.sqrt(
                abs((shoulder_y - eye_y) / shoulder_width * (y[NOSE] - eye_y) / eye_width)
            )
        else:
            mask, ratios = has_point[NOSE], (shoulder_y - y[NOSE]) / shoulder_width / NOSE_ABOVE_SHOULDERS
    ratios = ratios[mask & (ratios > 0) & np.isfinite(ratios)]
    return float(np.median(ratios)) if len(ratios) else 1.0


def _match_hands_to_wrists(keypoints: Keypoints) -> None:
    """Swap the hands in place if they are attached to the opposite wrists. Hand detectors often assume a mirror."""
    roots, wrists = keypoints[:, [hand.start for hand in HANDS]], keypoints[:, WRISTS]
    mask = (roots[..., 2] > MIN_CONFIDENCE) & (wrists[..., 2] > 0).all(1, keepdims=True)
    same, opposite = (np.linalg.norm((roots - pair)[mask, :2], axis=1).sum() for pair in (wrists, wrists[:, ::-1]))
    if 2 * opposite < same:
        keypoints[:, np.r_[HANDS]] = keypoints[:, np.r_[HANDS[::-1]]]
