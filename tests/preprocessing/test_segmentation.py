"""Segmentation and the single-sign check, on synthetic keypoints."""

import numpy as np
import pytest

from helpers.synthetic_signs import create_hold, create_pose, create_rest, create_stroke
from slrpipe import InputError, Pose
from slrpipe.preprocessing.segmentation import segment_pose
from slrpipe.preprocessing.single_sign import validate_single_sign

FIRST = create_stroke((-0.6, 0.3), (0.2, -0.4))
SECOND = create_stroke((0.2, -0.4), (0.9, 0.4))
REST = create_rest()


def get_spans(pose):
    return np.array([segment.times[[0, -1]] for segment in segment_pose(pose)])


def test_lowered_hands_separate_signs():
    np.testing.assert_allclose(get_spans(create_pose(REST, FIRST, REST, SECOND, REST)), [[0.72, 2], [2.72, 4]])


def test_hold_separates_signs():
    pose = create_pose(FIRST, create_hold(FIRST[-1], 0.8), SECOND)
    np.testing.assert_allclose(get_spans(pose), [[0, 1.2], [2, 3.12]])


def test_gap_in_timestamps_separates_signs():
    pose = create_pose(FIRST, SECOND)
    times = pose.times + 5 * (np.arange(len(pose.times)) >= len(FIRST))
    np.testing.assert_allclose(get_spans(Pose(pose.keypoints, times)), [[0, 1.12], [6.2, 7.32]])


def test_retraction_after_hold_is_not_a_sign():
    retraction = create_stroke(FIRST[-1], (-0.6, 1.3), seconds=0.6)
    assert len(segment_pose(create_pose(FIRST, create_hold(FIRST[-1], 0.8), retraction, REST))) == 1


def test_raised_hand_with_jitter_is_not_a_sign():
    assert segment_pose(create_pose(create_hold(FIRST[0], 4, jitter=0.012))) == []


@pytest.mark.parametrize(
    "paths",
    [
        (FIRST, REST, FIRST),
        (FIRST, create_hold(FIRST[-1], 0.88), SECOND),
        (FIRST, REST) * 3,
        (FIRST, REST, create_stroke((0, 0.7), (-1, 0.6), 0.8)),
    ],
    ids=["repetition", "compound with a hold", "three repetitions", "hand reaches for the desk"],
)
def test_segments_of_one_sign_are_accepted(paths):
    pose = create_pose(*paths)
    assert len(segment_pose(pose)) > 1
    validate_single_sign(pose)


def test_repetition_shown_from_the_side_is_accepted():
    pose = create_pose(FIRST, REST, FIRST + np.array([0.8, 0]))
    with pytest.raises(InputError, match="several signs"):
        validate_single_sign(pose)
    pose.keypoints[-len(FIRST) :, 0, 0] += 40  # the nose
    validate_single_sign(pose)


@pytest.mark.parametrize(
    "paths",
    [
        (FIRST, REST, SECOND),
        (FIRST, create_hold(FIRST[-1], 0.56, jitter=0), SECOND),
        (FIRST, REST, SECOND, REST, FIRST),
    ],
    ids=["two signs", "joined by a frozen frame", "three signs"],
)
def test_several_signs_are_rejected(paths):
    with pytest.raises(InputError, match="several signs"):
        validate_single_sign(create_pose(*paths))
