"""The interface that every pose estimator implements."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from slrpipe.pose.tracking import FrameDetections
lazy from slrpipe.video.reader import Frame

# The clips that one worker decodes in parallel, to fill the GPU batches of an estimator that batches across clips.
CONCURRENT_CLIPS_PER_GPU_WORKER = 8


class Estimator(Protocol):
    def track(self, frames: Iterable[Frame]) -> Iterator[FrameDetections]:
        """Yield the detections of every frame of one clip, in order. Several threads may call this concurrently."""
