"""The time span that an annotation names, and the frames of a video or a pose that are in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import Pose
lazy from slrpipe.video.container import probe_video
lazy from slrpipe.video.reader import Frame, read_frames

TIMESTAMP_TOLERANCE_SECONDS = 1e-3  # annotations and containers round times to milliseconds
MAX_OVERRUN_SECONDS = 1.0  # of a span's end past the end of its video, since people round it up
MAX_TRIM_PADDING_SECONDS = 2.0  # by which a trimmed video may be longer than its span
# WLASL's script trims by frame index, so a 60 fps video gives a clip of 25/60 of its span.
MIN_TRIMMED_FRACTION = 0.4


@dataclass(frozen=True)
class Span:
    """The playback times from `start` up to but excluding `end`, in seconds."""

    start: float = 0.0
    end: float = math.inf
    may_be_trimmed: bool = False  # the file may hold only the span, as the scripts of WLASL and MS-ASL leave it

    def require_valid_order(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(f"expected 0 <= start < end, got the span {self}")

    def __str__(self) -> str:
        return f"{self.start:g} s to {f'{self.end:g} s' if math.isfinite(self.end) else 'the end'}"

    def resolve_bounds(self, duration: float) -> tuple[float, float]:
        """Return the half-open range of timestamps to read from a file of `duration` seconds, or raise `InputError`."""
        self.require_valid_order()
        if self.may_be_trimmed and self._is_trimmed_duration(duration):
            return -math.inf, math.inf
        is_overrun = not self.may_be_trimmed and duration + MAX_OVERRUN_SECONDS < self.end < math.inf
        if self.start >= duration or is_overrun:
            raise InputError(f"the span {self} is outside the video, which lasts {duration:.2f} s")
        return self.start - TIMESTAMP_TOLERANCE_SECONDS, self.end - TIMESTAMP_TOLERANCE_SECONDS

    def _is_trimmed_duration(self, duration: float) -> bool:
        """Return whether `duration` is about the span's length, and nearer to that than to the span's end."""
        length = self.end - self.start
        if duration >= self.end - self.start / 2 or duration > length + MAX_TRIM_PADDING_SECONDS:
            return False
        return duration <= self.start or duration > MIN_TRIMMED_FRACTION * length


def build_span(start: float, end: float, *, may_be_trimmed: bool = False) -> Span | None:
    """Return None for the whole file. A negative `end` is the end of the file."""
    span = Span(start, math.inf if end < 0 else end, may_be_trimmed)
    return span if span.start or math.isfinite(span.end) else None


def format_clip_name(path: object, span: Span | None) -> str:
    return f"{path}, {span}" if span else str(path)


def compute_pose_duration(pose: Pose) -> float:
    """Return the time at which the last frame ends."""
    frame_interval = np.median(np.diff(pose.times)) if len(pose.times) > 1 else TIMESTAMP_TOLERANCE_SECONDS
    return float(pose.times[-1] + frame_interval)


def select_span_frames(pose: Pose, span: Span) -> Pose:
    start_index, end_index = np.searchsorted(pose.times, span.resolve_bounds(compute_pose_duration(pose)))
    if start_index == end_index:
        raise InputError(f"the span {span} has no frames")
    return pose[start_index:end_index]


def read_span_frames(path: Path, span: Span) -> Iterator[Frame]:
    """Yield a video's frames in `span`."""
    start, end = span.resolve_bounds(probe_video(path)[1])
    is_first = True
    for frame in read_frames(path, start=max(start, 0.0)):
        if frame.time >= end:
            break
        yield replace(frame, is_sampled=True) if is_first else frame  # as it is in a slice of a pose
        is_first = False
    if is_first:
        raise InputError(f"the span {span} has no frames")
