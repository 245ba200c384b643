"""The `fingers` profile, which adds the phalanges to the `slrpipe` profile's clip."""

from dataclasses import replace

import numpy as np

import slrpipe
from helpers.paths import STORED
from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS
from slrpipe.preprocessing.preprocessor import preprocess_clip, preprocess_stored_clip
from slrpipe.preprocessing.profiles import StoredJoints, get_profile
from slrpipe.preprocessing.skeleton import BODY, HANDS, WHOLEBODY_INDICES

POSE, FINGERS = slrpipe.read_pose(STORED / "pose-1.npz"), get_profile("fingers")


def test_phalanges_follow_the_unchanged_channels():
    clip = preprocess_clip(POSE, FINGERS).joints
    assert clip.shape == FINGERS.clip_shape
    np.testing.assert_array_equal(clip[..., :4], preprocess_clip(POSE, get_profile("slrpipe")).joints)
    assert not clip[:, BODY, 4:].any()
    assert 0.02 < np.median(np.linalg.norm(clip[:, HANDS[1], 4:], axis=-1)) < 0.25


def test_phalanges_are_invariant_to_scale_and_mirroring():
    keypoints = POSE.keypoints[:, MIRRORED_KEYPOINTS] * np.float32([-2, 2, 1]) + np.float32([2000, 0, 0])
    mirrored = preprocess_clip(replace(POSE, keypoints=keypoints), FINGERS).joints
    np.testing.assert_allclose(mirrored, preprocess_clip(POSE, FINGERS).joints, atol=1e-4)


def test_stored_clip_of_27_joints_differs_only_by_zero_phalanges():
    full, reduced = (
        preprocess_stored_clip(StoredJoints(joints, is_authors_format=False), FINGERS)
        for joints in (POSE.keypoints, POSE.keypoints[:, WHOLEBODY_INDICES])
    )
    assert full[..., 4:].any()
    assert not reduced[..., 4:].any()
    np.testing.assert_allclose(reduced[..., :4], full[..., :4], atol=0.05)
