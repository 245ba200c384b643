"""Cut each person's frames into overlapping windows of several durations, for `search`."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from slrpipe.pose.tracking import FrameDetections
from slrpipe.pose.wholebody import Keypoints, Pose

# The stride of the windows of each duration, in seconds. Both are whole numbers of sampling intervals.
STRIDE_BY_DURATION = {0.32: 0.16, 0.72: 0.24, 1.28: 0.32, 1.92: 0.64}
TOLERANCE_SECONDS = 0.03  # by which a sampled frame may miss the start of its interval
MIN_WINDOW_FRAME_COUNT = 3


class WindowCutter:
    """Stores one person's frames for as long as the longest window lasts."""

    def __init__(self) -> None:
        self._frames: deque[tuple[float, Keypoints]] = deque()
        self._stride_indices: dict[float, int] = {}  # of the last window of each duration

    def push(self, time: float, keypoints: Keypoints) -> Iterator[Pose]:
        """Add a frame, and yield the windows that end with it. They are shorter if the person has just appeared."""
        self._frames.append((time, keypoints))
        while self._frames[0][0] < time - max(STRIDE_BY_DURATION) - TOLERANCE_SECONDS:
            self._frames.popleft()
        for duration, stride in STRIDE_BY_DURATION.items():
            stride_index = int((time + TOLERANCE_SECONDS) // stride)
            if stride_index == self._stride_indices.get(duration):
                continue
            self._stride_indices[duration] = stride_index
            frames = [frame for frame in self._frames if frame[0] >= time - duration - TOLERANCE_SECONDS]
            if len(frames) >= MIN_WINDOW_FRAME_COUNT:
                yield Pose(np.stack([points for _, points in frames]), np.array([frame[0] for frame in frames]))


def cut_windows(frames: Iterable[FrameDetections]) -> Iterator[tuple[int, Pose]]:
    """Yield each window with the key of its person in `frames`, in order of its end."""
    cutters: dict[int, WindowCutter] = {}
    for frame in frames:
        for signer, keypoints in frame.people.items():
            cutter = cutters.get(signer) or cutters.setdefault(signer, WindowCutter())
            yield from ((signer, replace(window, size=frame.size)) for window in cutter.push(frame.time, keypoints))
