"""An epoch's augmented batches, under either preprocessing profile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from slrpipe.models.config import Stream
from slrpipe.models.features import compute_stream_features
from slrpipe.preprocessing import paper
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.profiles import ProfileName
from slrpipe.training.augmentation import augment_clips
from slrpipe.training.mixing import mix_clips
from slrpipe.training.recipe import Recipe

MIN_BATCHES_PER_EPOCH = 8  # a small data set gets smaller batches, or it would get too few steps
MIN_REDUCED_BATCH_SIZE = 16
GPU_AUGMENTATION_CHUNK_SIZE = 4096


class AugmentationProfile(Protocol):
    supports_cuda: bool

    def augment(
        self, clips: Tensor, targets: Tensor, stream: Stream, recipe: Recipe, generator: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return the network's inputs (N, T, V, C) and targets (N, glosses), on the device of `targets`."""


class SlrpipeAugmentationProfile:
    """Geometric and temporal distortion, then mixing."""

    supports_cuda = True

    def augment(
        self, clips: Tensor, targets: Tensor, stream: Stream, recipe: Recipe, generator: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        augmented = augment_clips(clips, recipe.augmentation, recipe.hand_rotation)
        compute_features = partial(compute_stream_features, stream=stream, config=recipe.network)
        return mix_clips(augmented, targets, compute_features, recipe.mixing)


class PaperAugmentationProfile:
    """The DSTA-SLR release's frame sampling, flips and shifts."""

    supports_cuda = False

    def augment(
        self, clips: Tensor, targets: Tensor, stream: Stream, recipe: Recipe, generator: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(paper.compute_stream_input(clips.numpy(), stream, generator, recipe.window)), targets


def get_augmentation_profile(name: ProfileName) -> AugmentationProfile:
    return PaperAugmentationProfile() if name == "paper" else SlrpipeAugmentationProfile()


@dataclass(frozen=True)
class BatchLoader:
    """Shuffles and augments one stream's training clips. It drops an epoch's last, incomplete batch."""

    clips: Joints
    labels: np.ndarray
    class_count: int
    stream: Stream
    recipe: Recipe
    device: torch.device

    @property
    def batch_size(self) -> int:
        clip_count = len(self.labels)
        return min(self.recipe.batch_size, max(clip_count // MIN_BATCHES_PER_EPOCH, MIN_REDUCED_BATCH_SIZE), clip_count)

    def __len__(self) -> int:
        return len(self.labels) // self.batch_size

    def iterate_epoch(self, generator: np.random.Generator, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield inputs (N, T, V, C) and soft targets (N, glosses), drawing on `generator` and torch's global one."""
        profile, batch_size = get_augmentation_profile(self.recipe.profile), self.batch_size
        is_mixed = epoch <= math.ceil(self.recipe.mixing_end * self.recipe.epochs)
        recipe = self.recipe if is_mixed else self.recipe.model_copy(update={"mixing": 0.0})
        order = generator.permutation(len(self.labels))[: len(self) * batch_size]
        # A GPU augments many batches at once, to launch fewer kernels. On a CPU, one batch stays in the cache.
        if profile.supports_cuda and self.device.type == "cuda":
            device, chunk_size = self.device, batch_size * math.ceil(GPU_AUGMENTATION_CHUNK_SIZE / batch_size)
        else:
            device, chunk_size = torch.device("cpu"), batch_size
        for start in range(0, len(order), chunk_size):
            indices = order[start : start + chunk_size]
            targets = F.one_hot(torch.tensor(self.labels[indices], device=device), self.class_count).float()
            clips = torch.from_numpy(self.clips[indices]).to(device)
            inputs, targets = profile.augment(clips, targets, self.stream, recipe, generator)
            yield from zip(
                inputs.to(self.device).split(batch_size), targets.to(self.device).split(batch_size), strict=True
            )
