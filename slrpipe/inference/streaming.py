"""Recognise signs in frames that the caller pushes."""

import math
import threading
from typing import Self

import numpy as np

from slrpipe.errors import InputError, SlrpipeError
from slrpipe.inference.results import Sign
from slrpipe.inference.sign_detection import SignDetector
from slrpipe.utils.push_adapter import PushAdapter
from slrpipe.video.sampling import get_sample_interval_index
lazy from slrpipe.video.reader import Frame, convert_image_to_frame


class SignStream:
    """The state of one signer's video, from `Recognizer.open_stream`. Use it as a context manager, or `close` it."""

    def __init__(self, detector: SignDetector) -> None:
        self._detector = detector
        self._pipeline: PushAdapter[Frame, Sign] | None = PushAdapter(detector.detect_in_frames)  # loads the estimator
        self._previous_time: float | None = None
        self._is_closed, self._lock = False, threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def push(self, frame: np.ndarray, time: float) -> list[Sign]:
        """Process the next frame.

        Args:
            frame: An RGB image (H, W, 3) of `uint8`. The caller may reuse its buffer.
            time: Its timestamp in seconds, from any origin, and later than that of the previous frame.

        Returns:
            The signs that have just ended, usually none.

        Raises:
            InputError: `frame` or `time` is invalid. The stream remains usable.
            SlrpipeError: The stream is closed.
        """
        with self._lock:
            previous_time = self._previous_time
            if not math.isfinite(time) or (previous_time is not None and time <= previous_time):
                raise InputError(f"expected a finite `time` after {previous_time}, got {time}", "invalid_input")
            is_sampled = previous_time is None or get_sample_interval_index(time) > get_sample_interval_index(
                previous_time
            )
            signs = self.push_decoded_frame(convert_image_to_frame(frame, float(time), is_sampled))
            self._previous_time = time
            return signs

    def push_decoded_frame(self, frame: Frame) -> list[Sign]:
        with self._lock:
            if self._is_closed:
                raise SlrpipeError("the stream is closed")
            if not self._detector.loader.is_frame_required(frame):
                return []
            # A pipeline that raises is discarded, and the next frame starts another.
            pipeline, self._pipeline = self._pipeline or PushAdapter(self._detector.detect_in_frames), None
            signs = pipeline.push(frame)
            self._pipeline = pipeline
            return signs

    def flush(self) -> list[Sign]:
        """End the video. A later `push` starts another, with its own timestamps.

        Returns:
            The signs that had not yet ended.
        """
        with self._lock:
            pipeline, self._pipeline, self._previous_time = self._pipeline, None, None
            return pipeline.finish() if pipeline else []

    def close(self) -> None:
        """Release the stream's frames and its thread, and discard any sign that has not ended."""
        with self._lock:
            self._is_closed, self._pipeline = True, None
