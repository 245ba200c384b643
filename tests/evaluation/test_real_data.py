"""Real recordings and annotation files. Accuracy is measured by the benchmarks, not here."""

import numpy as np
import pytest

import slrpipe
from helpers.paths import SHARED, needs_shared
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.glosses import read_glosses

pytestmark = needs_shared
WLASL100 = SHARED / "wlasl100"
ANNOTATIONS = SHARED / "wlasl-annotations"


def test_other_tools_files_rank_true_gloss_in_top_five(recognizer):
    results = list(recognizer.recognize_all(SHARED / "other-tools"))
    assert len(results) == 5
    for result in results:
        true_gloss = result.path.rpartition("/")[2].partition(".")[0]
        assert true_gloss in [prediction.gloss for prediction in result.predictions], result.path


@pytest.mark.parametrize("gloss", ["soup", "football"])
def test_mmpose_keypoints_rank_true_gloss_in_top_five(gloss, recognizer):
    keypoints = np.load(SHARED / "dsta-slr-reference" / "expected.npz")[f"wholebody_{gloss}"]
    fps = 1 / np.diff(slrpipe.read_pose(SHARED / "other-tools" / f"{gloss}.mmpose.pose").times).mean()  # the same clip
    assert gloss in [prediction.gloss for prediction in recognizer.recognize(keypoints, fps=fps).predictions]


def test_sign_at_waist_height_is_not_rejected(tiny_recognizer):
    assert tiny_recognizer.recognize(WLASL100 / "train" / "dog" / "17091.mp4").predictions


def test_wlasl_class_list_matches_bundled_model(recognizer):
    assert read_glosses(ANNOTATIONS / "wlasl_class_list.txt") == recognizer.glosses


@pytest.mark.parametrize(
    "path",
    [WLASL100 / "manifest.csv", ANNOTATIONS / "WLASL100.json", ANNOTATIONS / "nslt_100.json"],
    ids=lambda path: path.name,
)
def test_wlasl_annotations_list_same_clips_as_directory(path, recognizer):
    def list_clips(data_path):
        examples = select_examples(DatasetSpec(data_path, "train+val+test", WLASL100, recognizer.glosses))
        return {(example.source.path, example.gloss, example.split) for example in examples}

    clips = list_clips(path)
    assert len(clips) == 2038
    assert clips == list_clips(WLASL100)
