"""The files that released versions wrote. They never change: a later format adds its own files beside them."""

import pytest

import slrpipe
from helpers.paths import STORED


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5, 6, 7])
def test_stored_files_of_every_format_version_load(version):
    pose = slrpipe.read_pose(STORED / "pose-1.npz")
    assert (pose.keypoints.shape, pose.size, pose.estimator, pose.times[2]) == ((31, 133, 3), (640, 480), "blaze", 0.16)
    expected_result = slrpipe.Result.from_json((STORED / f"result-{version}.jsonl").read_text())
    actual_result = slrpipe.Recognizer(STORED / f"checkpoint-{version}.safetensors").recognize(pose)
    expected, actual = expected_result.predictions, actual_result.predictions
    assert actual_result.confident is expected_result.confident
    assert [(entry.gloss, entry.synonyms) for entry in actual] == [(entry.gloss, entry.synonyms) for entry in expected]
    assert [prediction.score for prediction in actual] == pytest.approx(
        [prediction.score for prediction in expected], abs=1e-4
    )
