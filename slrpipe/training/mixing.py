"""Mix pairs of clips, and label each mixture with both glosses.

With few clips for each gloss, a network overfits to any one detail. To predict both glosses of a mixture, it must
use the hand shapes, the trajectory and every frame.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from slrpipe.preprocessing.normalization import PHALANX_CHANNELS
from slrpipe.preprocessing.skeleton import HANDS

HAND_SWAP_PROBABILITY = 0.3
SPLICE_PROBABILITY = 0.35
MIN_SPLICED_FRAMES = 2
MAX_SPLICED_FRAMES = 5
BLEND_EXPONENT = 3.3  # keeps most blend weights small, about as mixup (Zhang et al., 2018) does at an alpha of 0.25


def mix_clips(
    clips: Tensor, targets: Tensor, compute_features: Callable[[Tensor], Tensor], probability: float
) -> tuple[Tensor, Tensor]:
    """Mix each of the shuffled `clips` (N, T, V, C) with its predecessor, with `probability`.

    Return the mixtures' features and soft targets (N, glosses). Random values come from torch's global generator.
    """
    count, frame_count = clips.shape[:2]
    with clips.device:
        is_mixed = torch.rand(count) < probability
        is_swapped = is_mixed & (torch.rand(count) < HAND_SWAP_PROBABILITY)
        is_spliced = is_mixed & (torch.rand(count) < SPLICE_PROBABILITY)
        splice_length = is_spliced * torch.randint(MIN_SPLICED_FRAMES, MAX_SPLICED_FRAMES + 1, (count,))
        splice_start = (torch.rand(count) * (frame_count + 1 - splice_length)).long()
        splice_offsets = torch.arange(frame_count) - splice_start[:, None]
        blend_weight = is_mixed * torch.rand(count) ** BLEND_EXPONENT / 2
    is_in_splice = (splice_offsets >= 0) & (splice_offsets < splice_length[:, None])
    predecessor_weights = torch.where(is_in_splice, 1, blend_weight[:, None])  # (N, T)
    # Splicing the features, not the joints, adds no discontinuity to the motion channels.
    features = compute_features(_swap_hand_shapes(clips, is_swapped))
    targets = targets.lerp(targets.roll(1, 0), is_swapped[:, None] / 2)
    return (
        features.lerp(features.roll(1, 0), predecessor_weights[..., None, None]),
        targets.lerp(targets.roll(1, 0), predecessor_weights.mean(1, keepdim=True)),
    )


def _swap_hand_shapes(clips: Tensor, is_swapped: Tensor) -> Tensor:
    """Where `is_swapped` and both hands are raised, keep a hand's trajectory and take its predecessor's shape."""
    clips, predecessors = clips.clone(), clips.roll(1, 0)
    for hand in HANDS:
        target, source = clips[:, :, hand], predecessors[:, :, hand]
        translated = source[..., :2] - source[:, :, :1, :2] + target[:, :, :1, :2]
        weight = is_swapped[:, None, None, None] * target[..., 2:3] * source[..., 2:3]
        target[..., :2] = target[..., :2].lerp(translated, weight)
        target[..., PHALANX_CHANNELS] = target[..., PHALANX_CHANNELS].lerp(source[..., PHALANX_CHANNELS], weight)
    return clips
