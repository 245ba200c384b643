"""Seeded properties of normalisation."""

import numpy as np
import pytest

from helpers.synthetic_signs import create_random_joints
from slrpipe import InputError
from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS
from slrpipe.preprocessing.normalization import normalize_joints
from slrpipe.preprocessing.skeleton import MIRRORED_JOINTS, PARENT_JOINTS, WHOLEBODY_INDICES

seeds = pytest.mark.parametrize("seed", range(5))


def normalize(joints, times):
    return normalize_joints(joints, times).joints


def create_low_sign(seed, hand_y, distance):
    """Return a clip whose only hand moves sideways by `distance` at the height `hand_y`, in shoulder widths."""
    generator = np.random.default_rng(seed)
    joints, times = create_random_joints(generator)
    joints[:, 7:17] = 0
    arm = np.r_[6, 17:27]
    joints[:, arm] = joints[0, arm] + [0, 100 * hand_y - joints[0, 17:, 1].mean(), 0]
    joints[:, arm, 0] += 100 * distance * np.linspace(0, 1, len(times))[:, None]
    joints[:, arm, :2] += generator.normal(0, 1, (len(times), 11, 2))
    return joints, times


def test_joint_and_keypoint_mirror_tables_agree():
    mirrored_keypoints, mirrored_joints = np.array(MIRRORED_KEYPOINTS), np.array(MIRRORED_JOINTS)
    np.testing.assert_array_equal(mirrored_keypoints[WHOLEBODY_INDICES], np.array(WHOLEBODY_INDICES)[mirrored_joints])
    np.testing.assert_array_equal(mirrored_keypoints[mirrored_keypoints], range(133))
    np.testing.assert_array_equal(mirrored_joints[PARENT_JOINTS], np.array(PARENT_JOINTS)[mirrored_joints])


@seeds
def test_normalization_is_invariant_to_camera_tempo_handedness_and_idle_frames(seed):
    generator = np.random.default_rng(seed)
    joints, times = create_random_joints(generator)
    scale, (x, y) = generator.uniform(0.1, 10), generator.uniform(-500, 500, 2)
    padded = np.pad(joints, ((40, 25), (0, 0), (0, 0)), mode="edge")
    padded[:10] = 0  # no person in view
    for actual in (
        normalize(joints * [scale, scale, 1] + [x, y, 0], times),
        normalize(joints, 7 + times * scale),
        normalize(joints[:, MIRRORED_JOINTS] * [-1, 1, 1], times),
        normalize(padded, np.arange(len(padded)) / 12.5),
    ):
        np.testing.assert_allclose(actual, normalize(joints, times), atol=1e-3)


def test_normalization_reports_time_span_and_mirroring():
    joints, times = create_random_joints(np.random.default_rng(0))
    padded = np.pad(joints[:, MIRRORED_JOINTS] * [-1, 1, 1], ((25, 25), (0, 0), (0, 0)), mode="edge")
    clip = normalize_joints(padded, np.arange(len(padded)) / 12.5)
    assert (clip.start, clip.end, clip.is_mirrored) == pytest.approx((2, 2 + times[-1], True))
    assert not normalize_joints(joints, times).is_mirrored


@seeds
def test_low_confidence_hand_equals_missing_hand(seed):
    generator = np.random.default_rng(seed)
    joints, times = create_random_joints(generator)
    with_guesses = np.where(joints[..., 2:] > 0, joints, generator.uniform(0, [200, 200, 0.2], joints.shape))
    np.testing.assert_allclose(normalize(with_guesses, times), normalize(joints, times), atol=1e-4)
    assert normalize(joints, times)[..., 3].max() == 0
    assert normalize(joints * [1, 1, 0.6], times)[:, 17:, 3].min() > 0.5


@seeds
@pytest.mark.parametrize("hand_y", [1.1, 1.15, 1.2, 1.35])
def test_sign_at_waist_is_accepted(seed, hand_y):
    clip = normalize(*create_low_sign(seed, hand_y, 0.5))
    assert clip[:, 17:, 2].all()
    assert not clip[:, 7:17, 2].any()
    assert np.ptp(clip[:, 17:, 0].mean(1)) > 0.35


@seeds
@pytest.mark.parametrize(("hand_y", "distance"), [(1.25, 0.05), (1.6, 0.5)])
def test_resting_or_hanging_hand_is_rejected(seed, hand_y, distance):
    with pytest.raises(InputError, match="not signing"):
        normalize(*create_low_sign(seed, hand_y, distance))


def test_sign_at_two_frames_a_second_is_accepted():
    joints, _ = create_low_sign(0, 0.2, 0.8)
    assert np.ptp(normalize(joints[::10], np.arange(3) / 2)[:, 17, 0]) > 0.4
