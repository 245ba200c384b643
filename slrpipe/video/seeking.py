"""Find the keyframe from which to decode a part of a long video."""

from copy import copy
from functools import lru_cache
from pathlib import Path

import av
from av.container import InputContainer

from slrpipe.utils.files import get_file_signature
from slrpipe.video.container import SeekPoint, demux_from_keyframe, get_video_stream, open_container, probe_video
from slrpipe.video.timeline import MAX_BACKWARD_JUMP_SECONDS, Timeline

INDEXED_FORMATS = ("mov", "matroska", "avi", "flv", "asf", "mxf")
STREAMING_FORMATS = ("mpeg", "mpegts")  # a seek lands between keyframes, and timestamps can reset
MIN_SEEK_SECONDS = 2.0  # decoding this much is faster than opening the file again
SEEK_MARGINS_SECONDS = (0.0, 1.0, 4.0, 16.0)


def find_seek_point(path: Path, start: float) -> SeekPoint | None:
    """Return a point whose first keyframe is not later than `start` seconds, or None to decode from the beginning."""
    if start < MIN_SEEK_SECONDS:
        return None
    with open_container(path) as container:
        stream = get_video_stream(container)
        stream.cctx.thread_count = 1
        if not _supports_seeking(container, path):
            return None
        try:
            return _find_keyframe(container, stream, start)
        except av.FFmpegError:  # decoding from the beginning diagnoses the damage
            return None


def _find_keyframe(container: InputContainer, stream: av.VideoStream, start: float) -> SeekPoint | None:
    timeline, first_frame = Timeline(container, stream), next(container.decode(stream), None)
    if first_frame is None or first_frame.pts is None:
        return None
    first_time = timeline.add_frame(first_frame.pts, first_frame.dts)
    for margin in SEEK_MARGINS_SECONDS:
        if (offset := start - margin - first_time) <= 0:
            break
        timestamp = first_frame.pts + int(offset / timeline.time_base)
        container.seek(timestamp, stream=stream)
        packets = demux_from_keyframe(container.demux(stream), stream)
        frames = (frame for packet in packets for frame in stream.decode(packet))
        keyframe = next((frame for frame in frames if frame.key_frame), None)
        if keyframe is None or keyframe.pts is None or keyframe.pts == first_frame.pts:
            continue
        if copy(timeline).add_frame(keyframe.pts, keyframe.dts) <= start:
            return SeekPoint(timestamp, timeline)
    return None


def _supports_seeking(container: InputContainer, path: Path) -> bool:
    format_name = container.format.name.split(",")[0]
    if format_name not in STREAMING_FORMATS:
        return format_name in INDEXED_FORMATS
    timestamp_range = (container.duration or 0) / av.time_base  # shorter than the playback time after a reset
    return _probe_duration(path.absolute(), get_file_signature(path)) < timestamp_range + MAX_BACKWARD_JUMP_SECONDS


@lru_cache
def _probe_duration(path: Path, signature: str) -> float:
    """This reads the whole file. `signature` is part of the cache's key."""
    return probe_video(path)[1]
