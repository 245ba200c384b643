"""The scripts that prepare the bundled model's training, on synthetic data."""

import csv
import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from helpers.paths import ROOT, STORED
from helpers.sign_datasets import generate_normalized_clips
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.ensemble import StreamEnsemble
from slrpipe.training.hand_depth import WEIGHTS_PATH
from slrpipe.training.recipe import read_recipe


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "checkpoints")
    return importlib.import_module


@pytest.mark.parametrize("path", sorted(ROOT.glob("checkpoints/*.toml")), ids=lambda path: path.stem)
def test_recipe_is_valid_and_used(path):
    assert read_recipe(path).epochs > 0
    assert f"/{path.name}" in (ROOT / "checkpoints" / "train").read_text()


def test_training_sets_exclude_copies_of_test_videos_and_mislabelled_videos(import_script, tmp_path):
    contents = {"train/a/1": "1", "train/a/2": "copy", "val/a/3": "3", "val/a/70015": "4", "test/b/5": "copy"}
    for name, content in contents.items():
        (path := tmp_path / f"{name}.mp4").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    arrays = {"landmarks": np.zeros((2, 2, 120, 3)), "detected": np.ones((2, 2, 120), bool), "gloss": ["a", "a"]}
    np.savez(tmp_path / "train", video_id=["1", "2"], **arrays)
    np.savez(tmp_path / "val", video_id=["3", "70015"], **arrays)
    import_script("prepare").write_training_sets(tmp_path, tmp_path, output_directory := tmp_path / "output")
    for split, expected_video_id, expected_keypoint_ids in (("train", "1", ["1"]), ("val", "3", ["3", "70015"])):
        [row] = csv.DictReader((output_directory / f"{split}.csv").read_text().splitlines())
        assert Path(row["path"]).stem == expected_video_id
        with np.load(output_directory / f"{split}.npz") as file:
            assert file["video_id"].tolist() == expected_keypoint_ids
            assert file["keypoints"].shape[1:] == (2, 133, 3)


def test_added_phalanges_leave_embeddings_unchanged(import_script):
    original = read_checkpoint(STORED / "checkpoint-5.safetensors")
    converted = import_script("add_phalanges").convert_checkpoint(original)
    clips = generate_normalized_clips(3, channel_count=6).numpy()
    assert converted.metadata.profile == "robust"
    np.testing.assert_allclose(
        StreamEnsemble(converted, "cpu").compute_embeddings(list(clips)),
        StreamEnsemble(original, "cpu").compute_embeddings(list(clips[..., :4])),
        atol=1e-5,
    )


def test_pruning_removes_detector_with_smallest_output_weights(import_script):
    script = import_script("add_phalanges")
    weights = dict.fromkeys(script.DETECTOR_TENSORS, np.arange(3)) | {script.DETECTOR_OUTPUT_TENSOR: [[2, 1, -3]]}
    pruned = script.prune_detectors({name: np.array(values) for name, values in weights.items()}, 2)
    assert [values.tolist() for values in pruned.values()] == [[0, 2], [0, 2], [[2, -3]]]


def test_hand_depth_network_learns_depth_of_both_hands(import_script, monkeypatch, capsys, tmp_path):
    generator = np.random.default_rng(0)
    for split in ("train", "val"):
        landmarks = np.zeros((50, 32, 120, 3))
        landmarks[:, :, 42:48, 0] = (0.5, -0.5, 0.6, -0.6, 0.4, -0.4)  # the shoulders, elbows and wrists
        for hand, x_sign in ((slice(21), -1), (slice(21, 42), 1)):  # the source's order is not left, right
            offsets = generator.normal(0, 0.1, (50, 32, 21, 2))
            landmarks[:, :, hand] = np.concatenate([np.add(offsets, (0.4 * x_sign, 0)), x_sign * offsets[..., :1]], 3)
        np.savez(tmp_path / split, landmarks=landmarks, detected=np.ones((50, 32, 120), bool))
    script = import_script("train_hand_depth")
    monkeypatch.setattr(script, "STEP_COUNT", 200)
    with torch.random.fork_rng(devices=[]):
        script.main(tmp_path, tmp_path / "a.safetensors")
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
    assert load_file(tmp_path / "a.safetensors").keys() == load_file(WEIGHTS_PATH).keys()
