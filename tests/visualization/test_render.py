"""`show`."""

import cv2
import numpy as np
import pytest

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from helpers.videos import decode_images
from slrpipe.video.reader import read_frames
from slrpipe.visualization.overlays import EDGE_COLOUR, PANEL_WIDTH, VIEW_SIZE
from slrpipe.visualization.render import STRIP_FRAME_COUNT


def render_strip(clip, path, recognizer, **options):
    slrpipe.show(clip, path, recognizer, **options)
    return cv2.imread(str(path))[..., ::-1]


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_video_has_every_frame_and_is_not_overwritten(suffix, tiny_recognizer, tmp_path):
    path = tmp_path / f"a.{suffix}"
    assert "book" in run_cli("show", EXAMPLES[0], "--out", path, "--checkpoint", TINY_CHECKPOINT).stdout
    images = decode_images(path)
    assert len(images) == len(decode_images(EXAMPLES[0]))
    assert images[0].shape[1] == VIEW_SIZE + PANEL_WIDTH
    assert cv2.absdiff(images[0], images[30]).mean() > 1
    with pytest.raises(slrpipe.SlrpipeError, match="already exists"):
        slrpipe.show(EXAMPLES[0], path, tiny_recognizer)


def test_gif_of_high_frame_rate_keeps_duration(pose, tiny_recognizer, tmp_path):
    slrpipe.show(pose.keypoints.repeat(3, 0), tmp_path / "a.gif", tiny_recognizer, fps=75)
    assert list(read_frames(tmp_path / "a.gif"))[-1].time == pytest.approx(pose.times[-1], abs=0.05)


@pytest.mark.parametrize(
    "checkpoint", [TINY_CHECKPOINT, STORED / "checkpoint-4-paper.safetensors"], ids=["slrpipe", "paper"]
)
def test_edges_add_lines_to_strip(checkpoint, pose, tmp_path):
    def count_edge_pixels(edges):
        strip = render_strip(pose, tmp_path / f"{edges}.png", slrpipe.Recognizer(checkpoint), edges=edges)
        assert strip.shape[1] == STRIP_FRAME_COUNT * VIEW_SIZE + PANEL_WIDTH
        return (abs(strip.astype(int) - EDGE_COLOUR).max(2) < 40).sum()

    assert count_edge_pixels(True) > count_edge_pixels(False) + 300


def test_anonymous_output_depends_only_on_keypoints(pose, tiny_recognizer, tmp_path):
    expected = render_strip(pose, tmp_path / "pose.png", tiny_recognizer)
    np.testing.assert_array_equal(
        render_strip(EXAMPLES[0], tmp_path / "a.png", tiny_recognizer, anonymous=True), expected
    )
    assert (render_strip(EXAMPLES[0], tmp_path / "b.png", tiny_recognizer) != expected).mean() > 0.1
