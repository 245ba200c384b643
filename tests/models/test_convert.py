"""Import a state dict in the DSTA-SLR release's layout, and compare with that network computed layer by layer.

The reference below folds nothing, works channels first (N, C, T, V), and shares no code with `slrpipe.models`.
"""

from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import slrpipe
from helpers.results import compute_logits
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.preprocessing.paper import compute_stream_input

GLOSSES = ("one", "two", "three")
WIDTHS = (3, 64, 128, 256, 512)


def generate_release_state():
    torch.manual_seed(0)
    state = {}

    def add_layer(name, *shape):
        state[f"{name}.weight"] = 0.7 * torch.randn(shape) / np.prod(shape[1:]) ** 0.5
        state[f"{name}.bias"] = 0.1 * torch.randn(shape[0])

    def add_layer_norm(name, width):
        state[f"{name}.weight"], state[f"{name}.bias"] = 1 + 0.1 * torch.randn(width), 0.1 * torch.randn(width)

    def add_batch_norm(name, width):
        add_layer_norm(name, width)
        state[f"{name}.running_mean"], state[f"{name}.running_var"] = 0.1 * torch.randn(width), 0.7 + torch.rand(width)

    add_batch_norm("data_bn", 81)
    add_layer("fc", len(GLOSSES), WIDTHS[-1])
    for index, (in_channels, out_channels) in enumerate(pairwise(WIDTHS)):
        block, unit, width = f"layers.{index}", f"layers.{index}.san", in_channels if index else out_channels
        state |= {
            f"{block}.A": torch.rand(27, 27),  # used only in the release's training
            f"{unit}.attention0s": torch.randn(1, 8, width // 8, 27, 27) / 27**0.5,
            f"{unit}.alphas": 1 + 0.1 * torch.randn(1, 8, 1, 1),
            f"{unit}.Linear_weight": torch.randn(in_channels, width) / in_channels**0.5,
            f"{unit}.Linear_bias": 0.1 * torch.randn(1, width, 1, 1),
            f"{unit}.edge_weight": 20 + torch.randn(1),
            f"{unit}.Edge_conv.edge_features": 0.5 * torch.randn(width, 6),
            f"{unit}.Edge_conv.alphas": 1 + 0.1 * torch.randn(1, 1, 6, 1),
        }
        for name in ("bn0", "bn"):
            add_batch_norm(f"{unit}.{name}", width)
        for name in ("norm1", "norm2", "Edge_conv.norm1"):
            add_layer_norm(f"{unit}.{name}", width)
        add_layer(f"{unit}.in_nets", 2 * width, width, 1, 1)
        add_layer(f"{unit}.Edge_conv.transform", width, width, 1, 1)
        add_layer(f"{unit}.mlp.fc1", 4 * width, width)
        add_layer(f"{unit}.mlp.fc2", width, 4 * width)
        add_layer(f"{block}.conv_sa", 1, width, 27)
        add_layer(f"{block}.conv_ta", 1, width, 9)
        add_layer(f"{block}.fc1c", width // 2, width)
        add_layer(f"{block}.fc2c", width, width // 2)
        for ptcn, ptcn_channels in (("tcn", width), ("tcn2", out_channels), ("tcn3", out_channels)):
            for branch, kernel_size in enumerate((5, 7)):
                add_layer(f"{block}.{ptcn}.branches.{branch}.conv", out_channels // 2, ptcn_channels, kernel_size, 1)
                add_batch_norm(f"{block}.{ptcn}.branches.{branch}.bn", out_channels // 2)
        if index == 0:
            add_layer(f"{unit}.down.0", width, in_channels, 1, 1)
            add_batch_norm(f"{unit}.down.1", width)
        else:
            add_layer(f"{block}.residual.pool.net.0", out_channels, 1, 1, 1)
            add_layer(f"{block}.residual.pool.net.1", out_channels, out_channels, 1, 1)
            add_batch_norm(f"{block}.residual.bn", out_channels)
    return state


class ReferenceNetwork:
    def __init__(self, state):
        self.state = state

    def get_affine(self, name):
        return self.state[f"{name}.weight"], self.state[f"{name}.bias"]

    def apply_batch_norm(self, name, x):
        mean, variance = self.state[f"{name}.running_mean"], self.state[f"{name}.running_var"]
        return F.batch_norm(x, mean, variance, *self.get_affine(name))

    def apply_layer_norm(self, name, x):
        return F.layer_norm(x.movedim(1, -1), x.shape[1:2], *self.get_affine(name)).movedim(-1, 1)

    def apply_linear(self, name, x):
        return F.linear(x.movedim(1, -1), *self.get_affine(name)).movedim(-1, 1)

    def apply_conv(self, name, x, **options):
        return F.conv2d(x, *self.get_affine(name), **options)

    def apply_spatial_unit(self, unit, x):
        state = self.state
        h = torch.einsum("nctv,cd->ndtv", x, state[f"{unit}.Linear_weight"]) + state[f"{unit}.Linear_bias"]
        h = self.apply_batch_norm(f"{unit}.bn0", h)
        width, frame_count = h.shape[1:3]

        nodes = state[f"{unit}.Edge_conv.edge_features"]
        transformed = self.apply_conv(
            f"{unit}.Edge_conv.transform", self.apply_layer_norm(f"{unit}.Edge_conv.norm1", h)
        )
        similarity = (
            torch.einsum("nctv,ce->ntev", transformed, nodes).tanh() / width * state[f"{unit}.Edge_conv.alphas"]
        )
        from_super_nodes = torch.einsum("ntev,ce->nctv", similarity, nodes) * state[f"{unit}.edge_weight"]

        normalized = self.apply_layer_norm(f"{unit}.norm1", h)
        query, key = self.apply_conv(f"{unit}.in_nets", normalized).unflatten(1, (2, 8, -1)).unbind(1)
        correlation = torch.einsum("nsctu,nsctv->nsuv", query, key) / (width // 8 * frame_count)
        graphs = correlation.tanh() * state[f"{unit}.alphas"]
        h = h + torch.einsum("nsctv,nsvw->nsctw", normalized.unflatten(1, (8, -1)), graphs).flatten(1, 2)

        hidden = F.gelu(self.apply_linear(f"{unit}.mlp.fc1", self.apply_layer_norm(f"{unit}.norm2", h)))
        h = h + self.apply_linear(f"{unit}.mlp.fc2", hidden) + from_super_nodes
        h = torch.einsum("nctv,cvw->nctw", h, state[f"{unit}.attention0s"].flatten(0, 2))
        if x.shape[1] != width:
            x = self.apply_batch_norm(f"{unit}.down.1", self.apply_conv(f"{unit}.down.0", x))
        return F.relu(self.apply_batch_norm(f"{unit}.bn", h) + x)

    def apply_ptcn(self, ptcn, x, stride):
        outputs = []
        for branch, padding in enumerate((2, 3)):
            y = self.apply_conv(f"{ptcn}.branches.{branch}.conv", x, stride=(stride, 1), padding=(padding, 0))
            outputs.append(self.apply_batch_norm(f"{ptcn}.branches.{branch}.bn", y))
        return torch.cat(outputs, 1)

    def apply_block(self, index, x):
        block = f"layers.{index}"
        y = self.apply_spatial_unit(f"{block}.san", x)
        y = y * (1 + F.conv1d(y.mean(2), *self.get_affine(f"{block}.conv_sa"), padding=13).sigmoid()[:, :, None])
        y = y * (1 + F.conv1d(y.mean(3), *self.get_affine(f"{block}.conv_ta"), padding=4).sigmoid()[..., None])
        squeezed = self.apply_linear(f"{block}.fc1c", y.mean((2, 3), keepdim=True)).relu()
        y = y * (1 + self.apply_linear(f"{block}.fc2c", squeezed).sigmoid())
        for ptcn, stride in (("tcn", 1), ("tcn2", 1), ("tcn3", 2 if index else 1)):
            y = self.apply_ptcn(f"{block}.{ptcn}", y, stride)
        if index == 0:
            return y.relu()
        x = self.apply_conv(f"{block}.residual.pool.net.0", x, stride=(2, 1), groups=x.shape[1])
        x = self.apply_batch_norm(f"{block}.residual.bn", self.apply_conv(f"{block}.residual.pool.net.1", x))
        return F.relu(y + x)

    def compute_logits(self, inputs):
        """Map (N, T, V, 3) to (N, classes)."""
        x = self.apply_batch_norm("data_bn", inputs.flatten(2).mT).unflatten(1, (27, 3)).permute(0, 2, 3, 1)
        for index in range(len(WIDTHS) - 1):
            x = self.apply_block(index, x)
        return self.apply_linear("fc", x.mean((2, 3)))


@pytest.fixture(scope="module")
def release_state():
    return generate_release_state()


def import_state(state, directory, streams=("bone",), **options):
    torch.save({"weights": {f"module.{name}": tensor for name, tensor in state.items()}}, directory / "bone.pt")
    (directory / "glosses.txt").write_text("\n".join(GLOSSES))
    stream_paths = dict.fromkeys(streams, directory / "bone.pt")
    slrpipe.import_checkpoints(directory / "out.safetensors", directory / "glosses.txt", **stream_paths, **options)
    return read_checkpoint(directory / "out.safetensors")


def test_imported_network_matches_unfolded_reference(release_state, tmp_path):
    checkpoint = import_state(release_state, tmp_path)
    metadata = checkpoint.metadata
    assert list(checkpoint.streams) == ["bone"]
    assert (metadata.glosses, metadata.profile, metadata.estimator) == (GLOSSES, "paper", "hrnet")

    clips = np.random.default_rng(0).standard_normal((1, 150, 27, 3), np.float32)
    expected = ReferenceNetwork(release_state).compute_logits(torch.from_numpy(compute_stream_input(clips, "bone")))
    actual = torch.from_numpy(compute_logits(checkpoint, list(clips))[:, 0])
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * expected.abs().max().item())


def test_imported_streams_use_window_and_release_fusion(release_state, tmp_path):
    import_state(release_state, tmp_path, ("joint", "bone"), window=10)
    clips, network = (
        np.random.default_rng(0).standard_normal((1, 150, 27, 3), np.float32),
        ReferenceNetwork(release_state),
    )
    joint_logits, bone_logits = (
        network.compute_logits(torch.from_numpy(compute_stream_input(clips, stream, window=10)))
        for stream in ("joint", "bone")
    )
    actual = slrpipe.Recognizer(tmp_path / "out.safetensors", device="cpu").predict_scores(list(clips))
    torch.testing.assert_close(
        actual.logits[:, 0], joint_logits.numpy(), rtol=0, atol=1e-4 * joint_logits.abs().max().item()
    )
    expected_logits = (1.7 * joint_logits + 0.8 * bone_logits) / 2.5
    torch.testing.assert_close(actual.scores, expected_logits.softmax(1).numpy(), rtol=1e-2, atol=1e-6)


@pytest.mark.parametrize("window", [0, 151])
def test_import_rejects_window_out_of_range(window, tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match="window"):
        import_state({}, tmp_path, window=window)


@pytest.mark.parametrize(
    ("name", "replacement", "message"),
    [
        ("fc.weight", torch.zeros(100, 512), "it has 100 classes, but `glosses` lists 3"),
        ("fc.bias", torch.full((3,), torch.nan), "its weights are not all finite"),
        ("layers.0.san.alphas", torch.ones(5), "damaged, or not a checkpoint of the released DSTA-SLR network"),
    ],
    ids=["class count", "NaN", "shape"],
)
def test_import_rejects_invalid_state_and_writes_nothing(name, replacement, message, release_state, tmp_path):
    with pytest.raises(slrpipe.InputError, match=f"bone.pt: {message}"):
        import_state(release_state | {name: replacement}, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"bone.pt", "glosses.txt"}


def test_import_requires_a_stream(tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match="at least one of `joint`"):
        slrpipe.import_checkpoints(tmp_path / "out.safetensors", tmp_path / "glosses.txt")
