import pytest
import torch

from helpers.paths import STORED, TINY_CHECKPOINT
from helpers.sign_datasets import generate_normalized_clips
from slrpipe.models.checkpoint import Checkpoint, CheckpointMetadata, read_checkpoint
from slrpipe.models.config import NetworkConfig
from slrpipe.models.dsta import GraphCorrelation
from slrpipe.models.ensemble import CPU_BATCH_SIZE, StreamEnsemble, build_network, export_weights


def test_embeddings_are_independent_of_batching():
    ensemble = StreamEnsemble(read_checkpoint(TINY_CHECKPOINT), "cpu")
    clips = list(generate_normalized_clips(CPU_BATCH_SIZE + 2).numpy())
    embeddings = ensemble.compute_embeddings(clips)
    assert embeddings.shape == (len(clips), len(ensemble.networks), 16)
    torch.testing.assert_close(
        ensemble.compute_embeddings([clips[-1], clips[1]]), embeddings[[-1, 1]], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "clip_shape", "view_count"), [("checkpoint-4", (32, 27, 4), 2), ("checkpoint-4-paper", (150, 27, 3), 1)]
)
def test_correlation_graphs_are_those_of_the_forward_pass(name, clip_shape, view_count):
    ensemble = StreamEnsemble(read_checkpoint(STORED / f"{name}.safetensors"), "cpu")
    clip = torch.rand(clip_shape, generator=torch.Generator().manual_seed(0)).numpy()
    actual, expected = ensemble.compute_correlation_graphs(clip), []
    for module in ensemble.networks["joint"].modules():
        if isinstance(module, GraphCorrelation):
            module.register_forward_pre_hook(lambda layer, inputs: expected.append(layer.compute_graphs(*inputs)))
    ensemble.compute_embeddings([clip])
    assert actual.shape == (2 * view_count * 8, 27, 27)  # 2 blocks of 8 graphs
    torch.testing.assert_close(actual, torch.cat(expected).flatten(0, 1).numpy())


@pytest.mark.parametrize(("correlation", "graph_count"), [("none", 0), ("skeleton", 8)])
def test_correlation_graph_count_of_baselines(correlation, graph_count):
    config = NetworkConfig(widths=(8,), correlation=correlation)
    metadata = CheckpointMetadata(glosses=("a", "b"), network=config, profile="slrpipe", estimator="blaze")
    ensemble = StreamEnsemble(Checkpoint(metadata, {"bone": export_weights(build_network(metadata, "bone"))}), "cpu")
    assert ensemble.compute_correlation_graphs(generate_normalized_clips(1)[0].numpy()).shape == (graph_count, 27, 27)
