"""Rotate hands out of the image plane. Keypoints have no depth, so a small network estimates it from the hand's shape.

`checkpoints/train_hand_depth.py` trains that network. Only augmentation uses it.
"""

from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from slrpipe.preprocessing.skeleton import HANDS

WEIGHTS_PATH = Path(__file__).with_suffix(".safetensors")
JOINT_COUNT = HANDS[0].stop - HANDS[0].start
VECTOR_COUNT = 2 * JOINT_COUNT  # each joint's offset from the root, then each joint's phalanx
HIDDEN_WIDTH = 128
MIN_HAND_SIZE = 0.02  # in shoulder widths


def build_depth_network() -> nn.Module:
    """Return a network from a right hand's vectors (..., VECTOR_COUNT, 2), in hand sizes, to their depths."""
    return nn.Sequential(
        nn.Flatten(-2),
        nn.Linear(2 * VECTOR_COUNT, HIDDEN_WIDTH),
        nn.GELU(),
        nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH),
        nn.GELU(),
        nn.Linear(HIDDEN_WIDTH, VECTOR_COUNT),
    )


def compute_hand_sizes(vectors: Tensor) -> Tensor:
    """Return (..., 1, 1): the root mean square of the joints' offsets in the image plane."""
    return vectors[..., :JOINT_COUNT, :2].square().mean((-2, -1), keepdim=True).sqrt() + MIN_HAND_SIZE


def rotate_hands(vectors: Tensor, tilts: Tensor, *, is_left: bool) -> Tensor:
    """Rotate each clip's hand about an axis in the image plane.

    Args:
        vectors: The offsets of a hand's joints from its root, optionally followed by its phalanges: (N, T, K, 2).
        tilts: (N, 1, 1, 2). The depth axis turns towards this direction, by its length in radians.
        is_left: Whether the hand is a left one.
    """
    sizes = compute_hand_sizes(vectors)
    inputs = F.pad(vectors / sizes, (0, 0, 0, VECTOR_COUNT - vectors.shape[2]))
    inputs[..., 0] *= -1 if is_left else 1
    depths = _load_depth_network(vectors.device)(inputs)[..., : vectors.shape[2], None] * sizes
    depths *= (vectors != 0).any(3, keepdim=True)  # the root, a lowered hand and absent phalanges stay at zero
    angles, directions = tilts.norm(dim=3, keepdim=True), F.normalize(tilts, dim=3)
    projections = (vectors * directions).sum(3, keepdim=True)
    return vectors + directions * ((angles.cos() - 1) * projections + angles.sin() * depths)


@cache
def _load_depth_network(device: torch.device) -> nn.Module:
    with torch.device("meta"):  # initialisation would advance the global generator
        network = build_depth_network()
    network.load_state_dict(load_file(WEIGHTS_PATH), assign=True)
    return network.requires_grad_(False).to(device, torch.float32)
