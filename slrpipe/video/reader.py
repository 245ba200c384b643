"""Read a video file as timed RGB frames, with its display rotation and pixel aspect ratio applied."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from slrpipe.errors import InputError
from slrpipe.utils.file_sources import FileSource
from slrpipe.utils.heartbeat import send_heartbeat
from slrpipe.utils.limits import MAX_FRAME_PIXELS
from slrpipe.video.container import decode_frames_with_timestamps, get_video_stream, open_container
from slrpipe.video.sampling import get_sample_interval_index, resolve_fps
from slrpipe.video.seeking import find_seek_point

type Image = NDArray[np.uint8]  # (height, width, 3), RGB

# The networks see crops of at most 384 pixels, so larger frames are halved until they fit.
MAX_IMAGE_PIXELS = 1920 * 1088
# The matrix coefficients of ITU-T H.273 that FFmpeg's scaler cannot convert to RGB.
UNSUPPORTED_COLOUR_MATRICES = {
    8: "YCgCo",
    10: "BT.2020 constant luminance",
    11: "SMPTE ST 2085",
    12: "chromaticity-derived non-constant luminance",
    13: "chromaticity-derived constant luminance",
    14: "ICtCp",
    15: "IPT-C2",
    16: "YCgCo-Re",
    17: "YCgCo-Ro",
}


@dataclass
class Frame:
    """One video frame. Its pixels are converted to RGB on the first access to `image`."""

    time: float  # the playback time in seconds
    size: tuple[int, int]  # the display width and height; `image` may be downscaled
    is_sampled: bool  # whether recognition uses this frame
    render: Callable[[], Image]

    @cached_property
    def image(self) -> Image:
        return self.render()

    @property
    def scale(self) -> float:
        """The ratio of the display width to the width of `image`."""
        return self.size[0] / self.image.shape[1]

    def to_full_size(self, keypoints: NDArray[np.float32]) -> NDArray[np.float32]:
        """Convert keypoints (..., 3) of x, y and confidence from the pixels of `image` to display pixels."""
        return keypoints * np.array([self.scale, self.scale, 1], np.float32)


def read_frames(source: FileSource, *, sampled_only: bool = False, start: float = 0.0) -> Iterator[Frame]:
    """Yield every frame, or raise `InputError`. Truncation and damage are detected only after the last frame.

    Args:
        source: The video file.
        sampled_only: Yield only the frames with `is_sampled`, which is faster than filtering the result. Their
            pixels are the same, except where the decoder conceals corrupt data.
        start: Omit the frames before this playback time. In a path whose format can seek, most are not decoded.
    """
    seek_point = find_seek_point(source, start) if isinstance(source, Path) else None
    with open_container(source) as container:
        stream = get_video_stream(container)
        _require_frame_size(stream.cctx.width, stream.cctx.height)
        stream.cctx.thread_count = 1  # the workers already occupy every core
        stream.cctx.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        reformatter, matrix, previous_interval_index = VideoReformatter(), np.eye(2), -1
        frames = decode_frames_with_timestamps(container, stream, skip_unsampled=sampled_only, seek_point=seek_point)
        for time, decoded_frame in frames:
            send_heartbeat()
            interval_index = get_sample_interval_index(time)
            if previous_interval_index < 0:
                matrix = _read_display_matrix(decoded_frame)
            width, height = max(round(decoded_frame.width * pixel_aspect_ratio), 1), decoded_frame.height
            _require_frame_size(width, height)
            render = partial(_render_image, decoded_frame, reformatter, width, matrix)
            display_size = (width, height) if matrix[0, 0] else (height, width)
            is_sampled = interval_index > previous_interval_index
            if (is_sampled or not sampled_only) and (time >= start or start <= 0):
                yield Frame(time, display_size, is_sampled, render)
            previous_interval_index = interval_index


def convert_images_to_frames(images: Iterable[Image], fps: float | None) -> Iterator[Frame]:
    """Yield a `Frame` for each RGB image (H, W, 3) of `uint8`, at the constant frame rate `fps`."""
    fps = resolve_fps(fps)
    for index, image in enumerate(images):
        is_sampled = get_sample_interval_index(index / fps) > get_sample_interval_index((index - 1) / fps)
        yield convert_image_to_frame(image, index / fps, is_sampled)


def convert_image_to_frame(image: Image, time: float, is_sampled: bool) -> Frame:
    image = np.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8 or not image.size:
        message = f"expected RGB frames (height, width, 3) of uint8, got {image.shape} of {image.dtype}"
        raise InputError(message, "invalid_input")
    _require_frame_size(*(size := (image.shape[1], image.shape[0])))
    return Frame(time, size, is_sampled, partial(np.asarray, image.copy()))  # the caller may reuse its buffer


def _require_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(f"frames of {width}x{height} are past the limit of {MAX_FRAME_PIXELS:,} pixels", "too_large")


def _read_display_matrix(decoded_frame: av.VideoFrame) -> NDArray[np.float64]:
    """Return the 90-degree rotation or flip as a matrix M (2, 2), where displayed (x, y) = stored (x, y) @ M."""
    side_data = decoded_frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return np.eye(2)
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].astype(float)
    is_transposed = abs(matrix[0, 1]) > abs(matrix[0, 0])
    return np.where(matrix < 0, -1.0, 1.0) * (1 - np.eye(2) if is_transposed else np.eye(2))


def _render_image(
    decoded_frame: av.VideoFrame, reformatter: VideoReformatter, width: int, matrix: NDArray[np.float64]
) -> Image:
    height = decoded_frame.height
    while width * height > MAX_IMAGE_PIXELS:
        width, height = max(width // 2, 1), max(height // 2, 1)
    stored_size, pixel_format = (decoded_frame.width, decoded_frame.height), decoded_frame.format
    bit_depth = pixel_format.components[0].bits
    image: np.ndarray
    if decoded_frame.interlaced_frame:  # keep one field, to avoid combing artefacts on a moving hand
        field = _reformat_frame(decoded_frame, reformatter, "rgb24", stored_size, "BILINEAR").to_ndarray()[::2]
        image = cv2.resize(field, (width, height))
    elif pixel_format.name.startswith("yuv") and (stored_size != (width, height) or bit_depth > 8):
        # FFmpeg's fast conversion to RGB requires 8 bits and no scaling, so two steps are 2 to 3 times as fast as one.
        yuv_frame = _reformat_frame(decoded_frame, reformatter, "yuv420p", (width, height))
        image = _reformat_frame(yuv_frame, VideoReformatter(), "rgb24", (width, height)).to_ndarray()
    else:
        image = _reformat_frame(decoded_frame, reformatter, "rgb24", (width, height)).to_ndarray()
    if not matrix[0, 0]:
        image = cv2.transpose(image)
    for axis, sign in zip((1, 0), matrix.sum(0), strict=True):
        if sign < 0:
            image = cv2.flip(image, axis)
    return np.asarray(image, np.uint8)


def _reformat_frame(
    decoded_frame: av.VideoFrame,
    reformatter: VideoReformatter,
    format_name: str,
    size: tuple[int, int],
    interpolation: str = "FAST_BILINEAR",
) -> av.VideoFrame:
    try:
        return reformatter.reformat(decoded_frame, *size, format_name, interpolation=interpolation, threads=1)
    except (av.FFmpegError, OSError) as error:
        matrix_name = UNSUPPORTED_COLOUR_MATRICES.get(decoded_frame.colorspace)
        cause = (
            f"its colour matrix, {matrix_name}, is not supported: export it with BT.709"
            if matrix_name
            else f"{decoded_frame.format.name} at {decoded_frame.width}x{decoded_frame.height}: {error.strerror}"
        )
        raise InputError(f"the video cannot be converted to RGB: {cause}") from error
