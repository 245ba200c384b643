"""Both hands' positions and shapes over time, and the boundary network's features of them.

Points are complex numbers, x + iy in shoulder widths from the shoulders' midpoint, y down. The left hand is mirrored,
so both hands look like right hands, and reversing the hand axis mirrors the signer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slrpipe.pose.wholebody import (
    HANDS,
    MIN_CONFIDENCE,
    SHOULDERS,
    WRISTS,
    Pose,
    compute_shoulder_width,
    find_frames_with_person,
)
from slrpipe.preprocessing.thresholds import MAX_RAISED_WRIST_Y, RESTING_WRIST_Y

FEATURES_PER_SECOND = 25.0  # twice the sampling rate, since a fluent sign lasts only three or four sampled frames
SHAPE_POINTS = np.array([5, 17, 4, 8, 12, 16, 20])  # of a hand's 21: two knuckles, then the five fingertips
KNUCKLES, FINGERTIPS = slice(0, 2), slice(2, 7)
RESTING_WRIST = complex(-0.6, RESTING_WRIST_Y)
SHAPE_SCALE = 3.0  # makes an extended finger about 1 long
CHANGE_LAGS = (1, 3, 6)  # feature frames on either side, over which changes are measured
REPETITION_LAGS = range(5, 22, 2)  # feature frames between two repetitions of a movement


class HandTracks(NamedTuple):
    times: NDArray[np.float64]  # (T,) seconds
    wrists: np.ndarray  # (T, 2)
    shapes: np.ndarray  # (T, 2, 7): the offsets of `SHAPE_POINTS` from the wrist
    is_detected: NDArray[np.bool_]  # (T, 2)


def extract_hand_tracks(pose: Pose) -> HandTracks:
    """Return the tracks in the sampled frames of standardised `pose` that show a person. There must be one."""
    pose = pose.select_sampled_frames()
    pose = pose[np.flatnonzero(find_frames_with_person(pose.keypoints))]
    confidences, points = pose.keypoints[..., 2], pose.keypoints[..., 0] + 1j * pose.keypoints[..., 1]
    points = (points - points[:, SHOULDERS].mean(1, keepdims=True)) / compute_shoulder_width(pose.keypoints)[:, None]
    hands = np.stack([-points[:, HANDS[0]].conj(), points[:, HANDS[1]]], axis=1)  # (T, 2, 21)
    body_wrists = np.stack([-points[:, WRISTS[0]].conj(), points[:, WRISTS[1]]], axis=1)
    is_detected = np.stack([confidences[:, hand].mean(1) > MIN_CONFIDENCE for hand in HANDS], axis=1)
    body_wrists[confidences[:, WRISTS] <= MIN_CONFIDENCE] = RESTING_WRIST
    wrists = np.where(is_detected, hands[..., 0], body_wrists)
    return HandTracks(pose.times, wrists, hands[..., SHAPE_POINTS] - hands[..., :1], is_detected)


def interpolate_rows(rows: np.ndarray, times: np.ndarray, target_times: np.ndarray) -> np.ndarray:
    """Interpolate `rows` (T, ...) linearly at `target_times`, and repeat the first and last row outside `times`."""
    positions = np.interp(target_times, times, np.arange(len(times)))
    indices = positions.astype(int)
    weights = (positions - indices).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    return rows[indices] + weights * (rows[np.minimum(indices + 1, len(times) - 1)] - rows[indices])


def fill_undetected_shapes(tracks: HandTracks) -> np.ndarray:
    """Return `tracks.shapes`, interpolated where a hand is undetected, and zero for one that is never detected."""
    shapes = np.zeros_like(tracks.shapes)
    for side, mask in enumerate(tracks.is_detected.T):
        if mask.any():
            shapes[:, side] = interpolate_rows(tracks.shapes[mask, side], tracks.times[mask], tracks.times)
    return shapes


def compute_features(tracks: HandTracks) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return evenly spaced times (F,), and each hand's features (F, 2, channels) at those times."""
    frame_count = round((tracks.times[-1] - tracks.times[0]) * FEATURES_PER_SECOND) + 1
    times = tracks.times[0] + np.arange(frame_count) / FEATURES_PER_SECOND
    wrists, shapes, is_detected = (
        interpolate_rows(rows, tracks.times, times)
        for rows in (tracks.wrists, fill_undetected_shapes(tracks), tracks.is_detected.astype(np.float32))
    )
    # A lowered hand is often out of view, so every lowered hand gets the same position and no shape.
    raised_weights = ((RESTING_WRIST_Y - wrists.imag) / (RESTING_WRIST_Y - MAX_RAISED_WRIST_Y)).clip(0, 1)
    wrists = RESTING_WRIST + raised_weights * (wrists - RESTING_WRIST)
    shapes = shapes * raised_weights[..., None]
    palms = wrists + shapes[..., KNUCKLES].mean(2)
    shapes = SHAPE_SCALE * shapes
    fingertips = shapes[..., FINGERTIPS]
    distances = np.concatenate([abs(fingertips), abs(np.diff(fingertips))], axis=2)  # invariant to rotation
    velocities = _shift_frames(palms, 1) - _shift_frames(palms, -1)
    turns = _shift_frames(velocities, 1) * _shift_frames(velocities, -1).conj()
    channels = [
        *(palms, _compress(8 * velocities), turns / (abs(turns) + 0.002), shapes, distances),
        *(raised_weights, is_detected * raised_weights, abs(palms + palms[:, ::-1].conj())),
        _compress(4 * (_shift_frames(distances, 1) - _shift_frames(distances, -1))),
    ]
    for values in (2 * palms[..., None], shapes, distances):
        channels += [_compute_change(_shift_frames(values, lag), _shift_frames(values, -lag)) for lag in CHANGE_LAGS]
    states = np.concatenate([6 * palms[..., None], fingertips], axis=2)
    for direction in (-1, 1):
        shifted_states = _shift_frames(states, direction * np.array(REPETITION_LAGS)[:, None])  # (lags, F, 2, 6)
        channels.append(_compute_change(states, shifted_states).min(0))
    parts = (part for channel in channels for part in _split_complex(channel.reshape(frame_count, 2, -1)))
    return times, np.concatenate([*parts, np.ones((frame_count, 2, 1))], axis=2, dtype=np.float32)


def _shift_frames(values: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
    return values.take(np.arange(len(values)) + lag, axis=0, mode="clip")


def _compute_change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.log1p(6 * abs(first - second).mean(-1))


def _compress(values: np.ndarray) -> np.ndarray:
    """Scale large magnitudes logarithmically, and keep the signs or directions."""
    magnitudes = abs(values) + 1e-6
    return values * (np.log1p(magnitudes) / magnitudes)


def _split_complex(values: np.ndarray) -> list[np.ndarray]:
    return [values.real, values.imag] if np.iscomplexobj(values) else [values]
