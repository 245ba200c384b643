"""Provide a part of a video or a pose file as an MP4 that every browser plays."""

import itertools
import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.pose.io.files import is_pose_file, read_pose_file
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, Pose, find_frames_with_person
from slrpipe.preprocessing.conventions import standardize_pose
from slrpipe.utils.files import get_file_signature
from slrpipe.utils.limits import require_file
from slrpipe.video.container import get_video_stream, open_container, probe_video
from slrpipe.video.reader import MAX_IMAGE_PIXELS, Frame, Image, read_frames
from slrpipe.video.sampling import DEFAULT_FPS
from slrpipe.video.writer import write_video_file
from slrpipe.visualization.avatar import draw_avatar
from slrpipe.visualization.viewport import fit_viewport
lazy from slrpipe.data.recordings import Recording

MAX_CLIP_SECONDS = 30
MAX_VIDEO_SIZE = (960, 720)
MAX_ORIGINAL_BYTES = 32 << 20
MAX_PROGRESSIVE_FIELD_ORDER = 1  # FFmpeg's AVFieldOrder is 0 if unknown, and 1 if progressive
AVATAR_SIZE = (720, 600)
CACHED_POSE_COUNT = 4  # a long recording's pose takes seconds to read, and has many rows
# The page seeks at every loop and every step, so keyframes are frequent. Bit rate costs nothing on loopback.
H264_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "g": "6", "threads": "1"}

type TimedRenderer = tuple[float, Callable[[], Image]]


class EncodedClip(NamedTuple):
    content: bytes
    start: float  # the playback time in the source of the clip's first frame
    end: float  # the time at which its last frame ends
    frame_interval: float
    is_truncated: bool  # the requested part is longer than `MAX_CLIP_SECONDS`


class EncodingCancelledError(Exception):
    pass


def read_original_clip(path: Path) -> EncodedClip | None:
    """Return the file itself if it is a short H.264 video that browsers time as slrpipe does, and otherwise None."""
    if is_pose_file(path):
        return None
    with prefix_errors_with_source(path), open_container(path) as container:
        stream = get_video_stream(container)
        is_playable = (
            (container.format.name.split(",")[0], stream.cctx.name, stream.cctx.pix_fmt) == ("mov", "h264", "yuv420p")
            and stream.cctx.field_order <= MAX_PROGRESSIVE_FIELD_ORDER
            and stream.start_time == container.start_time == 0
            and stream.cctx.width * stream.cctx.height <= MAX_IMAGE_PIXELS  # the page keeps several decoders open
            and len(container.streams.video) == 1
        )
        if not is_playable or path.stat().st_size > MAX_ORIGINAL_BYTES:
            return None
        frame_count, duration = probe_video(path)
        if not frame_count or duration > MAX_CLIP_SECONDS:
            return None
        return EncodedClip(path.read_bytes(), 0.0, duration, duration / frame_count, is_truncated=False)


def encode_clip(
    path: Path, start: float, end: float, signer: int | None, fps: float | None, cancellation: threading.Event
) -> EncodedClip:
    """Encode the frames from `start` to `end` seconds, or raise an `InputError` that names `path`.

    Args:
        path: A video, or a pose file, which is drawn as the avatar.
        start: The first playback time.
        end: The last playback time, which may be past the end of the file.
        signer: The person to draw, of a pose file's several. None is the one whose hands move most.
        fps: Overrides a pose file's frame rate.
        cancellation: If it is set, `EncodingCancelledError` is raised at the next frame.
    """
    times: list[float] = []
    is_truncated = False

    def render_images(frames: Iterator[TimedRenderer]) -> Iterator[tuple[float, Image]]:
        nonlocal is_truncated
        for time, render in frames:
            if cancellation.is_set():
                raise EncodingCancelledError
            if is_truncated := bool(times) and time - times[0] > MAX_CLIP_SECONDS:
                return
            times.append(time)
            yield time - times[0], render()
        if not times:
            raise InputError(f"it has no frames after {start:g} s")

    with tempfile.TemporaryDirectory(prefix="slrpipe-") as directory, prefix_errors_with_source(path):
        if is_pose_file(path):
            frames = _list_avatar_frames(path, start, end, signer, fps)
        else:
            frames = _list_video_frames(path, start, end)
        write_video_file(render_images(frames), clip_path := Path(directory, "clip.mp4"), H264_OPTIONS)
        frame_interval = float(np.median(np.diff(times))) if len(times) > 1 else 1 / DEFAULT_FPS
        return EncodedClip(clip_path.read_bytes(), times[0], times[-1] + frame_interval, frame_interval, is_truncated)


def _list_video_frames(path: Path, start: float, end: float) -> Iterator[TimedRenderer]:
    size = None
    for frame in itertools.takewhile(lambda frame: frame.time <= end, read_frames(path, start=start)):
        size = size or _fit_size(frame.size)
        yield frame.time, partial(_resize_frame, frame, size)


def _fit_size(size: tuple[int, int]) -> tuple[int, int]:
    """Shrink `size` to `MAX_VIDEO_SIZE`, and round it to even numbers, which 4:2:0 chroma requires."""
    scale = min(1, MAX_VIDEO_SIZE[0] / size[0], MAX_VIDEO_SIZE[1] / size[1])
    width, height = (2 * math.ceil(length * scale / 2) for length in size)
    return width, height


def _resize_frame(frame: Frame, size: tuple[int, int]) -> Image:
    return np.asarray(cv2.resize(frame.image, size), np.uint8)


def _list_avatar_frames(
    path: Path, start: float, end: float, signer: int | None, fps: float | None
) -> Iterator[TimedRenderer]:
    require_file(path)
    pose = _read_signer_pose(path, get_file_signature(path), signer, fps)
    if not len(indices := np.flatnonzero((pose.times >= start) & (pose.times <= end))):
        return
    pose = standardize_pose(pose[indices[pose.times[indices] <= pose.times[indices[0]] + 2 * MAX_CLIP_SECONDS]])
    if not find_frames_with_person(pose.keypoints).any():
        raise InputError(NO_PERSON_MESSAGE, "no_person")
    keypoints = fit_viewport(pose.keypoints, AVATAR_SIZE).transform_keypoints(pose.keypoints)
    for time, frame_keypoints in zip(pose.times.tolist(), keypoints, strict=True):
        yield time, partial(draw_avatar, frame_keypoints, AVATAR_SIZE)


@lru_cache(CACHED_POSE_COUNT)
def _read_signer_pose(path: Path, signature: str, signer: int | None, fps: float | None) -> Pose:
    """`signature` is part of the cache's key."""
    pose = read_pose_file(path, fps)
    return Recording(pose).get_pose(signer) if signer and pose.person_count > 1 else pose
