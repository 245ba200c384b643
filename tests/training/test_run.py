"""A run's directory and outputs, without training."""

import numpy as np
import pytest
import torch

import slrpipe
from helpers.limits import limit_file_size
from helpers.paths import TINY_CHECKPOINT
from helpers.sign_datasets import HAND_OFFSETS, generate_normalized_clips, write_sign_dataset
from slrpipe.data.examples import Example
from slrpipe.data.loading import LabelledDataset
from slrpipe.models.checkpoint import read_checkpoint, read_metadata
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.training.pipeline import write_outputs
from slrpipe.training.recipe import read_recipe
from slrpipe.training.run import StreamState, TrainingRun


@pytest.fixture
def run(tmp_path):
    return TrainingRun(tmp_path, read_recipe("default"), read_metadata(TINY_CHECKPOINT), parent_path=None)


def generate_dataset(seed):
    examples = [Example("clip", gloss, StoredJoints(np.empty(0), False)) for gloss in ("family", "book")]
    return LabelledDataset(list(generate_normalized_clips(2, seed).numpy()), examples, [])


def test_fingerprint_covers_validation_data(run):
    for _ in range(2):
        run.record_fingerprint(generate_dataset(0), generate_dataset(1))
    for validation_set in (None, generate_dataset(2)):
        with pytest.raises(slrpipe.SlrpipeError, match="other data or settings"):
            run.record_fingerprint(generate_dataset(0), validation_set)


def test_split_is_written_completely_or_raises(run):
    dataset, path = generate_dataset(0), run.directory / "train.npy"
    run.write_split("train", dataset)
    np.testing.assert_equal(run.read_split("train"), (np.stack(dataset.clips), [1, 0]))
    with pytest.raises(slrpipe.SlrpipeError, match=r"val\.npy: "), limit_file_size(path.stat().st_size - 1):
        run.write_split("val", dataset)
    assert not run.has_split("val")


def test_failed_state_write_names_file(run):
    with pytest.raises(slrpipe.SlrpipeError, match=r"joint\.pt: File too large"), limit_file_size(50_000):
        run.write_state("joint", StreamState([], {"weight": torch.zeros(50_000)}, []))


def test_outputs_are_written_after_failure_between_them(run, tmp_path):
    checkpoint, paths = read_checkpoint(TINY_CHECKPOINT), (tmp_path / "a.safetensors", tmp_path / "a.curves.csv")
    with pytest.raises(slrpipe.SlrpipeError, match=r"a\.safetensors: File too large"), limit_file_size(50_000):
        write_outputs(run, checkpoint, *paths)
    assert list(tmp_path.iterdir()) == [paths[1]]
    write_outputs(run, checkpoint, *paths)
    assert read_metadata(paths[0]) == checkpoint.metadata


def test_other_curves_file_is_not_overwritten(run, tmp_path):
    (curves_path := tmp_path / "a.curves.csv").write_text("notes")
    with pytest.raises(slrpipe.SlrpipeError, match=r"a\.curves\.csv: already exists"):
        write_outputs(run, read_checkpoint(TINY_CHECKPOINT), tmp_path / "a.safetensors", curves_path)
    assert curves_path.read_text() == "notes"


def test_failed_teach_write_names_file(tmp_path):
    signs = write_sign_dataset(tmp_path / "signs", HAND_OFFSETS, 1)
    with pytest.raises(slrpipe.SlrpipeError, match=r"a\.safetensors: File too large"), limit_file_size(100_000):
        slrpipe.teach(signs, tmp_path / "a.safetensors", checkpoint=TINY_CHECKPOINT, workers=1)
    assert list(tmp_path.iterdir()) == [signs]
