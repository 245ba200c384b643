"""Encoded files, read back."""

import cv2
import numpy as np
import pytest

from slrpipe.video.reader import read_frames
from slrpipe.video.writer import write_png, write_video_file

IMAGE = np.full((16, 32, 3), (200, 100, 50), np.uint8)


@pytest.mark.parametrize(
    ("name", "expected_times"), [("a.mp4", [0, 0.01, 0.04, 0.08, 0.12]), ("a.gif", [0, 0.04, 0.08, 0.12])]
)
def test_write_video_file_keeps_times_and_drops_frames_that_are_too_close(name, expected_times, tmp_path):
    write_video_file([(time, IMAGE) for time in (0, 0.0001, 0.01, 0.04, 0.08, 0.12)], tmp_path / name)
    frames = list(read_frames(tmp_path / name))
    assert [frame.time for frame in frames] == pytest.approx(expected_times)
    assert cv2.absdiff(frames[-1].image, IMAGE).max() < 6


def test_write_png_is_lossless(tmp_path):
    write_png(IMAGE, tmp_path / "a.png")
    np.testing.assert_array_equal(cv2.imread(tmp_path / "a.png", cv2.IMREAD_COLOR_RGB), IMAGE)
