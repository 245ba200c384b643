"""The conversion to RGB through 8-bit YUV 4:2:0 gives the colours of FFmpeg's direct conversion."""

import av
import cv2
import numpy as np
import pytest

from helpers.videos import write_video
from slrpipe.video.reader import read_frames

SIZE = 128, 96
COLOURS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [230, 230, 230]]], np.uint8)
QUADRANTS = cv2.resize(COLOURS, SIZE, interpolation=cv2.INTER_NEAREST)
BT601, BT709, BT2020 = 6, 1, 9  # matrix coefficients of ITU-T H.273
LIMITED_RANGE, FULL_RANGE = 1, 2
MAX_ROUNDING_ERROR = 4  # of 255


@pytest.mark.parametrize("divisor", [1, 2])
@pytest.mark.parametrize(
    ("pixel_format", "colour_matrix", "colour_range"),
    [
        ("yuv420p", BT601, LIMITED_RANGE),
        ("yuv420p", BT709, LIMITED_RANGE),
        ("yuvj420p", BT709, FULL_RANGE),
        ("yuv444p", BT709, LIMITED_RANGE),
        ("yuv420p10le", BT2020, LIMITED_RANGE),
        ("yuv422p10le", BT709, FULL_RANGE),
    ],
)
def test_colours_equal_direct_conversion(tmp_path, monkeypatch, pixel_format, colour_matrix, colour_range, divisor):
    def set_colour_properties(_, stream):
        stream.cctx.colorspace, stream.cctx.color_range = colour_matrix, colour_range

    path = write_video(tmp_path / "a.mp4", [QUADRANTS], pixels=pixel_format, adjust=set_colour_properties)
    width, height = SIZE[0] // divisor, SIZE[1] // divisor
    monkeypatch.setattr("slrpipe.video.reader.MAX_IMAGE_PIXELS", width * height)
    with av.open(path) as container:
        [decoded_frame] = container.decode(video=0)
    assert (decoded_frame.colorspace, decoded_frame.color_range) == (colour_matrix, colour_range)
    expected_image = decoded_frame.to_ndarray(width=width, height=height, format="rgb24")
    [frame] = read_frames(path)
    quadrant_centres = np.s_[height // 4 :: height // 2, width // 4 :: width // 2]
    assert cv2.absdiff(frame.image, expected_image)[quadrant_centres].max() <= MAX_ROUNDING_ERROR
