"""Encode and decode test videos."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

FPS = 25
FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "ultrafast", "crf": "20"},
    "libx265": {"preset": "ultrafast", "crf": "20", "x265-params": "log-level=none"},
    "libvpx": {"deadline": "realtime"},
}


@cache
def decode_images(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def write_video(path, images, *, times=None, codec="libx264", pixels="yuv420p", container=None, adjust=None, **options):
    """Encode RGB `images` at `times`, in seconds. `adjust(output, stream)` is called before the first frame."""
    images = list(images)
    times = np.arange(len(images)) / FPS if times is None else times
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", format=container, container_options=options) as output:
        stream = output.add_stream(codec, FPS, FAST_ENCODER_OPTIONS.get(codec, {}))
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.bit_rate = pixels, 0 if "x26" in codec else 3_000_000
        time_base = Fraction(1, 1200) if codec in ("libx264", "libvpx") and path.suffix != ".avi" else Fraction(1, FPS)
        stream.cctx.time_base = time_base
        if adjust:
            adjust(output, stream)
        for time, image in zip(times, images, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def repeat_image(image, seconds):
    return [image] * round(FPS * seconds)


def write_recording(path, clips, pause=0.6):
    """Concatenate `clips`, holding each last frame for `pause` seconds. Return each clip's start and end in seconds."""
    parts = [[*decode_images(clip), *repeat_image(decode_images(clip)[-1], pause)] for clip in clips]
    write_video(path, [image for part in parts for image in part])
    boundaries = np.cumsum([0, *map(len, parts)]) / FPS
    return list(zip(boundaries, boundaries[1:] - pause, strict=False))
