"""Correct the tracking failures of a pose estimator, in a clip that is in shoulder widths.

A body network often puts a wrist in the lap, or raises it from there, when the arm is partly out of the frame. The hand
network's crop then follows the wrist, and the hand is lost. A detected hand is the more reliable of the two.
"""

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.wholebody import MIN_CONFIDENCE
from slrpipe.preprocessing.imputation import find_brief_gaps, interpolate_rows
from slrpipe.preprocessing.skeleton import HANDS, get_arm_views
from slrpipe.preprocessing.thresholds import MAX_RAISED_WRIST_Y

MAX_WRIST_OFFSET = 0.3  # from its hand's root
MAX_WRIST_DROP = 0.2  # below the path between two detections of its hand
MAX_DROPOUT_SECONDS = 1.0
# A stray run of detections is separate from the rest, low, and short in both absolute and relative terms.
MIN_STRAY_GAP_SECONDS = 0.4
MIN_STRAY_Y = 0.3
MAX_STRAY_FRAME_COUNT = 4
MAX_STRAY_FRACTION = 0.3  # of the longest run


def repair_tracking(clip: NDArray[np.float32], times: NDArray[np.float64], is_detected: NDArray[np.bool_]) -> None:
    """Modify `clip` (T, 27, C) and `is_detected` (2, T), the frames in which each hand is raised, in place."""
    _remove_stray_detections(clip, times, is_detected)
    for side, hand_mask in enumerate(is_detected):
        if hand_mask.any():
            elbow, wrist, hand = get_arm_views(clip, side)
            is_misplaced = hand_mask & (np.linalg.norm(hand[:, 0, :2] - wrist[:, :2], axis=1) > MAX_WRIST_OFFSET)
            wrist[is_misplaced, :2] = hand[is_misplaced, 0, :2]
            _interpolate_dropped_arm(elbow, wrist, hand, times, hand_mask)
            _remove_unconfirmed_wrists(wrist, hand_mask)


def _remove_stray_detections(clip: np.ndarray, times: NDArray[np.float64], is_detected: NDArray[np.bool_]) -> None:
    """Ignore a hand that appears briefly before or after the sign, such as one that reaches for the keyboard."""
    frames = np.flatnonzero(is_detected.any(0))
    runs = np.split(frames, np.flatnonzero(np.diff(times[frames]) > MIN_STRAY_GAP_SECONDS) + 1)
    max_frame_count = min(MAX_STRAY_FRAME_COUNT, MAX_STRAY_FRACTION * max(map(len, runs)))
    is_high = is_detected & [clip[:, hand.start, 1] < MIN_STRAY_Y for hand in HANDS]
    for run in (runs[0], runs[-1]):
        if len(run) <= max_frame_count and not is_high[:, run].any():
            is_detected[:, run] = False


def _interpolate_dropped_arm(
    elbow: np.ndarray, wrist: np.ndarray, hand: np.ndarray, times: NDArray[np.float64], is_detected: NDArray[np.bool_]
) -> None:
    """Keep the arm raised between two detections of its hand. A hand that is detected as lowered stays lowered."""
    expected_wrist, expected_elbow = (
        interpolate_rows(times, times[is_detected], joint[is_detected, :2]) for joint in (hand[:, 0], elbow)
    )
    is_lost = find_brief_gaps(times, is_detected, MAX_DROPOUT_SECONDS) & (hand[..., 2].mean(1) <= MIN_CONFIDENCE)
    is_dropped = is_lost & ((wrist[:, 2] <= 0) | (wrist[:, 1] > expected_wrist[:, 1] + MAX_WRIST_DROP))
    wrist[is_dropped, :2], elbow[is_dropped, :2] = expected_wrist[is_dropped], expected_elbow[is_dropped]
    wrist[is_dropped, 2] = elbow[is_dropped, 2] = 1


def _remove_unconfirmed_wrists(wrist: np.ndarray, is_detected: NDArray[np.bool_]) -> None:
    """Set the confidence to 0 in each run of raised wrists that has no detection of the hand."""
    is_raised = is_detected | (wrist[:, 2] > 0) & (wrist[:, 1] < MAX_RAISED_WRIST_Y)
    run_indices = np.cumsum(~is_raised)
    wrist[is_raised & ~np.isin(run_indices, run_indices[is_detected]), 2] = 0
