"""Encode RGB images as an MP4, GIF or PNG file."""

import itertools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np

from slrpipe.video.reader import Image

MILLISECOND = Fraction(1, 1000)
NOMINAL_FPS = 25  # for the stream's header; every frame has its own timestamp
H264_OPTIONS = {"crf": "23"}
MIN_GIF_DELAY_MILLISECONDS = 20  # browsers lengthen a shorter delay, which slows down the animation


def write_video_file(
    timed_images: Iterable[tuple[float, Image]], path: Path, h264_options: Mapping[str, str] = H264_OPTIONS
) -> None:
    """Write (seconds, image) pairs as H.264, or as a GIF if `path` ends in .gif. All must have one even size."""
    is_gif = path.suffix.lower() == ".gif"
    remaining_images = iter(timed_images)
    first_time, first_image = next(remaining_images)
    with av.open(
        path, "w", format="gif" if is_gif else "mp4", options={} if is_gif else {"movflags": "+faststart"}
    ) as container:
        stream = (
            container.add_stream("gif", NOMINAL_FPS)
            if is_gif
            else container.add_stream("libx264", NOMINAL_FPS, dict(h264_options))
        )
        assert isinstance(stream, av.VideoStream)
        stream.cctx.height, stream.cctx.width = first_image.shape[:2]
        stream.cctx.pix_fmt, stream.cctx.time_base = "pal8" if is_gif else "yuv420p", MILLISECOND
        palette_filter = _build_palette_filter(stream.cctx.width, stream.cctx.height) if is_gif else None
        min_timestamp = 0
        for time, image in itertools.chain([(first_time, first_image)], remaining_images):
            if (timestamp := round(time / MILLISECOND)) < min_timestamp:
                continue
            min_timestamp = timestamp + (MIN_GIF_DELAY_MILLISECONDS if is_gif else 1)
            frame = av.VideoFrame.from_ndarray(image, "rgb24") if is_gif else _convert_to_yuv_frame(image)
            frame.pts, frame.time_base = timestamp, MILLISECOND
            if palette_filter:
                palette_filter.vpush(frame)
                frame = palette_filter.vpull()
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _convert_to_yuv_frame(image: Image) -> av.VideoFrame:
    """FFmpeg's own conversion takes longer than a fast preset's encoding."""
    return av.VideoFrame.from_ndarray(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8), "yuv420p")


def _build_palette_filter(width: int, height: int) -> av.filter.Graph:
    """Return a filter graph that quantises each frame to its own palette of 256 colours."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=width, height=height, format=av.VideoFormat("rgb24"), time_base=MILLISECOND)
    split, quantizer = graph.add("split"), graph.add("paletteuse", "new=1:dither=none")
    palette_generator = graph.add("palettegen", "stats_mode=single")
    graph.link_nodes(source, split, quantizer, graph.add("buffersink"))
    split.link_to(palette_generator, 1)
    palette_generator.link_to(quantizer, 0, 1)
    graph.configure()
    return graph


def write_png(image: Image, path: Path) -> None:
    path.write_bytes(cv2.imencode(".png", np.ascontiguousarray(image[..., ::-1]))[1].tobytes())
