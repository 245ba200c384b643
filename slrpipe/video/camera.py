"""Real-time frame sources: a camera, or a file that is played at its own speed."""

import time
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from typing import Protocol, cast

import cv2
import numpy as np

from slrpipe.errors import InputError
from slrpipe.utils.prefetch import prefetch_items
from slrpipe.video.reader import Frame
from slrpipe.video.sampling import get_sample_interval_index

MAX_CAMERA_INDEX = 99  # OpenCV interprets the hundreds as a back end's ID
MAX_QUEUED_FRAMES = 3


class Timestamped(Protocol):
    @property
    def time(self) -> float: ...


def read_camera_frames(index: int) -> Generator[Frame]:
    """Open a camera on the calling thread, and return its frames, timed in seconds since the first was requested.

    macOS can ask for permission to use a camera only on the main thread. The generator may then run on any thread.
    It raises `InputError` when the camera stops, and releases the camera when it ends, is closed or is collected.

    Args:
        index: The camera's index in OpenCV.
    """
    frames = _capture_frames(index)
    next(frames)
    return cast(Generator[Frame], frames)


def _capture_frames(index: int) -> Generator[Frame | None]:
    """Yield None once the camera is open, and then its frames. Only a started generator runs its `finally` block."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    if not 0 <= index <= MAX_CAMERA_INDEX:
        raise InputError(f"a camera index must be 0 to {MAX_CAMERA_INDEX}; for a file, prefix its name with ./")
    camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise InputError("it can't be opened: it is missing, in use, or not permitted")
        yield None
        start_time, previous_interval_index = time.monotonic(), -1
        while (bgr_image := camera.read()[1]) is not None:
            elapsed_seconds = time.monotonic() - start_time
            interval_index = get_sample_interval_index(elapsed_seconds)
            yield Frame(
                time=elapsed_seconds,
                size=(bgr_image.shape[1], bgr_image.shape[0]),
                is_sampled=interval_index > previous_interval_index,
                render=partial(np.ascontiguousarray, bgr_image[..., ::-1]),
            )
            previous_interval_index = interval_index
        raise InputError("it stopped sending frames")
    finally:
        camera.release()


def throttle_to_real_time[Item: Timestamped](frames: Iterable[Item]) -> Iterator[Item]:
    """Yield each frame no earlier than its `time`, in seconds from the start of the iteration."""
    start_time = time.monotonic()
    for frame in frames:
        time.sleep(max(start_time + frame.time - time.monotonic(), 0))
        yield frame


def drop_stale_frames(frames: Iterable[Frame]) -> Generator[Frame]:
    """Read `frames` on a background thread, and drop the oldest when the consumer is `MAX_QUEUED_FRAMES` behind.

    Args:
        frames: The source. If it is a generator, it is closed when the consumer stops.
    """
    return prefetch_items(frames, MAX_QUEUED_FRAMES, drop_oldest=True)
