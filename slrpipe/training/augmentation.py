"""Simulate another signer, camera and pose estimator.

Lengths are in shoulder widths and angles in radians. Random values come from torch's global generator, so
reordering the draws changes the weights that a seed trains.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from slrpipe.models.features import NETWORK_FRAME_COUNT, resample_clips
from slrpipe.preprocessing.normalization import MIRROR_SIGNS, PHALANX_CHANNELS, RESTING_ELBOWS, RESTING_WRISTS
from slrpipe.preprocessing.skeleton import BODY, ELBOWS, HANDS, MIRRORED_JOINTS, WRISTS, V
from slrpipe.training.hand_depth import rotate_hands

MIRROR_PROBABILITY = 0.1  # normalisation sometimes misidentifies the dominant hand
UNCERTAINTY_PROBABILITY = 0.15
TRACKING_DROPOUT_PROBABILITY = 0.15
YAW_PROBABILITY = 0.3
MAX_YAW_RADIANS = 0.9
MAX_CROP_FRACTION = 0.2  # of the clip, at each end
MAX_DROPOUT_FRACTION = 0.7  # of the clip
PHALANX_DROPOUT_PROBABILITY = 0.15  # a keypoint set of 27 joints has no phalanges
# A nearby camera, such as a webcam, magnifies what is in front of the shoulders.
MAGNIFICATION_RANGE = (-0.1, 0.45)  # for each shoulder width of depth
CAMERA_AXIS = (0.0, -0.3)
# Unpaused signing omits the rise and the fall of the hands, and is fast enough for a sign to have few frames.
TIGHT_CROP_PROBABILITY = 0.2
TIGHT_CROP_FRACTION = 0.3  # the maximum, at each end
FAST_PROBABILITY = 0.1
FAST_FRAME_COUNT = 6
# An estimator may lose a hand, above all the non-dominant one, which the other occludes. Each pair has that one first.
LOST_HAND_PROBABILITIES = (0.2, 0.06)
MAX_LOST_HAND_FRACTIONS = (0.8, 0.3)  # of the clip
UNDETECTED_HAND_PROBABILITIES = (0.07, 0.0)  # for the whole clip
LOST_ARM_PROBABILITY = 0.6  # if the hand is lost
JITTER_STD = 0.008
JOINT_DEPTHS = [0.35, 0, 0, 0.25, 0.25, *[0.7] * 22]  # each joint's assumed distance in front of the shoulders


def augment_clips(clips: Tensor, strength: float = 1.0, hand_rotation: float = 0.0) -> Tensor:
    """Map normalised clips (N, 32, V, C) to distorted ones (N, NETWORK_FRAME_COUNT, V, C).

    `hand_rotation` is the standard deviation of each hand's rotation about the x and y axes.
    """
    count = len(clips)
    with clips.device:  # the default device of every random tensor below
        clips = _simulate_lost_hands(clips)
        mirrored = clips[:, :, MIRRORED_JOINTS] * torch.tensor(MIRROR_SIGNS[: clips.shape[-1]])
        clips = torch.where(torch.rand(count, 1, 1, 1) < MIRROR_PROBABILITY, mirrored, clips)
        clips = _simulate_fast_signing(resample_clips(clips, _sample_time_warp(count)))
        joints, raised = clips[..., :2], clips[..., 2:3]
        is_uncertain = torch.rand(count, 1, 1, 1) < UNCERTAINTY_PROBABILITY
        depths = _sample_depths(raised)
        _apply_yaw_rotation(joints, depths, std=0.27 * strength)
        _apply_perspective(clips, depths)
        for side in range(len(HANDS)):
            _distort_hand(clips, side, is_uncertain, strength, hand_rotation)
        # Estimators differ systematically in where they put the body's joints.
        joints[:, :, BODY] += _sample_noise(count, BODY.stop, offset_std=0.03, max_jitter_std=0.02)
        joints[:, :, ELBOWS] += _sample_noise(count, 2, offset_std=0.05, max_jitter_std=0.0)
        clips[..., PHALANX_CHANNELS] *= torch.rand(count, 1, 1, 1) >= PHALANX_DROPOUT_PROBABILITY
        transform = _sample_linear_transform(count, std=0.08 * strength)
        joints, *phalanges = (_transform_vectors(vectors, transform) for vectors in (joints, *_get_phalanges(clips)))
        return torch.cat([joints, clips[..., 2:4], *phalanges], -1)


def _get_phalanges(clips: Tensor) -> list[Tensor]:
    """Return a view (..., 2) of the phalanges as the only item, or no item if the profile has none."""
    return [clips[..., PHALANX_CHANNELS]] if clips.shape[-1] > PHALANX_CHANNELS.start else []


def _simulate_lost_hands(clips: Tensor) -> Tensor:
    """Return a copy in which some hands, and usually their arms, count as lowered over a random interval."""
    count, clips, times = len(clips), clips.clone(), torch.linspace(0, 1, clips.shape[1])
    for side, hand in enumerate(HANDS):
        duration = MAX_LOST_HAND_FRACTIONS[side] * torch.rand(count, 1)
        start = torch.rand(count, 1) * (1 + duration) - duration
        is_lost = (
            (times >= start) & (times <= start + duration) & (torch.rand(count, 1) < LOST_HAND_PROBABILITIES[side])
        )
        is_lost |= torch.rand(count, 1) < UNDETECTED_HAND_PROBABILITIES[side]
        is_arm_lost = is_lost & (torch.rand(count, 1) < LOST_ARM_PROBABILITY)
        elbow, wrist = (clips[:, :, joints.start + side, :2] for joints in (ELBOWS, WRISTS))
        for joint, resting_positions in ((elbow, RESTING_ELBOWS), (wrist, RESTING_WRISTS)):
            joint.copy_(torch.where(is_arm_lost[..., None], torch.tensor(resting_positions[side]), joint))
        lowered_hand = F.pad(wrist, (0, clips.shape[-1] - 2))[:, :, None]
        clips[:, :, hand] = torch.where(is_lost[..., None, None], lowered_hand, clips[:, :, hand])
    return clips


def _distort_hand(clips: Tensor, side: int, is_uncertain: Tensor, strength: float, rotation_std: float) -> None:
    """Distort the shape and the trajectory of hand `side`, in place."""
    count, hand = len(clips), clips[:, :, HANDS[side]]
    root, raised, phalanges = hand[:, :, :1, :2], hand[:, :, :1, 2:3], _get_phalanges(hand)
    vectors = torch.cat([hand[..., :2] - root, *phalanges], 2)
    if rotation_std:
        vectors = rotate_hands(vectors, rotation_std * torch.randn(count, 1, 1, 2), is_left=side == 0)
    vectors = _simulate_tracking_dropout(vectors, raised)
    vectors = _transform_vectors(vectors, _sample_linear_transform(count, std=0.12 * strength))
    vectors = _apply_drifting_rotation(vectors, std=0.15 * strength)
    uncertainty = is_uncertain * (0.2 + 0.8 * torch.rand(count, 1, 1, 1)) * raised
    hand[..., 3:4] = uncertainty.maximum(hand[..., 3:4])
    collapse_weight = (2.5 * uncertainty * torch.rand(count, 1, 1, 1)).clamp(max=1)
    noise = _sample_noise(count, vectors.shape[2], offset_std=JITTER_STD, max_jitter_std=JITTER_STD) * (
        raised + uncertainty
    )
    shape, *distorted_phalanges = vectors.split(hand.shape[2], 2)
    shape = shape.lerp(_collapse_fingers(shape), collapse_weight) + noise[:, :, : hand.shape[2]]
    for target, distorted in zip(phalanges, distorted_phalanges, strict=True):
        has_phalanges = target.flatten(1).any(1)[:, None, None, None]
        collapsed = distorted.lerp(distorted[:, :, 2:].mean(2, keepdim=True), collapse_weight)
        target.copy_(collapsed + has_phalanges * noise[:, :, hand.shape[2] :] / 2)
    # Translate the trajectory, and scale it about its mean.
    shift = 0.04 * strength * torch.randn(count, 1, 1, 2)
    shift = shift + 0.15 * strength * torch.randn(count, 1, 1, 2) * (root - root.mean(1, keepdim=True))
    hand[..., :2] = root + shift + shape
    clips[:, :, WRISTS.start + side, :2] += shift[:, :, 0]


def _sample_time_warp(count: int) -> Tensor:
    """Return increasing times (N, T) within [0, 1], with a smoothly varying speed and randomly cropped ends."""
    speeds = F.interpolate((0.35 * torch.randn(count, 1, 4)).exp(), NETWORK_FRAME_COUNT, mode="linear")[:, 0]
    times = speeds.cumsum(1)
    times = (times - times[:, :1]) / (times[:, -1:] - times[:, :1])
    fractions, is_tight = torch.rand(2, count, 1), torch.rand(count, 1) < TIGHT_CROP_PROBABILITY
    start_crop, end_crop = torch.where(
        is_tight, TIGHT_CROP_FRACTION * fractions.sqrt(), MAX_CROP_FRACTION * fractions**2
    )
    return start_crop + (1 - start_crop - end_crop) * times


def _simulate_fast_signing(clips: Tensor) -> Tensor:
    """Interpolate some of the clips from `FAST_FRAME_COUNT` of their frames."""
    coarse_times, times = (
        torch.linspace(0, 1, frame_count).expand(len(clips), -1) for frame_count in (FAST_FRAME_COUNT, clips.shape[1])
    )
    interpolated = resample_clips(resample_clips(clips, coarse_times), times)
    return torch.where(torch.rand(len(clips), 1, 1, 1) < FAST_PROBABILITY, interpolated, clips)


def _sample_depths(raised: Tensor) -> Tensor:
    """Return each joint's distance (N, T, V) in front of the shoulders. An arm is raised if its hand is."""
    roots = [hand.start for hand in HANDS]
    has_depth = raised[:, :, [0, 0, 0, *roots, *roots, *range(BODY.stop, V)], 0]
    return torch.tensor(JOINT_DEPTHS) * (0.5 + torch.rand(len(raised), 1, 1)) * has_depth


def _apply_yaw_rotation(joints: Tensor, depths: Tensor, std: float) -> None:
    """Rotate the camera, in place: x shifts with depth, and y grows, since the unit (shoulder width) foreshortens."""
    count = len(joints)
    angle = std * torch.randn(count, 1, 1) * (torch.rand(count, 1, 1) < YAW_PROBABILITY)
    angle = angle.clamp(-MAX_YAW_RADIANS, MAX_YAW_RADIANS)
    joints[..., 0] += depths * angle.tan()
    joints[..., 1] /= angle.cos()


def _apply_perspective(clips: Tensor, depths: Tensor) -> None:
    """Move the camera along its axis, in place: each joint is magnified about that axis, in proportion to its depth."""
    magnification = torch.empty(len(clips), 1, 1, 1).uniform_(*MAGNIFICATION_RANGE) * depths[..., None]
    axis = torch.tensor(CAMERA_AXIS) + 0.2 * torch.randn(len(clips), 1, 1, 2)
    clips[..., :2] += magnification * (clips[..., :2] - axis)
    clips[..., PHALANX_CHANNELS] *= 1 + magnification


def _simulate_tracking_dropout(shape: Tensor, raised: Tensor) -> Tensor:
    """Interpolate a hand's shape over a random interval, as normalisation does where the estimator lost the hand."""
    count = len(shape)
    duration = MAX_DROPOUT_FRACTION * torch.rand(count, 1) * (torch.rand(count, 1) < TRACKING_DROPOUT_PROBABILITY)
    start = torch.rand(count, 1) * (1 - duration)
    before, after = resample_clips(shape, torch.cat([start, start + duration], 1)).chunk(2, 1)
    weight = ((torch.linspace(0, 1, NETWORK_FRAME_COUNT) - start) / (duration + 1e-6))[..., None, None]
    return shape.lerp(before.lerp(after, weight.clamp(0, 1)), raised * ((weight > 0) & (weight < 1)))


def _sample_linear_transform(count: int, std: float) -> Tensor:
    return torch.eye(2) + std * torch.randn(count, 1, 2, 2)


def _transform_vectors(vectors: Tensor, transform: Tensor) -> Tensor:
    """Return `vectors @ transform`. A GPU is slow at many products of 2x2 matrices."""
    return vectors[..., :1] * transform[:, :, :1] + vectors[..., 1:] * transform[:, :, 1:]


def _sample_noise(count: int, joint_count: int, offset_std: float, max_jitter_std: float) -> Tensor:
    """Return (N, T, joint_count, 2): an offset that is constant over the clip, plus independent per-frame jitter."""
    jitter = max_jitter_std * torch.rand(count, 1, 1, 1) * torch.randn(count, NETWORK_FRAME_COUNT, joint_count, 2)
    return offset_std * torch.randn(count, 1, joint_count, 2) + jitter


def _apply_drifting_rotation(shape: Tensor, std: float) -> Tensor:
    """Rotate a hand about its root, by an angle that is piecewise linear in time."""
    angle = (
        std * F.interpolate(torch.randn(len(shape), 1, 3), NETWORK_FRAME_COUNT, mode="linear", align_corners=True).mT
    )
    return torch.view_as_real(torch.view_as_complex(shape.contiguous()) * torch.polar(torch.ones_like(angle), angle))


def _collapse_fingers(shape: Tensor) -> Tensor:
    """Return the hand with identical fingers, as HRNet estimates a blurred or occluded hand."""
    knuckles, collapsed = shape[:, :, 2::2], shape.clone()
    mean_finger = (shape[:, :, 3::2] - knuckles).mean(2, keepdim=True)
    extended_finger = 0.7 * knuckles.mean(2, keepdim=True)
    collapsed[:, :, 3::2] = knuckles + mean_finger.lerp(extended_finger, 0.6 * torch.rand(len(shape), 1, 1, 1))
    collapsed[:, :, 1] = 1.7 * knuckles[:, :, 0] - 0.5 * knuckles[:, :, 3]  # the thumb tip, beside the index finger
    return collapsed
