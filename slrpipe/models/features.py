"""Compute the four streams' input features from normalised clips (N, T, V, C).

A clip's channels are x and y in shoulder widths, whether the hand is raised, its uncertainty and, if the profile has
them, a phalanx. A hand's shape spans a tenth of its trajectory, so every stream also has it at its own scale. A
motion stream has the static features as well as their differences.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from slrpipe.models.config import NetworkConfig, Stream
from slrpipe.preprocessing.normalization import PHALANX_CHANNELS
from slrpipe.preprocessing.skeleton import BODY, HAND_JOINTS, MIRRORED_JOINTS, PARENT_JOINTS

NETWORK_FRAME_COUNT = 12
# Twelve frames can miss a fast movement, so inference averages an early and a late span, as fractions of the clip.
INFERENCE_SPANS = ((0.02, 0.88), (0.12, 0.98))
BASE_CHANNEL_COUNTS: dict[Stream, int] = {"joint": 12, "bone": 12, "joint_motion": 18, "bone_motion": 18}
PHALANX_FEATURE_COUNT = 5
DYNAMICS_CHANNEL_COUNT = 12
DISTANCE_CHANNEL_COUNT = 11
# Indices into a hand's ten joints.
ROOT_AND_TIP_INDICES = [0, 1, 3, 5, 7, 9]
CONTACT_INDICES = [0, 3, 4, 7]  # those that the other hand usually touches


def resample_clips(clips: Tensor, times: Tensor) -> Tensor:
    """Interpolate the clips at `times` (N, T'), which run from 0 at the first frame to 1 at the last."""
    positions = times * (clips.shape[1] - 1.001)
    clip_indices, frame_indices = torch.arange(clips.shape[0], device=clips.device)[:, None], positions.long()
    before, after = clips[clip_indices, frame_indices], clips[clip_indices, frame_indices + 1]
    return torch.lerp(before, after, positions.frac()[..., None, None])


def sample_network_frames(clips: Tensor, span: tuple[float, float]) -> Tensor:
    """Return `NETWORK_FRAME_COUNT` evenly spaced frames of `span`."""
    return resample_clips(
        clips, torch.linspace(*span, NETWORK_FRAME_COUNT, device=clips.device).expand(clips.shape[0], -1)
    )


def sample_inference_views(clips: Tensor) -> Tensor:
    """Return (views, N, T, V, C): the network's frames of each of `INFERENCE_SPANS`."""
    return torch.stack([sample_network_frames(clips, span) for span in INFERENCE_SPANS])


def compute_stream_features(clips: Tensor, stream: Stream, config: NetworkConfig) -> Tensor:
    """Return (N, T, V, C): the stream's base channels, then the dynamics and the distances if `config` has them."""
    joints, raised = clips[..., :2], clips[..., 2:3]
    shapes, aligned_shapes, *phalanges = (values * raised for values in _compute_hand_shapes(clips))
    if stream.startswith("joint"):
        from_nose, from_other_side = joints - joints[:, :, :1], joints - joints[:, :, MIRRORED_JOINTS]
        primary = [joints, shapes]
        context = [aligned_shapes, _compute_direction(from_nose, 0.3), _compute_direction(from_other_side, 0.3)]
    else:
        bones = _compute_bones(joints)
        primary = [bones, _compute_direction(bones, 0.02) * raised]
        context = [joints, shapes, _compute_bones(aligned_shapes)]
    if stream.endswith("motion"):
        context += [*map(_compute_velocity, primary), _compute_direction(_compute_velocity(joints), 0.05)]
    channels = [*primary, *context, clips[..., 2:4], *phalanges]
    if config.dynamics:
        channels += _compute_dynamics(joints, shapes, aligned_shapes)
    if config.distances:
        channels.append(_compute_distances(clips))
    return torch.cat(channels, -1)


def _compute_dynamics(joints: Tensor, shapes: Tensor, aligned_shapes: Tensor) -> list[Tensor]:
    """Return velocity, acceleration and finger bones, mostly as directions, which are invariant to speed and scale."""
    velocity, finger_bones = _compute_velocity(joints), _compute_bones(aligned_shapes)
    acceleration = velocity.diff(dim=1, prepend=torch.zeros_like(velocity[:, :1]))
    return [
        _compute_direction(velocity, 0.015),
        (_compute_length(velocity) + 0.01).log(),
        _compute_direction(acceleration, 0.05),
        _compute_direction(_compute_velocity(shapes), 0.15),
        _compute_direction(_compute_velocity(aligned_shapes), 0.2),
        _compute_direction(finger_bones, 0.3),
        _compute_length(finger_bones),
    ]


def _compute_distances(clips: Tensor) -> Tensor:
    """Return each hand joint's distances to its fingertips, the other hand and the nose. Body joints get zeros.

    Contact is hard to learn from coordinates, and the logarithm increases the resolution at short range.
    """
    hands = clips[:, :, HAND_JOINTS].unflatten(2, (2, -1))  # (N, T, 2, 10, 4)
    raised = hands[..., 2:3]

    def compute_distances_to(points: Tensor) -> Tensor:
        dx, dy = (hands[..., axis, None] - points[..., None, :, axis] for axis in (0, 1))
        return (dx.square() + dy.square()).sqrt()

    within_hand = compute_distances_to(hands[..., ROOT_AND_TIP_INDICES, :])
    channels = [
        within_hand / (within_hand.mean((3, 4), keepdim=True) + 0.02),
        (compute_distances_to(hands[..., CONTACT_INDICES, :].flip(2)) + 0.05).log() * raised * raised.flip(2),
        (compute_distances_to(clips[:, :, None, :1]) + 0.05).log(),
    ]
    return F.pad(torch.cat(channels, -1).flatten(2, 3), (0, 0, BODY.stop, 0))


def _compute_hand_shapes(clips: Tensor) -> list[Tensor]:
    """Return each hand's joints, centred and divided by its size: in image axes, and in axes aligned with its palm.

    If `clips` has phalanges, a third tensor holds their directions in both kinds of axes, and their lengths.
    """
    body = clips[:, :, BODY, :2] - clips[:, :, :1, :2]
    hands = clips[:, :, HAND_JOINTS].unflatten(2, (2, -1))  # (N, T, 2, 10, C)
    centered = hands[..., :2] - hands[..., :2].mean(3, keepdim=True)
    sizes = centered.square().mean((3, 4), keepdim=True).sqrt() + 0.02
    shapes = centered / sizes
    cos, sin = _compute_direction(shapes[..., 2::2, :].mean(3, keepdim=True) - shapes[..., :1, :], 0.2).unbind(-1)

    def align_with_palm(vectors: Tensor) -> Tensor:
        x, y = vectors.unbind(-1)
        return torch.stack([x * cos + y * sin, x * sin - y * cos], -1)

    hand_features = [align_with_palm(shapes)]
    if clips.shape[-1] > PHALANX_CHANNELS.start:
        phalanges = hands[..., PHALANX_CHANNELS] / sizes
        directions = _compute_direction(phalanges, 0.15)
        hand_features.append(torch.cat([directions, align_with_palm(directions), _compute_length(phalanges)], -1))
    padded_features = (F.pad(values.flatten(2, 3), (0, 0, BODY.stop, 0)) for values in hand_features)
    return [torch.cat([body, shapes.flatten(2, 3)], 2), *padded_features]


def _compute_bones(joints: Tensor) -> Tensor:
    return joints - joints[:, :, PARENT_JOINTS]


def _compute_direction(vectors: Tensor, epsilon: float) -> Tensor:
    """Return unit vectors that shrink to zero below a length of about `epsilon`, where the direction is noise."""
    return vectors / (_compute_length(vectors) + epsilon)


def _compute_length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True).sqrt()  # ONNX has no hypot


def _compute_velocity(values: Tensor) -> Tensor:
    """Return the forward difference in time, which is zero in the last frame."""
    return values.diff(dim=1, append=values[:, -1:])
