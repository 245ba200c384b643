"""Train and fine-tune on synthetic signs, which a tiny network learns in seconds."""

import csv
import signal
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

import slrpipe
from helpers.cli import run_cli
from helpers.paths import STORED, TINY_CHECKPOINT
from helpers.sign_datasets import HAND_OFFSETS, write_sign_dataset
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.features import BASE_CHANNEL_COUNTS
from slrpipe.pose.wholebody import HANDS, SHOULDERS, compute_shoulder_width
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES
from slrpipe.training import pipeline
from slrpipe.training.recipe import read_recipe
from slrpipe.training.run import LOCK_FILE_NAME

TINY_RECIPE = """
streams = ["joint", "bone_motion"]
epochs = 8
batch_size = 8
network = { widths = [16, 16], embedding = 16, bypass = 16, detectors = 32 }
"""
PAPER_RECIPE = """
base = "paper"
streams = ["joint"]
window = 8
epochs = 12
batch_size = 9
network = { widths = [8] }
"""
# Saves after every 3 epochs of 36 clips, and kills its own process once both streams have saved.
INTERRUPTED_TRAINING_SCRIPT = """
import contextlib, signal
from slrpipe.training import pipeline

increments = []

def advance(epochs):
    increments.append(epochs)
    if sum(increments) == 3:
        signal.raise_signal(signal.SIGKILL)

pipeline.MIN_CLIPS_BETWEEN_SAVES = 3 * 36
pipeline.open_progress_bar = lambda *arguments, **options: contextlib.nullcontext(advance)
pipeline.train("signs", {out!r}, val="signs", recipe="tiny.toml", device="cpu")
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    for seed, (split, clip_count) in enumerate({"train": 12, "val": 4, "test": 4}.items()):
        write_sign_dataset(directory / "signs" / split, HAND_OFFSETS, clip_count, seed)
    (directory / "signs" / "train" / "high" / "broken.mp4").touch()
    (directory / "tiny.toml").write_text(TINY_RECIPE)
    return directory


@pytest.fixture(scope="module")
def trained_path(directory):
    """A checkpoint trained on the CPU, since a GPU's order of summation is not deterministic."""
    arguments = "--val", "signs", "--recipe", "tiny.toml", "--device", "cpu", "--out", "tiny.safetensors"
    stderr = run_cli("train", "signs", *arguments, cwd=directory).stderr
    assert "broken.mp4: the file is empty" in stderr
    assert "1 of 37 clips are missing or unusable" in stderr
    return directory / "tiny.safetensors"


@pytest.fixture
def in_process_training(monkeypatch):
    """Train without a worker process, whose import of torch costs more than the training."""
    pool = SimpleNamespace(map_ordered=lambda task, streams: [list(map(task, streams))])
    monkeypatch.setattr(pipeline, "open_pool", lambda execution: nullcontext(pool))


def test_trained_model_classifies_held_out_clips(directory, trained_path):
    evaluation = slrpipe.evaluate(directory / "signs", slrpipe.Recognizer(trained_path), split="test", workers=1)
    assert (evaluation.clips, evaluation.top1) == (12, 100)
    assert evaluation.confident_share >= 50


def test_threshold_is_lowest_validation_score_if_all_are_correct(directory, trained_path):
    recognizer = slrpipe.Recognizer(trained_path)
    scores = [recognizer.recognize(path).predictions[0].score for path in directory.glob("signs/val/*/*.npz")]
    assert recognizer.checkpoint.metadata.threshold == pytest.approx(min(scores), abs=1e-4)
    assert -1 < recognizer.checkpoint.metadata.min_similarity < 1


def test_train_writes_curves_and_removes_run_directory(directory, trained_path):
    with (directory / "tiny.curves.csv").open(encoding="utf-8-sig") as file:
        curve = [row for row in csv.DictReader(file) if row["stream"] == "joint"]
    assert list(curve[0]) == ["stream", "epoch", "learning_rate", "loss", "train_top1", "val_top1"]
    assert [int(row["epoch"]) for row in curve] == list(range(1, 9))
    assert float(curve[-1]["loss"]) < float(curve[0]["loss"])
    assert not list(directory.glob("*.training"))


def test_train_rejects_existing_output(tmp_path):
    (tmp_path / "out.safetensors").touch()
    with pytest.raises(slrpipe.SlrpipeError, match="already exists"):
        slrpipe.train(tmp_path / "signs", tmp_path / "out.safetensors")


def test_killed_run_resumes_to_identical_weights(directory, trained_path, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(directory)
    output_path = tmp_path / "resumed.safetensors"
    script = INTERRUPTED_TRAINING_SCRIPT.format(out=str(output_path))
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == -signal.SIGKILL
    assert not output_path.exists()

    options = {"val": "signs", "recipe": "tiny.toml", "device": "cpu"}
    with pytest.raises(slrpipe.SlrpipeError, match="other data or settings"):
        slrpipe.train("signs", output_path, **options, seed=1)
    with caplog.at_level("INFO", "slrpipe"):
        slrpipe.train("signs", output_path, **options, progress=True)
    assert "Resuming after epoch 3 of 8" in caplog.text
    np.testing.assert_equal(read_checkpoint(output_path).streams, read_checkpoint(trained_path).streams)
    assert (tmp_path / "resumed.curves.csv").read_bytes() == (directory / "tiny.curves.csv").read_bytes()


@pytest.mark.parametrize("start", [None, TINY_CHECKPOINT], ids=["no parent", "uncalibrated parent"])
def test_train_rejects_val_without_held_out_clip_before_training(start, tmp_path):
    signs = write_sign_dataset(tmp_path / "signs", dict.fromkeys(["book", "family", "forget"], (0, 0)), 1)
    with pytest.raises(slrpipe.SlrpipeError, match="every usable clip of `val` is also in `data`"):
        slrpipe.train(signs, tmp_path / "out.safetensors", val=signs, start=start, workers=1)
    assert list(tmp_path.iterdir()) == [signs]


def test_train_rejects_concurrent_run_on_same_output(directory, tmp_path):
    run_directory = tmp_path / "out.safetensors.training"
    run_directory.mkdir()
    with filelock.FileLock(run_directory / LOCK_FILE_NAME):
        with pytest.raises(slrpipe.SlrpipeError, match="another run is writing"):
            slrpipe.train(directory / "signs" / "val", tmp_path / "out.safetensors", workers=1)
        assert [path.name for path in run_directory.iterdir()] == [LOCK_FILE_NAME]


@pytest.mark.parametrize(
    ("file_names", "message"),
    [({"notes.txt"}, "is not a training run's directory"), ({"journal", "train.npy"}, "0.4.0 .* cannot be resumed")],
    ids=["foreign", "legacy"],
)
def test_train_rejects_other_directory_without_modifying_it(file_names, message, directory, tmp_path):
    run_directory = tmp_path / "out.safetensors.training"
    run_directory.mkdir()
    for name in file_names:
        (run_directory / name).write_text(name)
    with pytest.raises(slrpipe.SlrpipeError, match=message):
        slrpipe.train(directory / "signs" / "val", tmp_path / "out.safetensors", workers=1)
    assert {path.name: path.read_text() for path in run_directory.iterdir()} == {name: name for name in file_names}


@pytest.mark.usefixtures("in_process_training")
def test_fine_tuning_keeps_classifier_rows_of_shared_glosses(trained_path, tmp_path):
    signs = write_sign_dataset(tmp_path / "signs", {"high": (0, -110), "middle": (0, 0), "other": (60, -60)}, 4)
    (tmp_path / "recipe.toml").write_text("learning_rate = 1e-6\nepochs = 1")
    slrpipe.train(signs, tmp_path / "tuned.safetensors", start=trained_path, recipe=tmp_path / "recipe.toml", workers=1)
    parent, tuned = read_checkpoint(trained_path), read_checkpoint(tmp_path / "tuned.safetensors")
    assert parent.metadata.glosses == ("aside", "high", "middle")
    assert tuned.metadata.glosses == ("high", "middle", "other")
    parent_rows, tuned_rows = (checkpoint.streams["joint"]["classifier.weight"] for checkpoint in (parent, tuned))
    np.testing.assert_allclose(tuned_rows[:2], parent_rows[1:], atol=1e-3)


def test_fine_tuning_on_train_and_val_keeps_parent_calibration(directory, trained_path, tmp_path):
    signs, output_path = directory / "signs", tmp_path / "final.safetensors"
    options = "--split", "train+val", "--val", signs, "--from", trained_path, "--epochs", 1, "--workers", 1
    run_cli("train", signs, *options, "--out", output_path)
    with (tmp_path / "final.curves.csv").open(encoding="utf-8-sig") as file:
        assert {row["val_top1"] for row in csv.DictReader(file)} == {""}
    parent, final = read_checkpoint(trained_path).metadata, read_checkpoint(output_path).metadata
    assert final.origin.endswith("on 48 clips (train+val)")
    assert (parent.training_clips.clip_count, final.training_clips.clip_count) == (36, 48)
    provenance_fields = {"origin", "training_clips"}
    assert final.model_dump(exclude=provenance_fields) == parent.model_dump(exclude=provenance_fields)


@pytest.mark.usefixtures("in_process_training")
def test_paper_recipe_trains_with_paper_profile_and_window(directory, tmp_path):
    recipe_path, output_path = tmp_path / "recipe.toml", tmp_path / "paper.safetensors"
    recipe_path.write_text(PAPER_RECIPE)
    slrpipe.train(directory / "signs", output_path, recipe=recipe_path, workers=1)
    recognizer = slrpipe.Recognizer(output_path)
    metadata = recognizer.checkpoint.metadata
    assert (metadata.profile, metadata.estimator, metadata.window) == ("paper", "hrnet", 8)
    assert slrpipe.evaluate(directory / "signs" / "val", recognizer, workers=1).top1 > 60
    assert pipeline.resolve_recipe(read_recipe("default"), recognizer.checkpoint).window == 8


@pytest.mark.parametrize(("gloss", "expected_profile"), [("new", "robust-27"), ("middle", "robust")])
def test_phalanges_are_ignored_if_a_gloss_has_only_clips_of_27_joints(gloss, expected_profile, directory, tmp_path):
    pose = slrpipe.read_pose(STORED / "pose-1.npz")
    keypoints = pose.keypoints.copy()
    keypoints[..., :2] -= keypoints[:, SHOULDERS, :2].mean(1, keepdims=True)
    keypoints[..., :2] /= compute_shoulder_width(keypoints)[:, None, None]
    np.savez(tmp_path / "train.npz", keypoints=[keypoints[:, WHOLEBODY_INDICES]], gloss=[gloss])
    data, path = [directory / "signs" / "val", tmp_path / "train.npz"], tmp_path / "a.safetensors"
    slrpipe.train(data, path, split="train+val", recipe=directory / "tiny.toml", epochs=1, workers=1, device="cpu")
    checkpoint, recognizer = read_checkpoint(path), slrpipe.Recognizer(path)
    assert checkpoint.metadata.profile == expected_profile
    # A channel that was zero throughout training has no variance.
    channel_variances = checkpoint.streams["joint"]["input_norm.running_var"].reshape(27, -1)[-1]
    assert (channel_variances[BASE_CHANNEL_COUNTS["joint"]] == 0) == (expected_profile == "robust-27")
    embedding = recognizer.embed(pose)
    pose.keypoints[:, HANDS[1].start + 6, :2] += 10  # the index finger's middle joint
    assert np.array_equal(recognizer.embed(pose), embedding) == (expected_profile == "robust-27")
