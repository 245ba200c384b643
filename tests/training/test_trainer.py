import numpy as np
import pytest
import torch

import slrpipe
from helpers.sign_datasets import generate_normalized_clips
from slrpipe.data.examples import Example
from slrpipe.data.loading import LabelledDataset
from slrpipe.models.checkpoint import CheckpointMetadata
from slrpipe.models.config import NetworkConfig
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.training.batches import BatchLoader
from slrpipe.training.recipe import read_recipe
from slrpipe.training.run import TrainingRun
from slrpipe.training.trainer import train_stream


def test_divergence_raises_and_saves_no_state(tmp_path):
    network = NetworkConfig(widths=(8,))
    recipe = read_recipe("default", network=network, optimizer="sgd", learning_rate=1e30, epochs=3, batch_size=2)
    metadata = CheckpointMetadata(glosses=("a", "b"), network=network, profile="slrpipe", estimator="blaze")
    run = TrainingRun(tmp_path, recipe, metadata, parent_path=None)
    examples = [Example("clip", gloss, StoredJoints(np.empty(0), False)) for gloss in "abab"]
    run.write_split("train", LabelledDataset(list(generate_normalized_clips(4).numpy()), examples, []))
    with pytest.raises(slrpipe.SlrpipeError, match=r"the joint stream diverged in epoch \d: lower .* learning_rate"):
        train_stream(run, "cpu", recipe.epochs, "joint")
    assert run.read_state("joint").curve == []


def test_paper_batches_have_recipe_window():
    clips, recipe = np.zeros((2, 150, 27, 3), np.float32), read_recipe("paper", window=100)
    batches = BatchLoader(clips, np.arange(2), 2, "joint", recipe, torch.device("cpu"))
    [(inputs, _)] = batches.iterate_epoch(np.random.default_rng(0), 1)
    assert inputs.shape == (2, 100, 27, 3)
