"""The DSTA-SLR release's preprocessing, against values derived by hand."""

import numpy as np
import pytest

from helpers.synthetic_signs import create_random_joints
from slrpipe.preprocessing import paper


def create_linear_clip():
    """Return a clip in which joint j is at (j * j + 2 * t, j) in frame t."""
    frames, joints = np.meshgrid(np.arange(150), np.arange(27), indexing="ij")
    return np.stack([joints**2 + 2 * frames, joints, np.ones_like(joints)], -1, dtype=np.float32)[None]


@pytest.mark.parametrize("seed", range(5))
def test_remove_looping_inverts_looping(seed):
    generator = np.random.default_rng(seed)
    joints, _ = create_random_joints(generator, generator.integers(3, 150))
    np.testing.assert_array_equal(paper.remove_looping(paper.loop_to_stored_length(joints)), joints)


def test_joint_stream_drops_every_fifth_frame_and_centres_on_mean_nose():
    [actual] = paper.compute_stream_input(create_linear_clip(), "joint")
    frames = np.array([frame for frame in range(150) if frame % 5 != 4])
    np.testing.assert_allclose(actual[:, 3, 0], 9 + 2 * frames - 2 * frames.mean())
    np.testing.assert_array_equal(actual[:, 3, 1:], [[3, 1]] * 120)


def test_bone_stream_subtracts_in_place_as_the_release_does():
    [actual] = paper.compute_stream_input(create_linear_clip(), "bone")
    # Shoulder 1 - nose 0 = 1; elbow 3 - that bone = 2; wrist 5 - 2 = 3; the hand's root comes last: 7 - 3 = 4.
    # The thumb tip precedes its root, so it is a true bone: 8 - 7.
    assert actual[0, [1, 3, 5, 7, 8], 1].tolist() == [1, 2, 3, 4, 1]


def test_motion_stream_is_centred_frame_difference():
    clip = create_linear_clip()
    clip[:, :, 5, 1] += 3 * np.arange(150)
    [actual] = paper.compute_stream_input(clip, "joint_motion")
    np.testing.assert_array_equal(actual[:, 5], [[0, 3, 0]] * 120)


def test_shoulder_widths_map_to_mirrored_pixels_and_missing_joints_stay_zero():
    joints = np.zeros((1, 27, 3), np.float32)
    joints[0, 1] = 0.5, 0.75, 1  # the left shoulder
    [actual] = paper.convert_shoulder_widths_to_pixels(joints)
    np.testing.assert_allclose(actual[2], [512 / 3, 384, 1], rtol=1e-6)
    assert not np.delete(actual, 2, axis=0).any()


def test_authors_frame_is_mirrored_square_of_512_pixels(pose):
    actual = paper.convert_to_authors_frame(pose).keypoints[30, :, :2]
    shoulders, right_index_tip, scale = pose.keypoints[30, 5:7, :2], pose.keypoints[30, 120, :2], 512 / 480
    np.testing.assert_allclose(actual[5:7].mean(0), [256, shoulders[:, 1].mean() * scale], atol=8)
    offset = actual[99] - actual[6]  # from the right shoulder to the left index tip
    np.testing.assert_allclose(offset, (right_index_tip - shoulders[0]) * [-scale, scale], atol=1e-2)
