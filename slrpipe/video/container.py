"""Open a video container, decode its frames with their presentation times, and diagnose an unreadable file."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from slrpipe.errors import InputError, wrap_parse_errors
from slrpipe.utils.file_sources import FileSource, read_source, require_source
from slrpipe.utils.limits import require_duration
from slrpipe.video.skipping import FrameSkipper
from slrpipe.video.timeline import MAX_BACKWARD_JUMP_SECONDS, Timeline

# Playlist formats (hls, dash, concat) are excluded, since they make FFmpeg open other files and URLs.
ALLOWED_FORMATS = (
    "mov,matroska,avi,asf,flv,swf,mpeg,mpegts,mpegvideo,dv,mxf,ogg,gif,rm,h264,hevc,m4v,ivf,yuv4mpegpipe,nut,wtv"
)
MAX_DAMAGED_FRACTION = 0.1
MIN_PLACEHOLDER_FRAME_COUNT = 1 << 30  # FFmpeg leaves at least this in an AVI or IVF header that it cannot seek back to
DURATION_TOLERANCE_SECONDS = 0.25
# A gap between packets is data loss if it exceeds both. A variable frame rate skips time, but no bytes.
MAX_GAP_SECONDS = 0.3
MAX_GAP_BYTES = 4096
PACKET_OVERHEAD_FACTOR = 1.1  # for the container's framing


class SeekPoint(NamedTuple):
    timestamp: int  # the argument of `container.seek`, in units of the stream's time base
    timeline: Timeline  # it has seen the video's first frame, which defines the playback times


def open_container(source: FileSource) -> InputContainer:
    require_source(source)
    options = {
        "protocol_whitelist": "file" if isinstance(source, Path) else "none",
        "format_whitelist": ALLOWED_FORMATS,
    }
    try:
        return av.open(source, "r", container_options=options)
    except (av.FFmpegError, ValueError) as error:  # a file object raises the latter for a seek before its start
        raise InputError(_diagnose_open_failure(source)) from error


def _diagnose_open_failure(source: FileSource) -> str:
    header = read_source(source, 512).lower()
    if b"<html" in header or b"<!doctype html" in header:
        return "this is a web page (HTML), not a video: its download probably failed"
    if header.startswith((b"#extm3u", b"ffconcat")):
        return "this is a playlist, not a video"
    if header.startswith((b"id3", b"flac")) or header[8:12] == b"wave":
        return "the file has no video track, only audio"
    if header[4:8] == b"ftyp":
        return "the video is cut short or damaged: its index is missing"
    return "not a video in any known format"


def get_video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
        raise InputError("the file has no video track" + (", only audio" if container.streams.audio else ""))
    if stream.cctx is None:
        raise InputError("the video's codec is not supported")
    # Matroska and FLV count their duration from timestamp 0. `Timeline` enforces the limit exactly, but later.
    require_duration(_get_container_seconds(container, stream) - (container.start_time or 0) / av.time_base)
    return stream


def probe_video(path: Path) -> tuple[int, float]:
    """Return the number of frames that `read_frames` yields and the time at which the last ends, without decoding.

    Both come from the packets, since a header's duration may be a placeholder, or that of a longer audio stream.
    The count includes the packets that only a decoder can tell are not shown: damaged ones, and VP8's hidden frames.

    Args:
        path: The video file. Truncation and damage are reported only by `read_frames`.
    """
    with open_container(path) as container, wrap_parse_errors("a video"):
        stream = get_video_stream(container)
        timeline, end_time = Timeline(container, stream), 0.0
        for packet in _sort_by_presentation_time(_list_visible_packets(container, stream), timeline.time_base):
            duration = max(packet.duration * timeline.time_base, timeline.frame_interval)
            end_time = timeline.add_frame(packet.pts, packet.dts) + duration
        return timeline.frame_count, end_time


class _PacketTimes(NamedTuple):
    """In units of the stream's time base."""

    pts: int | None
    dts: int | None
    duration: int


def _list_visible_packets(container: InputContainer, stream: av.VideoStream) -> list[_PacketTimes]:
    """Exclude the packets that an edit list hides, and those that refer to frames before the first keyframe."""
    packets: list[_PacketTimes] = []
    has_keyframe, keyframe_pts = False, None
    for packet in container.demux(stream):
        if packet.is_keyframe and not has_keyframe:
            packets, has_keyframe, keyframe_pts = [], True, packet.pts
        elif keyframe_pts is not None and packet.pts is not None and packet.pts < keyframe_pts:
            continue  # a leading B-frame of an open GOP
        else:
            keyframe_pts = None
        if packet.size and not packet.is_discard:
            packets.append(_PacketTimes(packet.pts, packet.dts, packet.duration or 0))
    return packets


def _sort_by_presentation_time(packets: list[_PacketTimes], time_base: float) -> list[_PacketTimes]:
    """Reorder B-frames as a decoder does, but never across a timestamp reset."""
    sort_keys, reset_count, pts, dts = [], 0, -math.inf, -math.inf
    for packet in packets:
        if packet.dts is not None:
            reset_count += (dts - packet.dts) * time_base > MAX_BACKWARD_JUMP_SECONDS
            dts = packet.dts
        pts = max(pts, dts) if packet.pts is None else packet.pts
        sort_keys.append((reset_count, pts))
    return [packets[index] for index in sorted(range(len(packets)), key=sort_keys.__getitem__)]


def demux_from_keyframe(packets: Iterator[av.Packet[Any]], stream: av.VideoStream) -> Iterator[av.Packet[Any]]:
    """Drop the packets before the first keyframe of `stream`, which cannot be decoded after a seek."""
    return itertools.dropwhile(lambda packet: not (packet.is_keyframe and packet.stream is stream), packets)


def decode_frames_with_timestamps(
    container: InputContainer, stream: av.VideoStream, *, skip_unsampled: bool, seek_point: SeekPoint | None = None
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield each frame with its playback time in seconds. With `skip_unsampled`, some unsampled frames are omitted.

    Damaged packets are skipped, as in players. `InputError` is raised at the end if the video is truncated or too
    damaged.
    """
    timeline = seek_point.timeline if seek_point else Timeline(container, stream)
    skipper = FrameSkipper(container, stream, timeline, is_enabled=skip_unsampled)
    declared = _get_declared_duration(container, stream)
    coverage, damaged_count = _PacketCoverage(), 0
    try:
        if seek_point:
            container.seek(seek_point.timestamp, stream=stream)
        packets = container.demux() if declared.covers_all_streams else container.demux(stream)
        for packet in demux_from_keyframe(packets, stream) if seek_point else packets:
            coverage.add_packet(packet)
            if packet.stream is not stream:
                continue
            skipper.prepare_decoder(packet)
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                damaged_count += 1
                skipper.disable()
                continue
            for frame in frames:
                for skipped_pts in skipper.pop_skipped_timestamps(frame):
                    timeline.add_frame(skipped_pts, None)
                yield timeline.add_frame(frame.pts, frame.dts), frame
    except av.FFmpegError as error:
        raise InputError(f"the video is cut short or damaged at {coverage.end_time:.1f} s") from error
    if coverage.end_time < declared.seconds - DURATION_TOLERANCE_SECONDS:
        raise InputError(f"the video is cut short: it ends at {coverage.end_time:.1f} s of {declared.seconds:.1f} s")
    frame_count = timeline.frame_count
    if not frame_count or damaged_count > MAX_DAMAGED_FRACTION * (frame_count + damaged_count):
        raise InputError(f"the video is damaged: only {frame_count} frames could be decoded")
    span_seconds = coverage.end_time - (coverage.start_time or 0)
    if declared.covers_all_streams and coverage.missing_seconds > MAX_DAMAGED_FRACTION * span_seconds:
        raise InputError(f"the video is damaged: {coverage.missing_seconds:.1f} s of it are missing")


class _PacketCoverage:
    """The time span of a file's packets, and the total of the gaps in it, which demuxers skip without an error."""

    def __init__(self) -> None:
        self.start_time: float | None = None
        self.end_time = self.missing_seconds = 0.0
        self._end_position = 0

    def add_packet(self, packet: av.Packet[Any]) -> None:
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is None or not packet.time_base:
            return
        time, position = float(timestamp * packet.time_base), packet.pos or 0
        if self.start_time is None:
            self.start_time = time
        elif time - self.end_time > MAX_GAP_SECONDS and position - self._end_position > MAX_GAP_BYTES:
            self.missing_seconds += time - self.end_time
        self.end_time = max(self.end_time, time + float((packet.duration or 0) * packet.time_base))
        self._end_position = max(self._end_position, position + round(PACKET_OVERHEAD_FACTOR * packet.size))


class _DeclaredDuration(NamedTuple):
    seconds: float  # 0 if the format's header has no duration
    covers_all_streams: bool  # it is that of the longest stream, which need not be the video


def _get_declared_duration(container: InputContainer, stream: av.VideoStream) -> _DeclaredDuration:
    time_base = float(stream.time_base or 0)
    match container.format.name.split(",")[0]:
        case "mov":  # after an initial empty edit, the last sample is later than the duration
            end_timestamp = max(stream.duration or 0, stream.index_entries[-1].timestamp if stream.index_entries else 0)
            return _DeclaredDuration(end_timestamp * time_base, covers_all_streams=False)
        case "avi" if stream.frames < MIN_PLACEHOLDER_FRAME_COUNT:
            # FFmpeg scales an AVI's duration to the file's size, which hides a truncation
            return _DeclaredDuration(stream.frames * time_base, covers_all_streams=False)
        case "matroska" | "asf" | "flv" | "mxf":
            return _DeclaredDuration(_get_container_seconds(container, stream), covers_all_streams=True)
    return _DeclaredDuration(0.0, covers_all_streams=True)


def _get_container_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    return (container.duration or 0) / av.time_base if stream.frames < MIN_PLACEHOLDER_FRAME_COUNT else 0.0
