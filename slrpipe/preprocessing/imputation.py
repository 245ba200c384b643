"""Estimate the joints that a pose estimator missed or that a file omits, from their neighbours in the body and in time.

Offsets are in shoulder widths, y down, and are medians over WLASL's and ASL Citizen's signers.
"""

import numpy as np
from numpy.typing import NDArray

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
    compute_shoulder_width,
    find_frames_with_person,
)

NOSE_ABOVE_SHOULDERS = 0.56
NOSE_REFERENCES = ((MOUTH_CORNERS, -0.12), (EYES, 0.1), (SHOULDERS, -NOSE_ABOVE_SHOULDERS))  # most accurate first
# A linear regression of the right elbow on its wrist: elbow = wrist @ ELBOW_WEIGHTS + ELBOW_BIAS.
ELBOW_WEIGHTS, ELBOW_BIAS = np.array([[0.24, 0.11], [0.11, 0.33]]), np.array([-0.77, 0.67])
SIDE_SIGNS = ((-1, 1), (1, 1))  # from the left and the right side to the right side
HAND_PARENTS = [0 if index % 4 == 1 else index - 1 for index in range(21)]
MAX_GAP_SECONDS = 0.45  # a shoulder or wrist that is undetected for longer has left the frame
IMPUTED_CONFIDENCE = 0.5


def impute_keypoints(keypoints: Keypoints, times: NDArray[np.float64]) -> None:
    """Fill in the shoulders, the nose, the arms and the fingers of detected hands that have confidence 0, in place."""
    for shoulder in SHOULDERS:
        is_known = keypoints[:, shoulder, 2] > 0
        is_missing = ~is_known & find_brief_gaps(times, is_known) & keypoints[..., 2].any(1)
        if is_missing.any():
            keypoints[is_missing, shoulder] = interpolate_rows(
                times[is_missing], times[is_known], keypoints[is_known, shoulder]
            )
    is_present = find_frames_with_person(keypoints)
    frames, times = keypoints[is_present], times[is_present]
    centres, widths = frames[:, SHOULDERS, :2].mean(1), compute_shoulder_width(frames)[:, None]

    def impute_point(index: int, estimate: np.ndarray, is_valid: np.ndarray) -> None:
        """Where `is_valid`, use `estimate` (T, 2) plus its error, interpolated from the frames that have the point."""
        point = frames[:, index]
        is_known = is_valid & (point[:, 2] > 0)
        if not (is_missing := is_valid & ~is_known).any():
            return
        if is_known.any():
            errors = (point[:, :2] - estimate)[is_known]
            estimate = estimate + interpolate_rows(times, times[is_known], errors)
        point[is_missing, :2], point[is_missing, 2] = estimate[is_missing], IMPUTED_CONFIDENCE

    for references, offset in NOSE_REFERENCES:
        estimate = frames[:, references, :2].mean(1) + widths * (0, offset)
        impute_point(NOSE, estimate, (frames[:, references, 2] > MIN_CONFIDENCE).all(1))
    for elbow, wrist, hand, signs in zip(ELBOWS, WRISTS, HANDS, SIDE_SIGNS, strict=True):
        confidences = frames[:, hand, 2].copy()
        has_hand = confidences.mean(1) > MIN_CONFIDENCE
        impute_point(hand.start, frames[:, wrist, :2], has_hand & (frames[:, wrist, 2] > 0))
        if not confidences[has_hand].all():
            weights = confidences[..., None] > 0
            impute_point(hand.start, (frames[:, hand, :2] * weights).sum(1) / weights.sum(1).clip(1), has_hand)
            for index, parent in enumerate(HAND_PARENTS[1:], 1):
                impute_point(hand.start + index, frames[:, hand.start + parent, :2], has_hand)
            imputed_confidences = has_hand * confidences.max(1)  # so that the hand's uncertainty is unchanged
            frames[:, hand, 2] = np.where(confidences > 0, confidences, imputed_confidences[:, None])
        impute_point(wrist, frames[:, hand.start, :2], has_hand)
        impute_point(wrist, centres, find_brief_gaps(times, frames[:, wrist, 2] > 0))
        offsets = (frames[:, wrist, :2] - centres) / widths * signs @ ELBOW_WEIGHTS + ELBOW_BIAS
        impute_point(elbow, centres + offsets * signs * widths, frames[:, wrist, 2] > 0)
    keypoints[is_present] = frames


def interpolate_rows(target_times: np.ndarray, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(target_times, times, column) for column in rows.T], axis=1)


def find_brief_gaps(
    times: NDArray[np.float64], is_known: np.ndarray, max_seconds: float = MAX_GAP_SECONDS
) -> np.ndarray:
    """Return a mask of the known frames, and of those in a gap of at most `max_seconds` between two."""
    previous_times = np.maximum.accumulate(np.where(is_known, times, -np.inf))
    next_times = np.minimum.accumulate(np.where(is_known, times, np.inf)[::-1])[::-1]
    return next_times - previous_times <= max_seconds
