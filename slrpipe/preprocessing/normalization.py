"""Normalise 27 joints to a clip that is invariant to the camera, the tempo, the handedness and the estimator.

Invariance to the estimator matters as much as the rest: a network trained on two sources learns to distinguish them
by any remaining cue, and then predicts only the glosses that it saw in that source.

Lengths are in shoulder widths from the shoulders' midpoint, y down.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import MIN_CONFIDENCE, NO_PERSON_MESSAGE
from slrpipe.preprocessing.skeleton import BODY, HAND_JOINTS, HANDS, MIRRORED_JOINTS, SHOULDERS, WRISTS, get_arm_views
from slrpipe.preprocessing.thresholds import (
    MAX_RAISED_HAND_Y,
    MAX_RAISED_WRIST_Y,
    MAX_WAIST_SIGN_Y,
    RESTING_WRIST_Y,
    WAIST_SIGN_MARGIN,
)
from slrpipe.preprocessing.tracking_repair import repair_tracking

type Joints = NDArray[np.float32]  # (T, 27, channels)

NORMALIZED_FRAME_COUNT = 32
PHALANX_CHANNELS = slice(4, 6)  # empty in a clip of four channels
MIRROR_SIGNS = (-1, 1, 1, 1, -1, 1)  # of each channel
# HRNet returns collapsed finger keypoints for a blurred or occluded hand, where MediaPipe returns no hand. A median
# confidence in this range maps linearly to an uncertainty of 1 to 0 (channel 3).
UNCERTAINTY_RAMP = (0.5, 0.85)
RESTING_WRISTS = np.array([[0.6, RESTING_WRIST_Y], [-0.6, RESTING_WRIST_Y]], np.float32)
RESTING_ELBOWS = np.array([[0.7, 0.8], [-0.7, 0.8]], np.float32)
REST_BLEND_DISTANCE = 0.25  # below MAX_RAISED_WRIST_Y, over which an arm is blended into the resting pose
MAX_JITTER_DISTANCE = 0.15  # jitter moves a hand that rests at the waist by about 0.12, and a finger snap by 0.18
IDLE_DISTANCE = 0.06  # hands within this distance of their first or last position are idle
MIN_MOTION_DISTANCE = 0.01  # a real hand always moves further, so less is a still image
MIN_CHANGED_FRAME_COUNT = 3  # a codec may refine a still image once or twice, but by less than MAX_JITTER_DISTANCE


@dataclass(frozen=True)
class NormalizedClip:
    """A network's input, and the part of the recording that it represents."""

    joints: Joints
    start: float  # seconds
    end: float
    is_mirrored: bool


def normalize_joints(
    joints: Joints, times: NDArray[np.float64], *, allow_static: bool = False, repairs_tracking: bool = False
) -> NormalizedClip:
    """Crop a clip to its sign, resample it, and mirror it so that the right hand is dominant.

    Args:
        joints: x, y and confidence, shape (T, 27, 3), in any unit of length. Two more channels may hold each
            joint's phalanx, as a vector.
        times: Seconds, shape (T,).
        allow_static: Accept hands that do not move. Data sets hold letters and numbers as still images.
        repairs_tracking: Apply `repair_tracking` first.

    Returns:
        A clip of shape (32, 27, 4): x, y, whether the hand is raised, and its uncertainty. The phalanges, if
        any, follow as two more channels.

    Raises:
        InputError: No frame shows a person, or the person is not signing.
    """
    clip, times = _convert_to_body_coordinates(joints, times)
    hand_masks = _find_signing_hands(clip, allow_static)
    if repairs_tracking:
        repair_tracking(clip, times, hand_masks)
    for side, is_detected in enumerate(hand_masks):
        _complete_arm(clip, times, side, is_detected)
    clip[:, : WRISTS.start, :2] = _apply_median_filter(clip[:, : WRISTS.start, :2])
    clip[:, BODY, 2] = 1
    raised_frames = np.flatnonzero(clip[:, HAND_JOINTS, 2].any(1))
    motion_span = _find_motion_span(clip[raised_frames[0] : raised_frames[-1] + 1])
    if motion_span is None and not allow_static:
        raise InputError("the person is not signing: the hands do not move", "no_sign")
    start, end = times[raised_frames[[0, -1]] if motion_span is None else motion_span + raised_frames[0]]
    clip = _interpolate_frames(clip, times, np.linspace(start, end, NORMALIZED_FRAME_COUNT))
    is_mirrored = _compute_dominance_score(clip[:, HANDS[0]]) > _compute_dominance_score(clip[:, HANDS[1]])
    if is_mirrored:
        clip = clip[:, MIRRORED_JOINTS] * np.array(MIRROR_SIGNS[: clip.shape[2]], np.float32)
    return NormalizedClip(clip, start, end, is_mirrored)


def _convert_to_body_coordinates(joints: Joints, times: NDArray[np.float64]) -> tuple[Joints, NDArray[np.float64]]:
    """Return the frames that show a person, in shoulder widths and with an uncertainty channel, and their times."""
    shoulders = joints[:, SHOULDERS]
    widths = np.linalg.norm(shoulders[:, 0, :2] - shoulders[:, 1, :2], axis=1)
    is_present = (shoulders[..., 2] > MIN_CONFIDENCE).all(1) & (widths > 0)
    if not is_present.any():
        raise InputError(NO_PERSON_MESSAGE, "no_person")
    clip = np.insert(joints[is_present].astype(np.float32), 3, 0, axis=2)
    origins = _apply_median_filter(shoulders[is_present, :, :2].mean(1))
    units = _apply_median_filter(widths[is_present])[:, None, None]
    clip[..., :2] = (clip[..., :2] - origins[:, None]) / units
    clip[..., PHALANX_CHANNELS] /= units
    return clip, times[is_present]


def _find_signing_hands(clip: Joints, allow_static: bool) -> NDArray[np.bool_]:
    """Return a mask (2, T) of the frames in which each hand is detected and raised."""
    hands = np.stack([clip[:, hand] for hand in HANDS])
    hand_y = np.where(hands[..., 2].mean(2) > MIN_CONFIDENCE, hands[..., 1].mean(2), np.inf)
    peak_y = hand_y.min()
    masks = hand_y < max(MAX_RAISED_HAND_Y, peak_y + WAIST_SIGN_MARGIN)
    is_signing = peak_y < MAX_WAIST_SIGN_Y
    if is_signing and peak_y >= MAX_RAISED_HAND_Y and not allow_static:
        paths = [_apply_median_filter(hand[mask, :, :2]) for hand, mask in zip(hands, masks, strict=True) if mask.any()]
        is_signing = max(np.ptp(path, axis=0).max() for path in paths) > MAX_JITTER_DISTANCE
    if not is_signing:
        raise InputError("the person is not signing: no raised hand is in view", "no_sign")
    return masks


def _complete_arm(clip: Joints, times: NDArray[np.float64], side: int, is_detected: NDArray[np.bool_]) -> None:
    """Interpolate the hand where it is undetected, and set the resting pose where it is lowered, in place."""
    elbow, wrist, hand = get_arm_views(clip, side)
    wrist[wrist[:, 2] <= 0, :2] = RESTING_WRISTS[side]
    elbow[elbow[:, 2] <= 0, :2] = RESTING_ELBOWS[side]
    is_raised = is_detected | (wrist[:, 1] < MAX_RAISED_WRIST_Y) & is_detected.any()
    if is_detected.any():
        offsets = (hand - wrist[:, None])[is_detected, :, :2]
        hand[..., :2] = wrist[:, None, :2] + _interpolate_frames(offsets, times[is_detected], times)
        hand[..., PHALANX_CHANNELS] = _interpolate_frames(
            hand[is_detected, :, PHALANX_CHANNELS], times[is_detected], times
        )
        wrist[is_raised, :2] = hand[is_raised, 0, :2]  # estimators agree better on a hand's root than on a wrist
        hand[is_raised, :, 3] = np.interp(np.median(hand[is_detected, :, 2]), UNCERTAINTY_RAMP, (1, 0))
    # A lowered arm is often out of view and extrapolated, so every lowered arm gets the same pose.
    rest_weight = (((wrist[:, 1] - MAX_RAISED_WRIST_Y) / REST_BLEND_DISTANCE).clip(0, 1) * ~is_raised)[:, None]
    wrist[:, :2] += rest_weight * (RESTING_WRISTS[side] - wrist[:, :2])
    elbow[:, :2] += rest_weight * (RESTING_ELBOWS[side] - elbow[:, :2])
    hand[~is_raised, :, :2] = wrist[~is_raised, None, :2]
    hand[~is_raised, :, PHALANX_CHANNELS] = 0
    hand[..., 2] = is_raised[:, None]


def _find_motion_span(clip: Joints) -> NDArray[np.intp] | None:
    """Return the first and last frame indices without the idle frames at either end, or None if nothing moves."""
    hands = clip[:, HAND_JOINTS, :2]
    from_first, from_last = (np.abs(hands - hands[index]).max((1, 2)) for index in (0, -1))
    max_distance = min(from_first.max(), from_last.max())
    is_changed = np.abs(np.diff(hands, axis=0)).max((1, 2), initial=0) > MIN_MOTION_DISTANCE / 100
    if max_distance < (MIN_MOTION_DISTANCE if is_changed.sum() >= MIN_CHANGED_FRAME_COUNT else MAX_JITTER_DISTANCE):
        return None
    idle_distance = min(IDLE_DISTANCE, max_distance / 4)  # letters and numbers barely move
    return np.sort([(from_first > idle_distance).argmax() - 1, len(clip) - (from_last > idle_distance)[::-1].argmax()])


def _compute_dominance_score(hand: Joints) -> float:
    """Sum a hand's height and path length. The dominant hand has more of both."""
    centre = hand.mean(1)
    heights = centre[:, 2] * (RESTING_WRIST_Y - centre[:, 1]).clip(min=0.1)
    return float(heights.sum() + np.abs(np.diff(centre[:, :2], axis=0)).sum())


def _apply_median_filter(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Take the median of each frame and its two neighbours, which removes jitter and preserves a cut."""
    previous, following = np.concatenate([values[:1], values[:-1]]), np.concatenate([values[1:], values[-1:]])
    return np.clip(values, np.minimum(previous, following), np.maximum(previous, following))


def _interpolate_frames(frames: Joints, times: NDArray[np.float64], target_times: NDArray[np.float64]) -> Joints:
    positions = np.interp(target_times, times, np.arange(len(times)))
    indices = positions.astype(int)
    weights = (positions - indices).astype(np.float32)[:, None, None]
    return frames[indices] + weights * (frames[np.minimum(indices + 1, len(times) - 1)] - frames[indices])
