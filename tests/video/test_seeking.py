"""`read_frames(start=...)` yields the frames of a full decode, without decoding the earlier ones."""

import numpy as np
import pytest

from helpers.videos import FPS, write_video
from slrpipe.video.reader import read_frames
from slrpipe.video.seeking import find_seek_point

DURATION_SECONDS = 8


def write_noise_video(path, codec="libx264", container=None):
    """Encode noise, with B-frames, and a keyframe at least every 20 frames."""

    def set_gop(output, stream):
        stream.cctx.gop_size, stream.cctx.max_b_frames = 20, 2

    images = np.random.default_rng(0).integers(0, 256, (DURATION_SECONDS * FPS, 48, 64, 3), np.uint8)
    return write_video(path, images, codec=codec, container=container, adjust=set_gop)


def assert_matches_full_decode(path, start):
    expected = [frame for frame in read_frames(path) if frame.time >= start]
    frames = list(read_frames(path, start=start))
    assert [frame.time for frame in frames] == pytest.approx([frame.time for frame in expected], abs=1e-6)
    assert all(np.array_equal(frame.image, other.image) for frame, other in zip(frames, expected, strict=True))
    assert [frame.is_sampled for frame in frames[1:]] == [frame.is_sampled for frame in expected[1:]]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("video.mp4", "libx264"),
        ("video.mkv", "libx264"),
        ("video.flv", "libx264"),
        ("video.ts", "libx264"),
        ("video.avi", "mpeg4"),
        ("video.mpg", "mpeg2video"),
    ],
)
def test_seek_yields_same_frames_as_full_decode(name, codec, tmp_path):
    path = write_noise_video(tmp_path / name, codec)
    for start in (0.5, *np.random.default_rng(0).uniform(2, DURATION_SECONDS, 6), DURATION_SECONDS + 5):
        assert_matches_full_decode(path, start)
    assert find_seek_point(path, 6.1) is not None


def test_stream_with_timestamp_reset_is_decoded_from_beginning(tmp_path):
    path = tmp_path / "joined.ts"
    path.write_bytes(write_noise_video(tmp_path / "part.ts").read_bytes() * 2)
    assert find_seek_point(path, 11.1) is None
    assert_matches_full_decode(path, 11.1)


def test_stream_without_timestamps_is_decoded_from_beginning(tmp_path):
    path = write_noise_video(tmp_path / "video.h264", container="h264")
    assert find_seek_point(path, 6.1) is None
    assert_matches_full_decode(path, 6.1)
