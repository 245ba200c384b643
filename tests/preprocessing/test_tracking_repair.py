"""The `robust` profile gives a clip with tracking failures the input of the intact clip."""

import numpy as np
import pytest

from helpers.synthetic_signs import create_keypoints
from slrpipe import Pose
from slrpipe.pose.wholebody import HANDS, WRISTS
from slrpipe.preprocessing.preprocessor import preprocess_segment
from slrpipe.preprocessing.profiles import get_profile

HAND, WRIST = HANDS[1], WRISTS[1]
LAP_PIXELS, CHEST_PIXELS = (240, 450), (260, 350)
REST_FRAME_COUNT, SIGN_FRAME_COUNT = 10, 20


def create_sign(generator):
    """Return a straight movement between two rests, during which the hand is out of the frame."""
    path = np.linspace(generator.uniform((-0.8, -0.4), (-0.4, 0)), generator.uniform(0, 0.3, 2), SIGN_FRAME_COUNT)
    sign = create_keypoints(path)
    rest = np.repeat(sign[:1], REST_FRAME_COUNT, 0)
    rest[:, HAND], rest[:, WRIST, :2] = 0, LAP_PIXELS
    return np.concatenate([rest, sign, rest])


def preprocess(keypoints, profile_name):
    return preprocess_segment(Pose(keypoints, np.arange(len(keypoints)) / 12.5), get_profile(profile_name)).joints


def drop_arm(keypoints, generator):
    start = REST_FRAME_COUNT + generator.integers(2, 8)
    frames = slice(start, start + generator.integers(2, 10))
    keypoints[frames, HAND], keypoints[frames, WRIST, :2] = 0, LAP_PIXELS


def misplace_wrist(keypoints, generator):
    index = REST_FRAME_COUNT + generator.integers(2, 14)
    keypoints[index, WRIST, :2], keypoints[index + 1 : index + 4, HAND] = LAP_PIXELS, 0


def raise_wrist_without_hand(keypoints, generator):
    keypoints[generator.integers(REST_FRAME_COUNT - 1), WRIST, :2] = CHEST_PIXELS


def reach_for_keyboard(keypoints, generator):
    keypoints[-generator.integers(1, 4) :] = create_keypoints([(-0.4, 0.6)])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("corrupt", [drop_arm, misplace_wrist, raise_wrist_without_hand, reach_for_keyboard])
def test_tracking_failure_is_repaired(corrupt, seed):
    generator = np.random.default_rng(seed)
    keypoints = create_sign(generator)
    expected = preprocess(keypoints, "fingers")
    np.testing.assert_array_equal(preprocess(keypoints, "robust"), expected)
    corrupt(keypoints, generator)
    np.testing.assert_allclose(preprocess(keypoints, "robust"), expected, atol=1e-3)
    assert not np.allclose(preprocess(keypoints, "fingers"), expected, atol=0.1)


@pytest.mark.parametrize(("frame_count", "is_hand_detected"), [(14, False), (4, True)], ids=["long", "detected"])
def test_lowered_arm_stays_lowered(frame_count, is_hand_detected):
    keypoints = create_sign(np.random.default_rng(0))
    frames = slice(REST_FRAME_COUNT + 3, REST_FRAME_COUNT + 3 + frame_count)
    keypoints[frames] = create_keypoints([(-0.6, 1.5)])
    keypoints[frames, HAND] *= is_hand_detected
    np.testing.assert_array_equal(preprocess(keypoints, "robust"), preprocess(keypoints, "fingers"))
