"""The tensor side of a preprocessing profile. `slrpipe.preprocessing.profiles` holds its NumPy side."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from slrpipe.models import features
from slrpipe.models.checkpoint import CheckpointMetadata
from slrpipe.models.config import NetworkConfig, Stream
from slrpipe.preprocessing import paper
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.profiles import ProfileName, SlrpipeProfile, get_profile


class ChannelCounts(NamedTuple):
    """The groups of a network's input channels, in order. Only the bypass reads the last two."""

    base: int
    dynamics: int = 0
    distances: int = 0


class FeatureProfile(Protocol):
    allows_parallel_batches: bool  # on a CPU, whether batches run on one thread each, or one at a time on all threads

    def count_channels(self, stream: Stream, config: NetworkConfig) -> ChannelCounts: ...

    def compute_inference_views(
        self, clips: Joints, stream: Stream, metadata: CheckpointMetadata, device: torch.device
    ) -> Tensor:
        """Return the network's inputs (views, N, T, V, C) for N preprocessed clips. The views' outputs are averaged."""


@dataclass(frozen=True)
class SlrpipeFeatureProfile:
    """The features of `slrpipe.models.features`, on 12 frames."""

    has_phalanges: bool

    allows_parallel_batches = True

    def count_channels(self, stream: Stream, config: NetworkConfig) -> ChannelCounts:
        return ChannelCounts(
            features.BASE_CHANNEL_COUNTS[stream] + (features.PHALANX_FEATURE_COUNT if self.has_phalanges else 0),
            features.DYNAMICS_CHANNEL_COUNT if config.dynamics else 0,
            features.DISTANCE_CHANNEL_COUNT if config.distances else 0,
        )

    def compute_inference_views(
        self, clips: Joints, stream: Stream, metadata: CheckpointMetadata, device: torch.device
    ) -> Tensor:
        views = features.sample_inference_views(torch.from_numpy(clips).to(device))
        inputs = features.compute_stream_features(views.flatten(0, 1), stream, metadata.network)
        return inputs.unflatten(0, views.shape[:2])


class PaperFeatureProfile:
    """The DSTA-SLR release's x, y and confidence, on the checkpoint's `window` of frames."""

    allows_parallel_batches = False  # its layers are large enough for torch's intra-op threads

    def count_channels(self, stream: Stream, config: NetworkConfig) -> ChannelCounts:
        return ChannelCounts(3)

    def compute_inference_views(
        self, clips: Joints, stream: Stream, metadata: CheckpointMetadata, device: torch.device
    ) -> Tensor:
        return torch.from_numpy(paper.compute_stream_input(clips, stream, window=metadata.window)).to(device)[None]


def get_feature_profile(name: ProfileName) -> FeatureProfile:
    profile = get_profile(name)
    return (
        SlrpipeFeatureProfile(profile.has_phalanges) if isinstance(profile, SlrpipeProfile) else PaperFeatureProfile()
    )
