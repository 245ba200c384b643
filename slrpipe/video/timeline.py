"""Convert a video stream's timestamps to playback times."""

import av
from av.container import InputContainer

from slrpipe.errors import InputError
from slrpipe.utils.limits import MAX_FPS, require_duration
from slrpipe.video.sampling import DEFAULT_FPS

MAX_CODEC_DELAY_SECONDS = 0.2  # a video stream's start offset up to this is treated as 0
MAX_BACKWARD_JUMP_SECONDS = 1  # a larger jump is a timestamp reset, as in concatenated recordings
MIN_FRAME_INTERVAL_SECONDS = 1e-4


class Timeline:
    """The playback times of one stream's frames, which increase even if timestamps are missing or reset.

    Time 0 is the start of the container's earliest stream, as in FFmpeg and mpv. So an empty edit that all of an MP4's
    tracks share is skipped, although QuickTime defines it as a delay.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.frame_count = 0
        self.frame_interval = 1 / float(stream.guessed_rate or DEFAULT_FPS)
        self.time_base = float(stream.time_base or 0)
        self._uses_dts = container.format.name in ("avi", "asf")  # these store no presentation timestamps for B-frames
        self._stream_start_timestamp = stream.start_time
        self._container_start_seconds = (container.start_time or 0) / av.time_base
        self._time = 0.0
        self._offset: float | None = None  # from a timestamp in seconds to its playback time

    def add_frame(self, pts: int | None, dts: int | None) -> float:
        """Return the playback time in seconds of the next frame, or raise `InputError` if it exceeds a limit.

        Args:
            pts: The frame's presentation timestamp, in units of `time_base`.
            dts: Its decoding timestamp.
        """
        if not self.frame_count:
            self._time = self._compute_start_time(pts) - self.frame_interval
        timestamp = dts if self._uses_dts else pts
        if timestamp is None:
            self._time += self.frame_interval
        else:
            seconds = timestamp * self.time_base
            if self._offset is None or seconds + self._offset < self._time - MAX_BACKWARD_JUMP_SECONDS:
                self._offset = self._time + self.frame_interval - seconds
            self._time = max(seconds + self._offset, self._time + MIN_FRAME_INTERVAL_SECONDS)
        if self.frame_count > MAX_FPS * (self._time + 0.1):  # the margin tolerates repeated timestamps at the start
            raise InputError(f"its frame rate is past the limit of {MAX_FPS} fps", "too_large")
        require_duration(self._time)
        self.frame_count += 1
        return self._time

    def convert_to_time(self, pts: int) -> float:
        """Return the playback time of a later frame, provided that the timestamps increase until `pts`."""
        return pts * self.time_base + (self._offset or 0.0)

    def _compute_start_time(self, first_pts: int | None) -> float:
        """The first frame is later than the stream's start if the file was cut between two keyframes."""
        if self._stream_start_timestamp is None:
            return 0.0
        timestamp = self._stream_start_timestamp if self._uses_dts or first_pts is None else first_pts
        start_time = timestamp * self.time_base - self._container_start_seconds
        return start_time if start_time > MAX_CODEC_DELAY_SECONDS else 0.0
