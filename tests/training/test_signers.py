"""Signer-independent validation, and the record of training clips."""

import csv

import numpy as np
import pytest

import slrpipe
from helpers.paths import TINY_CHECKPOINT
from helpers.sign_datasets import HAND_OFFSETS, write_sign_dataset
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.training.few_shot import evaluate_leave_one_signer_out

SIGNER_IDS = ["ann", "2", "10"]
RECIPE = 'streams = ["joint"]\nepochs = 1\nnetwork = { widths = [8], embedding = 8, bypass = 8, detectors = 8 }'


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    directory = write_sign_dataset(tmp_path_factory.mktemp("signs"), HAND_OFFSETS, len(SIGNER_IDS))
    rows = [f"{gloss}/{index}.npz,{gloss},{name}" for gloss in HAND_OFFSETS for index, name in enumerate(SIGNER_IDS)]
    (directory / "clips.csv").write_text("\n".join(["path,gloss,Participant ID", *rows]))
    return directory / "clips.csv"


def test_val_signers_are_not_trained_on_and_teach_inherits_the_record(manifest, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE)
    trained, taught = tmp_path / "trained.safetensors", tmp_path / "taught.safetensors"
    slrpipe.train(manifest, trained, val_signers="2, 10", recipe=recipe, workers=1)
    assert slrpipe.info(trained)["training_clips"] == 3
    assert "val_top1" in (curves := (tmp_path / "trained.curves.csv").read_text())
    assert not curves.strip().endswith(",")
    evaluation = slrpipe.evaluate(manifest, slrpipe.Recognizer(trained), out=tmp_path / "clips.csv", workers=1)
    assert (evaluation.trained_on, evaluation.trained_on_complete, evaluation.not_trained_on.clips) == (3, True, 6)
    assert list(evaluation.signers) == ["2", "10", "ann"]
    with (tmp_path / "clips.csv").open(encoding="utf-8-sig") as file:
        flags = {(row["signer_id"], row["trained_on"]) for row in csv.DictReader(file)}
    assert flags == {("ann", "yes"), ("2", "no"), ("10", "no")}

    slrpipe.teach(write_sign_dataset(tmp_path / "new", HAND_OFFSETS, 2, seed=1), taught, checkpoint=trained, workers=1)
    assert slrpipe.info(taught)["training_clips"] == 3 + 6


@pytest.mark.parametrize(
    ("name", "val_signers", "message"),
    [
        ("clips.csv", ["2", "bob"], r"signer ID 'bob', only \['2', '10', 'ann'\]"),
        ("clips.csv", [2, "10,ann"], "every signer"),
        ("", "2", "`data` has none"),
    ],
)
def test_invalid_val_signers_are_rejected(name, val_signers, message, manifest, tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match=message):
        slrpipe.train(manifest.parent / name, tmp_path / "model.safetensors", val_signers=val_signers)


def test_teach_reports_signers_and_extends_an_unknown_record(manifest, tmp_path):
    report = slrpipe.teach(manifest, path := tmp_path / "taught.safetensors", checkpoint=TINY_CHECKPOINT, workers=1)
    assert (report.signers, report.leave_one_signer_out, report.signer_left_out) == (3, 100, 9)
    evaluation = slrpipe.evaluate(manifest, slrpipe.Recognizer(path), workers=1)
    assert (evaluation.trained_on, evaluation.trained_on_complete, evaluation.not_trained_on) == (9, False, None)
    assert slrpipe.info(path)["training_clips"] is None


def test_leave_one_signer_out_omits_every_clip_of_the_signer():
    # The two signers' versions of `a` and `b` are exchanged, and only the first signs `c`.
    embeddings = np.eye(3, dtype=np.float32)[[0, 0, 1, 1, 2, 1, 0], None].repeat(2, 1)
    labels, signer_ids = np.array([0, 0, 1, 1, 2, 0, 1]), np.array(list("1111122"))
    base = read_checkpoint(TINY_CHECKPOINT)
    assert evaluate_leave_one_signer_out(embeddings, labels, signer_ids, "abc", base, add=False) == [False] * 6
