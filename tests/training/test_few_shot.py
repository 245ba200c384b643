import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from helpers.sign_datasets import write_sign_dataset
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.classifier import WEIGHT_KEY, normalize_vectors
from slrpipe.training.few_shot import Prototypes, find_collisions


def test_teach_learns_from_one_clip_per_sign(poses, tmp_path):
    glosses = [f"seña {index}" for index in range(len(EXAMPLES))]
    pose_paths = [poses / f"{example.name}.npz" for example in EXAMPLES]
    for gloss, path in zip(glosses, pose_paths, strict=True):
        (tmp_path / "signs" / gloss).mkdir(parents=True)
        shutil.copy(path, tmp_path / "signs" / gloss)
    [report] = run_cli("teach", tmp_path / "signs", "--out", tmp_path / "taught.safetensors", "--json").rows
    assert (report["glosses"], report["leave_one_out"], report["collisions"]) == (glosses, None, [])
    recognizer = slrpipe.Recognizer(tmp_path / "taught.safetensors")
    assert [recognizer.recognize(path).predictions[0].gloss for path in pose_paths] == glosses


def test_teach_with_add_keeps_existing_rows_and_reports_collisions(tmp_path):
    hand_offsets = {"high": (0, -120), "same a": (-130, -20), "same b": (-130, -20)}
    signs, output_path = write_sign_dataset(tmp_path / "signs", hand_offsets, 3), tmp_path / "extended.safetensors"
    report = slrpipe.teach(signs, output_path, checkpoint=TINY_CHECKPOINT, add=True, workers=1)
    assert ("same a", "same b") in report.collisions
    assert report.left_out == 9
    assert 33 <= report.leave_one_out < 100

    base, recognizer = read_checkpoint(TINY_CHECKPOINT), slrpipe.Recognizer(output_path)
    assert recognizer.glosses == [*base.metadata.glosses, *hand_offsets]
    assert recognizer.recognize(signs / "high" / "0.npz").predictions[0].gloss == "high"
    for stream, weights in base.streams.items():
        expected_rows = F.normalize(torch.tensor(weights[WEIGHT_KEY]).float())
        np.testing.assert_allclose(recognizer.checkpoint.streams[stream][WEIGHT_KEY][:3], expected_rows, atol=1e-6)


def test_collisions_are_similar_taught_prototypes_and_misclassified_pairs():
    sums = np.array([[1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0, 2, 0.2], [0, 0, 1]])[:, None]
    prototypes = Prototypes(["old a", "old b", "old c", "new d", "new e"], sums)
    collisions = find_collisions(prototypes, np.array([3, 4]), predicted_pairs=[(3, 3), (4, 0)])
    assert collisions == [("old a", "new e"), ("old c", "new d")]


def test_teach_rejects_checkpoint_without_embedding(tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match="no embedding"):
        slrpipe.teach(tmp_path, tmp_path / "taught.safetensors", checkpoint=STORED / "checkpoint-4-paper.safetensors")


def read_rows(path):
    """Return the unit-length classifier rows (glosses, streams, features)."""
    return normalize_vectors(np.stack([weights[WEIGHT_KEY] for weights in read_checkpoint(path).streams.values()], 1))


def test_one_clip_moves_trained_row_slightly(tiny_recognizer, tmp_path):
    gloss = tiny_recognizer.glosses[0]
    signs = write_sign_dataset(tmp_path / "signs", {gloss.upper(): (0, -120)}, 1)
    slrpipe.teach(signs, tmp_path / "new.safetensors", checkpoint=TINY_CHECKPOINT, add=True, workers=1)
    old_row, new_row = (read_rows(path)[0] for path in (TINY_CHECKPOINT, tmp_path / "new.safetensors"))
    embedding = normalize_vectors(tiny_recognizer.embed(signs / gloss.upper() / "0.npz").reshape(old_row.shape))
    assert (np.vecdot(new_row, embedding) > np.vecdot(old_row, embedding)).all()
    assert (np.vecdot(new_row, old_row) > 0.96).all()


def test_leave_one_out_on_training_clips_is_reported(tmp_path, caplog):
    signs = write_sign_dataset(tmp_path / "signs", {"a": (0, -120), "b": (-130, -20)}, 2)
    slrpipe.teach(signs, tmp_path / "first.safetensors", checkpoint=TINY_CHECKPOINT, workers=1)
    assert "optimistic" not in caplog.text
    slrpipe.teach(signs, tmp_path / "second.safetensors", checkpoint=tmp_path / "first.safetensors", workers=1)
    assert "was trained on 4 of the tested clips" in caplog.text


def test_teaching_in_two_steps_equals_teaching_in_one(tmp_path):
    first = write_sign_dataset(tmp_path / "first", {"a": (0, -120), "b": (-130, -20)}, 1)
    second = write_sign_dataset(tmp_path / "second", {"a": (0, 0)}, 1)
    paths = [tmp_path / f"{name}.safetensors" for name in ("one-step", "first-step", "second-step")]
    slrpipe.teach([first, second], paths[0], checkpoint=TINY_CHECKPOINT, workers=1)
    slrpipe.teach(first, paths[1], checkpoint=TINY_CHECKPOINT, workers=1)
    slrpipe.teach(second, paths[2], checkpoint=paths[1], add=True, workers=1)
    np.testing.assert_allclose(read_rows(paths[2]), read_rows(paths[0]), atol=1e-4)


@pytest.mark.parametrize("add", [True, False])
def test_relations_between_glosses_are_kept_only_with_add(add, tmp_path):
    base = read_checkpoint(TINY_CHECKPOINT)
    first, second, _ = base.metadata.glosses
    relations = {"synonyms": ((first, second),), "lookalikes": {first: {second: 0.5}}}
    replace(base, metadata=base.metadata.model_copy(update=relations)).save(tmp_path / "base.safetensors")
    signs = write_sign_dataset(tmp_path / "signs", {first: (0, -120), second: (0, 0)}, 1)
    slrpipe.teach(signs, tmp_path / "new.safetensors", checkpoint=tmp_path / "base.safetensors", add=add, workers=1)
    metadata = read_checkpoint(tmp_path / "new.safetensors").metadata
    assert (metadata.synonyms, metadata.lookalikes) == (tuple(relations.values()) if add else ((), {}))
