"""Long recordings and real-time input."""

import numpy as np
import pympi
import pytest

import slrpipe
from helpers.cli import run_cli, run_cli_expecting_error
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from helpers.results import get_scores
from helpers.synthetic_signs import create_pose, create_rest, create_stroke
from helpers.videos import decode_images, repeat_image, write_recording, write_video


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """The path of a video of all examples, and the span of each."""
    path = tmp_path_factory.mktemp("recording") / "take #1 é.mp4"
    return path, write_recording(path, EXAMPLES)


def test_spot_finds_each_sign_and_writes_elan_file(recording, tmp_path):
    (path, spans), output_path = recording, tmp_path / "take.eaf"
    result = run_cli("spot", path, "--json", "--out", output_path, "--checkpoint", TINY_CHECKPOINT)
    assert all(start <= row["start"] < row["end"] <= end for row, (start, end) in zip(result.rows, spans, strict=True))
    document = pympi.Elan.Eaf(output_path)
    assert document.get_annotation_data_for_tier("gloss") == [
        (round(1000 * row["start"]), round(1000 * row["end"]), gloss)
        for row, gloss in zip(result.rows, result.glosses, strict=True)
    ]
    assert list(document.get_tier_names()) == ["gloss", "alternatives", "score"]
    assert len(document.get_annotation_data_for_tier("score")) == len(spans)
    assert document.media_descriptors[0]["MEDIA_URL"] == f"file://{path}"
    content = output_path.read_bytes()
    assert "already exists" in run_cli_expecting_error("spot", path, "--out", output_path)
    assert output_path.read_bytes() == content


def test_find_selects_one_sign_from_video_and_from_pose(recording, tiny_recognizer):
    path, spans = recording
    [sign] = slrpipe.spot(path, tiny_recognizer, find="FORGET")
    assert spans[2][0] < sign.start < sign.end < spans[2][1]
    assert list(slrpipe.spot(slrpipe.estimate_pose(path), tiny_recognizer, find="forget")) == [sign]
    with pytest.raises(slrpipe.SlrpipeError, match="nearest: forget"):
        list(slrpipe.spot(path, tiny_recognizer, find="forgot"))


def test_times_follow_variable_frame_rate(tiny_recognizer, tmp_path):
    first, second = (decode_images(example) for example in EXAMPLES[:2])
    times = [*np.arange(len(first)) / 25, *(20 + np.arange(0, len(second), 2) / 25)]
    early, late = slrpipe.spot(write_video(tmp_path / "a.mp4", first + second[::2], times=times), tiny_recognizer)
    assert early.end < 2.5
    assert 20 <= late.start < late.end < 22.5


def test_frozen_frame_with_raised_hands_separates_signs(tiny_recognizer):
    first, second = (decode_images(example)[10:-10] for example in EXAMPLES[:2])
    early, late = slrpipe.spot(first + repeat_image(first[-1], 0.6) + second, tiny_recognizer)
    assert (early.end, late.start) == pytest.approx((len(first) / 25, len(first) / 25 + 0.6), abs=0.2)


def test_recording_without_person_is_rejected(tiny_recognizer):
    with pytest.raises(slrpipe.InputError, match="no person"):
        list(slrpipe.spot(repeat_image(np.zeros((64, 64, 3), np.uint8), 1), tiny_recognizer))


@pytest.mark.parametrize("find_signs", [slrpipe.spot, slrpipe.live])
def test_paper_profile_scores_segment_as_recognize_does(find_signs):
    pose = create_pose(create_stroke((-0.6, 0.3), (0.2, -0.4)), create_rest(0.4))
    recognizer = slrpipe.Recognizer(STORED / "checkpoint-4-paper.safetensors")
    [sign] = find_signs(pose, recognizer)
    segment = pose[np.flatnonzero((pose.times >= sign.start) & (pose.times <= sign.end))]
    assert get_scores(sign) == get_scores(recognizer.recognize(segment))


def test_live_reports_each_sign_of_a_file(recording):
    path, spans = recording
    rows = run_cli("live", "--source", path, "--json", "--checkpoint", TINY_CHECKPOINT).rows
    assert all(start <= (row["start"] + row["end"]) / 2 <= end for row, (start, end) in zip(rows, spans, strict=True))


def test_live_names_camera_that_cannot_be_opened(tiny_recognizer):
    with pytest.raises(slrpipe.InputError, match=r"camera 97: .*opened"):
        list(slrpipe.live(97, tiny_recognizer))
