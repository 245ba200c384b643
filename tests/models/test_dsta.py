import pytest
import torch

from slrpipe.models.config import NetworkConfig
from slrpipe.models.dsta import DSTA, GraphCorrelation, SuperNodes
from slrpipe.preprocessing.skeleton import JOINT_NAMES


def build_network(**settings):
    torch.manual_seed(0)
    return DSTA(3, 4, NetworkConfig(widths=(16, 32), **settings))


@pytest.mark.parametrize(
    ("settings", "parameter_name", "expected_shape"),  # None: absent or frozen
    [
        ({"correlation": "none"}, "spatial.correlation.1.alpha", None),
        ({"correlation": "skeleton"}, "spatial.correlation.1.query_key.weight", None),
        ({"correlation": "learnable"}, "spatial.correlation.1.fixed", (8, 27, 27)),
        ({"graphs": 1}, "spatial.correlation.1.alpha", (1, 1, 1)),
        ({"super_nodes": 0}, "spatial.super_nodes.nodes", None),
        ({"super_nodes": 12}, "spatial.super_nodes.nodes", (16, 12)),
        ({"super_node_beta": False}, "spatial.super_nodes.beta", None),
        ({"aggregation": False}, "spatial.graph", None),
        ({"kernels": (3, 5, 7, 9)}, "temporal.0.branches.3.weight", (4, 9 * 16)),
        ({"ptcns": 1}, "temporal.1.norm.weight", None),
    ],
    ids=str,
)
def test_ablation_setting_selects_trained_parameters(settings, parameter_name, expected_shape):
    def get_trainable_shape(network):
        parameter = dict(network.blocks[0].named_parameters()).get(parameter_name)
        return parameter.shape if parameter is not None and parameter.requires_grad else None

    network = build_network(**settings)
    assert get_trainable_shape(network) == expected_shape != get_trainable_shape(build_network())
    network(torch.randn(2, 8, 27, 3)).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters() if parameter.requires_grad)


def test_skeleton_correlation_is_frozen_and_passes_messages_only_to_neighbors():
    correlation = GraphCorrelation(8, NetworkConfig(correlation="skeleton"))
    impulse = torch.zeros(1, 1, 27, 8)
    impulse[:, :, JOINT_NAMES.index("left elbow")] = 1
    receivers = [JOINT_NAMES[index] for index in correlation(impulse)[0, 0].any(1).nonzero()]
    assert receivers == ["left shoulder", "left elbow", "left wrist"]
    assert not correlation.fixed.requires_grad


@pytest.mark.parametrize(("name", "activation"), [("tanh", torch.nn.Tanh()), ("softmax", torch.nn.Softmax(-1))])
def test_super_nodes_match_unfactored_formula(name, activation):
    torch.manual_seed(0)
    module, x = SuperNodes(8, NetworkConfig(super_node_activation=name)), torch.randn(2, 3, 27, 8)
    weights = activation(module.transform(module.norm(x)) @ module.nodes)
    torch.testing.assert_close(module(x), (weights * module.beta) @ module.nodes.T)


@pytest.mark.parametrize(("bypass", "expected_clip_counts"), [(8, [2, 5]), (0, [5])])
def test_block_batch_size_applies_only_with_bypass(bypass, expected_clip_counts):
    network = build_network(embedding=8, bypass=bypass)
    branch_embeddings = network.compute_branch_embeddings(torch.randn(5, 4, 27, 3), block_batch_size=2)
    assert list(map(len, branch_embeddings)) == expected_clip_counts
