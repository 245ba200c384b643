"""The `blaze` estimator's schedule of network calls, and the invariants that it must preserve."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from helpers.paths import EXAMPLES
from slrpipe.pose.estimators.blaze.bodies import BodyDetector
from slrpipe.pose.estimators.blaze.hands import HandDetector
from slrpipe.pose.estimators.factory import estimate_signer_pose, track_people
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.wholebody import HANDS, WRISTS, compute_shoulder_width
from slrpipe.video.reader import convert_images_to_frames, read_frames
from slrpipe.video.sampling import SAMPLES_PER_SECOND

OPTIONS = PoseOptions("blaze")


@cache
def read_example_frames():
    return list(read_frames(EXAMPLES[0]))


def select_sampled_frames():
    return [frame for frame in read_example_frames() if frame.is_sampled]


@cache
def estimate_sampled_pose():
    return estimate_signer_pose(select_sampled_frames(), OPTIONS)


def estimate_from_images(images):
    return estimate_signer_pose(convert_images_to_frames(images, SAMPLES_PER_SECOND), OPTIONS)


def find_detected_hands(pose):
    """Return a mask (T, 2)."""
    return np.stack([pose.keypoints[:, hand.start, 2] > 0 for hand in HANDS], axis=1)


@pytest.fixture
def call_counts(monkeypatch):
    counts = Counter()

    def count_calls(key, owner, method_name):
        method = getattr(owner, method_name)

        def call_method(*arguments):
            counts[key] += 1
            return method(*arguments)

        monkeypatch.setattr(owner, method_name, call_method)

    count_calls("body", BodyDetector, "estimate_landmarks")
    count_calls("hand", HandDetector, "_estimate_landmarks")
    return counts


def test_sampled_frames_do_not_depend_on_the_other_frames_which_cost_few_calls(call_counts):
    pose = estimate_signer_pose(read_example_frames(), OPTIONS)
    assert call_counts["body"] < 0.25 * len(pose.times)
    assert call_counts["hand"] < 0.75 * find_detected_hands(pose).sum()
    np.testing.assert_array_equal(pose.select_sampled_frames().keypoints, estimate_sampled_pose().keypoints)


def test_hands_agree_with_those_estimated_in_every_frame():
    # At 1 frame a second, every frame is a keyframe with a body estimate.
    frames = [replace(frame, time=float(index)) for index, frame in enumerate(select_sampled_frames())]
    pose, expected = estimate_sampled_pose(), estimate_signer_pose(frames, OPTIONS)
    is_detected, is_expected = find_detected_hands(pose), find_detected_hands(expected)
    assert is_detected.sum() >= 0.9 * is_expected.sum() > 0
    errors = np.linalg.norm((pose.keypoints - expected.keypoints)[..., :2], axis=-1)
    errors /= compute_shoulder_width(expected.keypoints)[:, None]
    for hand, wrist, is_in_both in zip(HANDS, WRISTS, (is_detected & is_expected).T, strict=True):
        assert errors[is_in_both, hand].mean() < 0.05
        assert errors[is_in_both, wrist].mean() < 0.1


def test_raised_hands_in_real_footage_never_repeat_their_landmarks():
    pose = estimate_sampled_pose()
    for hand, is_detected in zip(HANDS, find_detected_hands(pose).T, strict=True):
        assert np.diff(pose.keypoints[is_detected, hand, :2], axis=0).any((1, 2)).all()


def test_still_image_is_estimated_once(call_counts):
    frames = select_sampled_frames()
    pose = estimate_from_images([frames[len(frames) // 2].image] * 20)
    assert call_counts["body"] == 2  # a new track takes two passes
    assert find_detected_hands(pose).any()
    assert len(np.unique(pose.keypoints, axis=0)) == 1


def test_output_lags_by_at_most_one_sampled_frame():
    frames, read_times = select_sampled_frames()[:9], []

    def generate_frames():
        for frame in frames:
            read_times.append(frame.time)
            yield frame

    for index, detections in enumerate(track_people(generate_frames(), OPTIONS)):
        assert detections.time == frames[index].time
        assert len(read_times) <= index + 2


@pytest.mark.parametrize("quarter_turn_count", [1, 2, 3])
def test_rotated_video_has_the_same_hands(quarter_turn_count):
    pose = estimate_from_images(np.rot90(frame.image, quarter_turn_count) for frame in select_sampled_frames())
    assert (find_detected_hands(pose) != find_detected_hands(estimate_sampled_pose())).sum() <= 2
