"""The two branches from a stream to a unit-length embedding, which the paper does not have.

Both read all joints of a frame together. A sign is a hand shape at a location, and a layer that has both as input
needs far fewer clips to learn it.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slrpipe.models.config import NetworkConfig
from slrpipe.preprocessing.skeleton import BODY, HAND_JOINTS, HANDS, V


def _build_embedding_layer(in_features: int, config: NetworkConfig) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(config.dropout),
        nn.Linear(in_features, config.embedding, bias=False),
        nn.BatchNorm1d(config.embedding),
    )


class EmbeddingHead(nn.Module):
    """Maps the DSTA blocks' output (N, T, V, C) to (N, embedding), replacing the paper's global average pooling."""

    def __init__(self, width: int, config: NetworkConfig) -> None:
        super().__init__()
        bottleneck_width, hidden_width = math.ceil(width / 4), 3 * config.embedding // 2
        self.whole_frame = nn.Sequential(
            nn.Linear(width, bottleneck_width, bias=False),
            nn.Flatten(2),
            nn.Dropout(config.dropout),
            nn.Linear(V * bottleneck_width, hidden_width, bias=False),
            nn.LayerNorm(hidden_width),
            nn.GELU(),
        )
        self.output = _build_embedding_layer(hidden_width + 3 * width, config)

    def forward(self, x: Tensor) -> Tensor:
        joint_means = x.mean(1)  # (N, V, C)
        pooled = [self.whole_frame(x).mean(1), *(joint_means[:, part].mean(1) for part in (BODY, *HANDS))]
        return F.normalize(self.output(torch.cat(pooled, 1)).float())


class TemporalResidualBlock(nn.Module):
    """A residual temporal convolution of kernel size 3, on (N, T, C)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Sequential(nn.Linear(3 * width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(self.norm(x), (0, 0, 1, 1))
        return x + self.mix(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], -1))


class Bypass(nn.Module):
    """Maps the input (N, T, V, C) to (N, embedding) without a graph, so its errors differ from the DSTA blocks'."""

    def __init__(self, channels: int, hand_channels: int, config: NetworkConfig) -> None:
        """Every joint has `channels`. The `hand_channels` follow them, and are ignored for body joints."""
        super().__init__()
        self.channels = channels
        width, hand_width = config.bypass, math.ceil(3 * config.bypass / 4)
        self.hand = nn.Sequential(  # shared by both hands
            nn.Linear((V - BODY.stop) // 2 * (channels + hand_channels), hand_width),
            nn.LayerNorm(hand_width),
            nn.GELU(),
            nn.Linear(hand_width, hand_width),
            nn.GELU(),
        )
        self.from_hands = nn.Linear(2 * hand_width, width)
        self.from_joints = nn.Linear(V * channels, width)
        self.fine = TemporalResidualBlock(width, config.dropout)
        coarse_blocks = (TemporalResidualBlock(width, config.dropout) for _ in range(config.bypass_layers - 1))
        self.coarse = nn.Sequential(*coarse_blocks, nn.LayerNorm(width))
        self.detectors = nn.Sequential(nn.Linear(width, config.detectors), nn.GELU()) if config.detectors else None
        self.output = _build_embedding_layer(config.detectors or width, config)

    def forward(self, x: Tensor) -> Tensor:
        hands = self.hand(x[:, :, HAND_JOINTS].flatten(2).unflatten(2, (2, -1)))  # (N, T, 2, hand_width)
        frames = self.fine(self.from_joints(x[..., : self.channels].flatten(2)) + self.from_hands(hands.flatten(2)))
        frame_pairs = self.coarse(frames.unflatten(1, (-1, 2)).mean(2))  # (N, T / 2, width)
        # Two signs often differ in only one frame, which max pooling preserves and a mean attenuates.
        pooled = frame_pairs.mean(1) if self.detectors is None else self.detectors(frame_pairs).amax(1)
        return F.normalize(self.output(pooled).float())
