"""Split a stream of frames at its pauses, into segments. A segment is one sign, or a phrase of several.

Lengths are in shoulder widths from the shoulders' midpoint, y down.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from slrpipe.pose.wholebody import (
    HANDS,
    MIN_CONFIDENCE,
    SHOULDERS,
    WRISTS,
    Keypoints,
    Pose,
    compute_shoulder_width,
    find_frames_with_person,
)
from slrpipe.preprocessing.thresholds import MAX_ACTIVE_WRIST_Y, MAX_RAISED_HAND_Y, MAX_SEGMENT_PEAK_Y

MIN_REST_SECONDS = 0.2  # hands that are lowered for this long end a segment
MIN_HOLD_SECONDS = 0.38  # and so do hands that stay within MAX_HOLD_DISTANCE for this long
MAX_HOLD_DISTANCE = 0.015
TRAILING_SECONDS = 0.1  # kept after a segment's last motion
TRACK_TIMEOUT_SECONDS = 2.0
MIN_SIGN_SECONDS = 0.3
MAX_SIGN_SECONDS = 10.0
# A retraction is the lowering of the hands after a hold: brief, and with almost no upward motion.
MAX_RETRACTION_SECONDS = 0.9
MAX_RETRACTION_RISE = 0.06
# A still hand's points stay this near their medians, at a confidence of 0.9 and of 1. Occluded landmarks drift.
MAX_STILL_DISTANCES = (0.13, 0.035)
MAX_STILL_WRIST_RISE = 0.4

type TimedKeypoints = tuple[float, Keypoints]


@dataclass
class Segmenter:
    """Segments one person's frames. It stores the frames of at most one segment."""

    last_seen_time: float = 0.0
    _frames: list[TimedKeypoints] = field(default_factory=list)  # of the open segment
    _previous: list[TimedKeypoints] = field(default_factory=list)  # the last frame, if the person was in it
    _reference_hands: np.ndarray | None = None  # the hands at `_last_motion_time`
    _last_motion_time: float = 0.0
    _last_raised_time: float = 0.0

    def push(self, time: float, keypoints: Keypoints | None) -> Pose | None:
        """Add the next frame (None if the person is not in it), and return the segment that it ends, if any."""
        segment_before_gap = None
        if self._previous and time - self._previous[0][0] >= MIN_HOLD_SECONDS:  # some recorders omit static frames
            self._previous, self._reference_hands = [], None
            segment_before_gap = self.flush()
        hands = None if keypoints is None else get_raised_hands(keypoints)
        has_moved = hands is not None and _has_moved(hands, self._reference_hands)
        if keypoints is not None:
            self.last_seen_time = time
        if hands is not None:
            self._last_raised_time = time
        if has_moved:
            self._reference_hands, self._last_motion_time = hands, time
        elif hands is None:
            self._reference_hands = None
        current = [] if keypoints is None else [(time, keypoints)]
        if self._frames or has_moved:
            self._frames += current if self._frames else self._previous + current
        self._previous = current
        return self.flush() if self._frames and self._has_ended(time) else segment_before_gap

    def flush(self) -> Pose | None:
        """Close the open segment, and return it if it is signing."""
        segment, self._frames = self.get_open_segment(), []
        return segment

    def get_open_segment(self) -> Pose | None:
        """Return the open segment so far, if it is signing."""
        frames = [frame for frame in self._frames if frame[0] <= self._last_motion_time + TRAILING_SECONDS]
        if not frames or frames[-1][0] - frames[0][0] < MIN_SIGN_SECONDS:
            return None
        segment = Pose(np.stack([keypoints for _, keypoints in frames]), np.array([time for time, _ in frames]))
        return None if _is_idle_motion(segment) or _is_still(segment) else segment

    def get_start_time(self) -> float:
        """Return the time of the open segment's first stored frame, or infinity if no segment is open."""
        return self._frames[0][0] if self._frames else math.inf

    def discard_frames_before(self, time: float) -> None:
        self._frames = [frame for frame in self._frames if frame[0] >= time]

    def has_timed_out(self, time: float) -> bool:
        return time - self.last_seen_time > TRACK_TIMEOUT_SECONDS and not self._frames

    def _has_ended(self, time: float) -> bool:
        return (
            time - self._last_raised_time >= MIN_REST_SECONDS
            or time - self._last_motion_time >= MIN_HOLD_SECONDS
            or time - self._frames[0][0] > MAX_SIGN_SECONDS
        )


def segment_pose(pose: Pose) -> list[Pose]:
    """Return the segments of one person."""
    segmenter = Segmenter()
    segments = [segmenter.push(*frame) for frame in zip(pose.times.tolist(), pose.keypoints, strict=True)]
    return [segment for segment in (*segments, segmenter.flush()) if segment is not None]


def get_duration(pose: Pose) -> float:
    return float(pose.times[-1] - pose.times[0])


def get_raised_hands(keypoints: Keypoints) -> np.ndarray | None:
    """Return one frame's hands (2, 21, 2), with NaN for a lowered hand, or None if both are lowered."""
    if not find_frames_with_person(keypoints):
        return None
    points = (keypoints[:, :2] - keypoints[SHOULDERS, :2].mean(0)) / compute_shoulder_width(keypoints)
    hands = np.full((2, 21, 2), np.nan)
    for side, (hand, wrist) in enumerate(zip(HANDS, WRISTS, strict=True)):
        if keypoints[hand, 2].mean() > MIN_CONFIDENCE and points[hand, 1].mean() < MAX_RAISED_HAND_Y:
            hands[side] = points[hand]
        elif keypoints[wrist, 2] > MIN_CONFIDENCE and points[wrist, 1] < MAX_ACTIVE_WRIST_Y:
            hands[side] = points[wrist]
    return None if np.isnan(hands).all() else hands


def compute_hand_heights(pose: Pose) -> np.ndarray:
    """Return the y coordinate of the higher hand in each frame, or `MAX_RAISED_HAND_Y` if both are lowered."""
    frames = map(get_raised_hands, pose.keypoints)
    return np.array([MAX_RAISED_HAND_Y if hands is None else np.nanmin(hands[..., 1].mean(1)) for hands in frames])


def _has_moved(hands: np.ndarray, reference_hands: np.ndarray | None) -> bool:
    if reference_hands is None:
        return True
    distances = np.abs(hands - reference_hands).mean((1, 2))
    return bool((distances > MAX_HOLD_DISTANCE).any() or np.isnan(distances).all())


def _is_idle_motion(segment: Pose) -> bool:
    """Return whether `segment` is only a retraction, or motion of hands at rest."""
    hand_y = compute_hand_heights(segment)
    max_rise = (np.maximum.accumulate(hand_y) - hand_y).max()
    is_retraction = (
        max_rise < MAX_RETRACTION_RISE
        and hand_y[-1] > MAX_ACTIVE_WRIST_Y
        and get_duration(segment) < MAX_RETRACTION_SECONDS
    )
    return bool(hand_y.min() > MAX_SEGMENT_PEAK_Y or is_retraction)


def _is_still(segment: Pose) -> bool:
    """Return whether the detected hands of `segment` only jitter or drift."""
    keypoints = segment.keypoints[find_frames_with_person(segment.keypoints)]
    points = (keypoints[..., 0] + 1j * keypoints[..., 1]) / np.median(compute_shoulder_width(keypoints))
    for hand, wrist in zip(HANDS, WRISTS, strict=True):
        confidences = keypoints[:, hand, 2].mean(1)
        if len(path := points[confidences > MIN_CONFIDENCE, hand]):  # (T, 21)
            extent = np.percentile(abs(path - np.median(path.real, 0) - 1j * np.median(path.imag, 0)).mean(1), 95)
            max_extent = np.interp(confidences[confidences > MIN_CONFIDENCE].mean(), (0.9, 1), MAX_STILL_DISTANCES)
            wrist_y = points[keypoints[:, wrist, 2] > 0, wrist].imag  # a rising hand is often too blurred to detect
            has_risen = len(wrist_y) > 0 and np.ptp(wrist_y) > MAX_STILL_WRIST_RISE
            if has_risen or extent > max_extent:
                return False
    return True
