"""The clips that the page plays."""

import io
import threading
from dataclasses import replace

import numpy as np
import pytest

from helpers.paths import STORED
from helpers.videos import FPS, write_video
from slrpipe import InputError, read_pose
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.wholebody import merge_people
from slrpipe.review.clips import MAX_CLIP_SECONDS, EncodingCancelledError, encode_clip, read_original_clip
from slrpipe.video.reader import read_frames


def write_ramp_video(path, frame_count=100, size=(48, 64), **options):
    """Frame N has the brightness 2 * N."""
    return write_video(path, (np.full((*size, 3), 2 * index, np.uint8) for index in range(frame_count)), **options)


def decode_clip(path, start=0.0, end=np.inf, signer=None):
    clip = encode_clip(path, start, end, signer, None, threading.Event())
    return clip, np.stack([frame.image for frame in read_frames(io.BytesIO(clip.content))])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("video.mp4", {}),
        ("video.mpg", {"codec": "mpeg2video"}),
        ("odd.avi", {"codec": "mjpeg", "pixels": "yuvj444p", "size": (49, 65)}),
        ("hdr.mov", {"codec": "libx265", "pixels": "yuv420p10le"}),
    ],
)
def test_clip_has_frames_of_span(name, options, tmp_path):
    path = write_ramp_video(tmp_path / name, **options)
    clip, images = decode_clip(path, 2.5, 3.01)
    assert (clip.start, clip.end, clip.frame_interval) == pytest.approx((2.52, 3.04, 1 / FPS))
    assert images.mean((1, 2, 3)) == pytest.approx(2 * np.arange(63, 76), abs=3)
    assert (read_original_clip(path) is not None) == (name == "video.mp4")


def test_long_clip_is_truncated(tmp_path):
    path = write_ramp_video(tmp_path / "long.mp4", 50, times=0.8 * np.arange(50))
    clip, images = decode_clip(path)
    assert (clip.is_truncated, len(images)) == (True, MAX_CLIP_SECONDS // 0.8 + 1)
    assert read_original_clip(path) is None
    with pytest.raises(InputError, match=r"long\.mp4: it has no frames after 60 s"):
        decode_clip(path, 60)


def test_encoding_can_be_cancelled(tmp_path):
    (cancellation := threading.Event()).set()
    with pytest.raises(EncodingCancelledError):
        encode_clip(write_ramp_video(tmp_path / "video.mp4"), 0, 9, None, None, cancellation)


def test_pose_file_shows_requested_signer(tmp_path):
    moving_pose = read_pose(STORED / "pose-1.npz")
    middle = len(moving_pose.times) // 2
    still_keypoints = moving_pose.keypoints[[middle] * len(moving_pose.times)] + np.float32([1000, 0, 0])
    write_pose(merge_people([moving_pose, replace(moving_pose, keypoints=still_keypoints)]), tmp_path / "pair.npz")
    motion = [
        np.ptp(decode_clip(tmp_path / "pair.npz", 0, moving_pose.times[middle], signer)[1], axis=0).max()
        for signer in (1, 2)
    ]
    assert motion[0] > 100 > 40 > motion[1]
    with pytest.raises(InputError, match="no signer 3"):
        decode_clip(tmp_path / "pair.npz", signer=3)
