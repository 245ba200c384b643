import numpy as np
import pytest
import torch

import slrpipe
from helpers.paths import STORED
from slrpipe.preprocessing.preprocessor import preprocess_clip
from slrpipe.preprocessing.profiles import get_profile
from slrpipe.preprocessing.skeleton import HANDS
from slrpipe.training.augmentation import augment_clips
from slrpipe.training.hand_depth import rotate_hands

CLIP = torch.tensor(preprocess_clip(slrpipe.read_pose(STORED / "pose-1.npz"), get_profile("robust")).joints)[None]
HAND = CLIP[:, :, HANDS[1]]
VECTORS = torch.cat([HAND[..., :2] - HAND[:, :, :1, :2], HAND[..., 4:]], 2)


def create_tilt(seed):
    return torch.tensor(np.random.default_rng(seed).normal(0, 0.5, (1, 1, 1, 2)), dtype=torch.float32)


def test_zero_rotation_is_identity():
    torch.testing.assert_close(rotate_hands(VECTORS, torch.zeros(1, 1, 1, 2), is_left=False), VECTORS)


@pytest.mark.parametrize("seed", range(4))
def test_rotation_keeps_its_axis_and_commutes_with_mirroring(seed):
    tilt, mirror = create_tilt(seed), torch.tensor([-1, 1])
    rotated = rotate_hands(VECTORS, tilt, is_left=False)
    axis = tilt.flip(3) * mirror
    torch.testing.assert_close((rotated * axis).sum(3), (VECTORS * axis).sum(3))
    torch.testing.assert_close(rotate_hands(VECTORS * mirror, tilt * mirror, is_left=True), rotated * mirror)
    # Without depth, opposite rotations would give one projection.
    assert (rotated - rotate_hands(VECTORS, -tilt, is_left=False)).abs().max() > 0.02


def test_absent_phalanges_equal_zero_phalanges_and_stay_zero():
    joints = VECTORS[:, :, :10]
    rotated = rotate_hands(torch.cat([joints, 0 * joints], 2), create_tilt(0), is_left=False)
    torch.testing.assert_close(rotated[:, :, :10], rotate_hands(joints, create_tilt(0), is_left=False))
    assert not rotated[:, :, 10:].any()


def test_hand_rotation_increases_variance_of_hand_shapes():
    def compute_variance(hand_rotation):
        torch.manual_seed(0)
        hands = augment_clips(CLIP[:, 16:17].repeat(200, 32, 1, 1), 0, hand_rotation)[:, :, HANDS[1], :2]
        return (hands - hands[:, :, :1]).var(0).mean()

    assert compute_variance(0.7) > 1.2 * compute_variance(0)
