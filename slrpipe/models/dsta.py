"""The DSTA network (Hu, Gao, Liu and Feng, 2024).

Tensors are channels last, (N, T, V, C): clips, frames, joints, channels. On a CPU that makes every 1x1
convolution a plain matrix product. The names of submodules and parameters are the tensor keys of checkpoints.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slrpipe.models.config import NetworkConfig
from slrpipe.models.heads import Bypass, EmbeddingHead
from slrpipe.preprocessing.skeleton import PARENT_JOINTS, V


def build_skeleton_graph() -> Tensor:
    """Return the skeleton's adjacency matrix (V, V), with self-loops and columns that sum to 1."""
    edges = F.one_hot(torch.tensor(PARENT_JOINTS), V).float()
    adjacency = (edges + edges.T + torch.eye(V)).clamp(max=1)
    return adjacency / adjacency.sum(0)


class ChannelsLastBatchNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def build_projection(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(in_channels, out_channels, bias=False), ChannelsLastBatchNorm(out_channels))


class GraphCorrelation(nn.Module):
    """Message passing between joints, along S graphs that are computed from the input."""

    def __init__(self, width: int, config: NetworkConfig) -> None:
        super().__init__()
        self.graph_count = config.graphs
        self.alpha = nn.Parameter(torch.full((self.graph_count, 1, 1), 0.3))
        self.query_key = nn.Linear(width, 2 * width) if config.correlation == "dynamic" else None
        if self.query_key is None:  # the baselines of Table 2
            graphs = build_skeleton_graph().repeat(self.graph_count, 1, 1)
            self.fixed = nn.Parameter(graphs, requires_grad=config.correlation == "learnable")

    def compute_graphs(self, x: Tensor) -> Tensor:
        """Return edge weights from the row's joint to the column's: (N, S, V, V), or (S, V, V) for a baseline."""
        if self.query_key is None:
            return self.fixed * self.alpha
        query, key = self._group_channels(self.query_key(x), 2 * self.graph_count).chunk(2, 1)
        return torch.tanh(query @ key.mT / query.shape[-1]) * self.alpha

    def forward(self, x: Tensor) -> Tensor:
        messages = self.compute_graphs(x).mT @ self._group_channels(x, self.graph_count)  # (N, S, V, T * C / S)
        return messages.unflatten(3, (x.shape[1], -1)).transpose(1, 3).flatten(3)

    @staticmethod
    def _group_channels(x: Tensor, groups: int) -> Tensor:
        return x.unflatten(3, (groups, -1)).transpose(1, 3).flatten(3)  # (N, groups, V, T * C / groups)


class SuperNodes(nn.Module):
    """E learned nodes, which each joint sums, weighted by its similarity to them."""

    def __init__(self, width: int, config: NetworkConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.transform = nn.Linear(width, width)
        self.nodes = nn.Parameter(torch.randn(width, config.super_nodes) / width**0.5)
        self.beta = nn.Parameter(torch.full((config.super_nodes,), 0.3), requires_grad=config.super_node_beta)
        self.uses_softmax = config.super_node_activation == "softmax"

    def forward(self, x: Tensor) -> Tensor:
        # transform(norm(x)) @ nodes, with the two small matrices multiplied first.
        similarity = F.linear(self.norm(x), self.nodes.T @ self.transform.weight, self.transform.bias @ self.nodes)
        weights = similarity.softmax(-1) if self.uses_softmax else similarity.tanh()  # (N, T, V, E)
        return F.linear(weights, self.nodes * self.beta)


class ContiguousTranspose(torch.autograd.Function):
    """A transpose that copies in both passes. A strided gradient makes the preceding layers much slower."""

    @staticmethod
    def forward(_: object, matrix: Tensor) -> Tensor:
        return matrix.T.contiguous()

    @staticmethod
    def backward(_: object, *gradients: Tensor) -> Tensor:
        return gradients[0].T.contiguous()


transpose_contiguously: Callable[[Tensor], Tensor] = ContiguousTranspose.apply


class SpatialUnit(nn.Module):
    def __init__(self, in_channels: int, width: int, config: NetworkConfig) -> None:
        super().__init__()
        hidden_width = config.mlp_ratio * width
        self.embed = build_projection(in_channels, width)
        self.correlation = self.super_nodes = self.mlp = self.graph = None
        if config.correlation != "none":
            self.correlation = nn.Sequential(nn.LayerNorm(width), GraphCorrelation(width, config))
        if config.super_nodes:
            self.super_nodes = SuperNodes(width, config)
        if hidden_width:
            self.mlp = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width)
            )
        if config.aggregation:  # one learned graph for each channel
            self.graph = nn.Parameter(torch.eye(V) + 0.03 * torch.randn(width, V, V))
        self.norm = ChannelsLastBatchNorm(width)
        self.skip = nn.Identity() if in_channels == width else build_projection(in_channels, width)

    def compute_correlation_graphs(self, x: Tensor) -> Tensor:
        """Return the graphs (graphs, V, V) that `forward` uses for `x`: none without a correlation module."""
        if self.correlation is None:
            return x.new_empty(0, V, V)
        norm, correlation = self.correlation
        assert isinstance(correlation, GraphCorrelation)
        return correlation.compute_graphs(norm(self.embed(x))).flatten(0, -3)

    def forward(self, x: Tensor) -> Tensor:
        h = embedded = self.embed(x)
        if self.correlation is not None:
            h = h + self.correlation(h)
        if self.mlp is not None:
            h = h + self.mlp(h)
        if self.super_nodes is not None:
            h = h + self.super_nodes(embedded)
        if self.graph is not None:
            channels_first = transpose_contiguously(h.flatten(0, 2)).unflatten(1, (-1, V))  # (C, N * T, V)
            h = transpose_contiguously((channels_first @ self.graph).flatten(1)).view(h.shape)
        return F.relu(self.norm(h) + self.skip(x))


class STCAttention(nn.Module):
    """Attention over joints, then frames, then channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.joints = nn.Conv1d(width, 1, V, padding=V // 2)
        self.frames = nn.Conv1d(width, 1, 9, padding=4)
        self.channels = nn.Sequential(nn.Linear(width, width // 2), nn.ReLU(), nn.Linear(width // 2, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x * (1 + self.joints(x.mean(1).mT).sigmoid())[..., None]  # (N, 1, V, 1)
        frame_means = x.mean(2)  # (N, T, C)
        frame_gate = 1 + self.frames(frame_means.mT).mT.sigmoid()  # (N, T, 1)
        channel_gate = 1 + self.channels((frame_means * frame_gate).mean(1, keepdim=True)).sigmoid()  # (N, 1, C)
        return x * (frame_gate * channel_gate)[:, :, None]


class PTCN(nn.Module):
    """Parallel temporal convolutions of several kernel sizes."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, config: NetworkConfig) -> None:
        super().__init__()
        branch_count = len(config.kernels)
        self.stride = stride
        self.splits_channels = config.split_channels
        self.branch_channels = in_channels // branch_count if self.splits_channels else in_channels
        # Each kernel is stored as a matrix (out, kernel_size * in), since Muon optimises only matrices.
        self.branches = nn.ModuleList(
            nn.Linear(kernel_size * self.branch_channels, out_channels // branch_count, bias=False)
            for kernel_size in config.kernels
        )
        self.norm = ChannelsLastBatchNorm(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        branch_inputs = x.split(self.branch_channels, -1) if self.splits_channels else [x] * len(self.branches)
        outputs = []
        for branch, branch_input in zip(self.branches, branch_inputs, strict=True):
            kernel = branch.get_parameter("weight").unflatten(1, (-1, 1, self.branch_channels)).permute(0, 3, 1, 2)
            padding = (kernel.shape[2] // 2, 0)
            y = F.conv2d(branch_input.contiguous().permute(0, 3, 1, 2), kernel, None, (self.stride, 1), padding)
            outputs.append(y.permute(0, 2, 3, 1))
        return self.norm(torch.cat(outputs, -1))


class DSTABlock(nn.Module):
    """Every block but the first halves the frame count and has a residual connection."""

    def __init__(self, in_channels: int, out_channels: int, config: NetworkConfig, *, is_first: bool) -> None:
        super().__init__()
        width = out_channels if is_first else in_channels
        self.spatial = SpatialUnit(in_channels, width, config)
        self.gates = STCAttention(width) if config.gates else nn.Identity()
        self.temporal = nn.Sequential()
        strided_index = 0 if config.stride_first else config.ptcns - 1
        for index in range(config.ptcns):
            if index and config.relu_between_ptcns:
                self.temporal.append(nn.ReLU())
            stride = 2 if index == strided_index and not is_first else 1
            self.temporal.append(PTCN(out_channels if index else width, out_channels, stride, config))
        self.skip = None if is_first else build_projection(in_channels, out_channels)
        if not is_first:  # a small initial residual speeds up the first epochs
            nn.init.constant_(self.temporal[-1].get_parameter("norm.weight"), 0.2)

    def forward(self, x: Tensor) -> Tensor:
        y = self.temporal(self.gates(self.spatial(x)))
        return F.relu(y if self.skip is None else y + self.skip(x[:, ::2].contiguous()))


class DSTA(nn.Module):
    """One stream's network, from (N, T, V, C) to logits (N, classes).

    The blocks read the first `channels` of C. The bypass, if there is one, is a second branch that reads all of C.
    """

    def __init__(
        self,
        channels: int,
        class_count: int,
        config: NetworkConfig,
        dynamics_channels: int = 0,
        distance_channels: int = 0,
    ) -> None:
        super().__init__()
        self.channels = channels
        self.cosine_scale = config.cosine_scale
        self.input_norm = nn.BatchNorm1d(V * (channels + dynamics_channels + distance_channels))
        self.blocks = nn.Sequential()
        for index, (in_channels, out_channels) in enumerate(pairwise((channels, *config.widths))):
            self.blocks.append(DSTABlock(in_channels, out_channels, config, is_first=index == 0))
        self.head = EmbeddingHead(config.widths[-1], config) if config.embedding else None
        self.bypass = Bypass(channels + dynamics_channels, distance_channels, config) if config.has_bypass else None
        self.classifier = nn.Linear(config.feature_count, class_count, bias=self.head is None)

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack(self.compute_branch_logits(self.compute_branch_embeddings(x))).mean(0)

    def compute_embeddings(self, x: Tensor) -> Tensor:
        """Return the classifier's input (N, features)."""
        return torch.cat(self.compute_branch_embeddings(x), 1)

    def compute_branch_embeddings(self, x: Tensor, block_batch_size: int | None = None) -> list[Tensor]:
        """Return each branch's embeddings. With a bypass, the blocks read only the first `block_batch_size` clips."""
        inputs = self._normalize_input(x)
        block_inputs = inputs if self.bypass is None else inputs[:block_batch_size]
        x = self.blocks(block_inputs[..., : self.channels].contiguous())
        if self.head is None:
            return [x.mean((1, 2))]
        return [self.head(x)] if self.bypass is None else [self.head(x) / 2**0.5, self.bypass(inputs) / 2**0.5]

    def compute_branch_logits(self, branch_embeddings: list[Tensor]) -> list[Tensor]:
        """Return each branch's logits. Each has its own loss in training, which prevents co-adaptation."""
        if self.head is None:
            return [self.classifier(branch_embeddings[0])]
        # A cosine classifier, so that a mean of embeddings is a valid row for a new gloss.
        weight, branch_count = self.classifier.weight, len(branch_embeddings)
        scale = branch_count * self.cosine_scale / weight.norm(dim=1)
        return [
            F.linear(embeddings, branch_weight) * scale
            for embeddings, branch_weight in zip(branch_embeddings, weight.chunk(branch_count, 1), strict=True)
        ]

    def compute_correlation_graphs(self, x: Tensor) -> Tensor:
        """Return the correlation graphs (graphs, V, V) of every block and clip, in that order."""
        x = self._normalize_input(x)[..., : self.channels].contiguous()
        graphs = []
        for block in self.blocks:
            assert isinstance(block, DSTABlock)
            graphs.append(block.spatial.compute_correlation_graphs(x))
            x = block(x)
        return torch.cat(graphs)

    def _normalize_input(self, x: Tensor) -> Tensor:
        return self.input_norm(x.flatten(0, 1).flatten(1)).view(x.shape)
