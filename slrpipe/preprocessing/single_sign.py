"""Check that a clip shows one sign, and not a sequence of signs."""

import itertools

import numpy as np

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import HANDS, MIN_CONFIDENCE, NOSE, SHOULDERS, Pose, compute_shoulder_width
from slrpipe.preprocessing.boundaries import estimate_boundaries
from slrpipe.preprocessing.hand_tracks import extract_hand_tracks
from slrpipe.preprocessing.normalization import normalize_joints
from slrpipe.preprocessing.segmentation import compute_hand_heights, get_duration, get_raised_hands, segment_pose
from slrpipe.preprocessing.skeleton import HAND_JOINTS, WHOLEBODY_INDICES

MIN_SEQUENCE_SECONDS = 2.0
MAX_SIGNING_SECONDS = 7.0  # the longest among WLASL100's training clips is 6.4
MAX_TOTAL_HOLD_SECONDS = 1.0  # between the parts of one sign
MIN_SEQUENCE_PROBABILITY = 0.25
TRANSITION_FRAME_COUNT = 6  # at either end of a normalised clip, where the hands rise and fall
# Beside a sign, a segment is idle motion if it is short, or mostly has no hand, or is both low and fairly short.
MIN_SEGMENT_SECONDS = 0.5
MIN_HAND_FRACTION = 0.25
MIN_LOW_SEGMENT_SECONDS = 1.0
# Lengths are in shoulder widths.
MIN_LOW_SEGMENT_Y = 0.45
MAX_REPETITION_DISTANCE = 0.115  # about 1% of pairs of WLASL's training clips are this close
MIN_TURN_DISTANCE = 0.25  # of the nose, sideways


def validate_single_sign(pose: Pose) -> None:
    """Raise `InputError` if `pose` shows several signs.

    A dictionary's clip may hold within its sign, or repeat it, often with the signer turned to show it from the side.
    """
    pose = pose.select_sampled_frames()
    if get_duration(pose) < MIN_SEQUENCE_SECONDS:
        return
    if len(segments := segment_pose(pose)) > 1:
        segments = list(filter(_is_signing, segments))
    if sum(map(get_duration, segments)) > MAX_SIGNING_SECONDS or not _is_one_sign(pose, segments):
        seconds = segments[-1].times[-1] - segments[0].times[0]
        raise InputError(
            f"this is a recording of several signs over {seconds:.0f} s, not one sign: use `slrpipe spot`",
            "multiple_signs",
        )


def may_show_unpaused_signs(pose: Pose) -> bool:
    """Return whether the boundary network proposes a likely boundary in a segment of standardised `pose`.

    Many compound signs also have one, so it is no reason to reject a clip.
    """
    estimates = (estimate_boundaries(extract_hand_tracks(item)) for item in segment_pose(pose.select_sampled_frames()))
    return any(item.probability > MIN_SEQUENCE_PROBABILITY for estimate in estimates for item in estimate.boundaries)


def _is_signing(segment: Pose) -> bool:
    has_hand = np.any([segment.keypoints[:, hand, 2].mean(1) > MIN_CONFIDENCE for hand in HANDS], axis=0)
    is_low = compute_hand_heights(segment).min() > MIN_LOW_SEGMENT_Y
    min_seconds = MIN_LOW_SEGMENT_SECONDS if is_low else MIN_SEGMENT_SECONDS
    return bool(get_duration(segment) > min_seconds and has_hand.mean() > MIN_HAND_FRACTION)


def _is_one_sign(pose: Pose, segments: list[Pose]) -> bool:
    """Return whether each segment repeats the one before, or continues it after a brief hold."""
    hold_seconds = 0.0
    for first, second in itertools.pairwise(segments):
        start, end = first.times[-1], second.times[0]
        gap = pose.keypoints[(pose.times >= start) & (pose.times <= end)]
        is_raised = all(get_raised_hands(frame) is not None for frame in gap)
        # Duplicate frames with the hands raised are an edit that joins two clips, so similar signs do not pass.
        is_frozen = is_raised and len(np.unique(gap, axis=0)) <= max(len(gap) - 2, 1)
        is_repeated = _compute_distance(first, second) < MAX_REPETITION_DISTANCE / (2 if is_frozen else 1)
        has_turned = abs(_compute_nose_offset(first) - _compute_nose_offset(second)) > MIN_TURN_DISTANCE
        if is_raised and not is_frozen and not is_repeated:
            hold_seconds += end - start
        elif not is_repeated and (is_frozen or not has_turned):
            return False
    return hold_seconds <= MAX_TOTAL_HOLD_SECONDS


def _compute_distance(first: Pose, second: Pose) -> float:
    """Return the chamfer distance between the segments' hand trajectories."""
    try:
        first_hands, second_hands = _get_central_hands(first), _get_central_hands(second)
    except InputError:  # a segment without a moving hand is not a second sign
        return 0.0
    distances = np.abs(first_hands[:, None] - second_hands).mean(3).max(2)  # (T, T)
    return float(max(distances.min(0).mean(), distances.min(1).mean()))


def _get_central_hands(segment: Pose) -> np.ndarray:
    """Return the coordinates of both hands, shape (T, 2, 20), without the transitions."""
    joints = normalize_joints(segment.keypoints[:, WHOLEBODY_INDICES], segment.times).joints
    return joints[TRANSITION_FRAME_COUNT:-TRANSITION_FRAME_COUNT, HAND_JOINTS, :2].reshape(-1, 2, 20)


def _compute_nose_offset(segment: Pose) -> float:
    """Return the nose's distance to either side of the shoulders' midpoint, which grows as the signer turns."""
    x = segment.keypoints[..., 0]
    return float(
        abs(np.median(x[:, NOSE] - x[:, SHOULDERS].mean(1))) / np.median(compute_shoulder_width(segment.keypoints))
    )
