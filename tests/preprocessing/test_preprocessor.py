"""Keypoints in other conventions give the same clip, or an error that names the cause."""

from dataclasses import replace

import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLES
from helpers.results import get_scores
from helpers.videos import decode_images
from slrpipe import InputError, Pose
from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS
from slrpipe.preprocessing.conventions import standardize_pose
from slrpipe.preprocessing.preprocessor import preprocess_clip, preprocess_stored_clip
from slrpipe.preprocessing.profiles import StoredJoints, get_profile
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES

PROFILE = get_profile("slrpipe")


def preprocess(keypoints, pose):
    return preprocess_clip(replace(pose, keypoints=keypoints), PROFILE).joints


def set_points(keypoints, index, value):
    keypoints = keypoints.copy()
    keypoints[index] = value
    return keypoints


def rotate(keypoints, degrees):
    points = (keypoints[..., :2] @ [1, 1j] - (320 + 240j)) * np.exp(1j * np.radians(degrees)) + (320 + 240j)
    return np.dstack([points.real, points.imag, keypoints[..., 2]])


CONVENTIONS = {
    "y up": lambda keypoints: keypoints * [1, -1, 1] + [0, 480, 0],
    "y negated": lambda keypoints: keypoints * [1, -1, 1],
    "x flipped": lambda keypoints: keypoints * [-1, 1, 1] + [640, 0, 0],
    "axes swapped": lambda keypoints: keypoints[..., [1, 0, 2]],
    "sides swapped": lambda keypoints: keypoints[:, MIRRORED_KEYPOINTS],
    "hands swapped": lambda keypoints: keypoints[:, np.r_[:91, 112:133, 91:112]],
    "sideways": lambda keypoints: rotate(keypoints, 90),
    "upside down": lambda keypoints: rotate(keypoints, 180),
    "centred on the shoulders": lambda keypoints: keypoints - [*np.median(keypoints[:, 5:7, :2].mean(1), 0), 0],
    "NaN for missing": lambda keypoints: np.where(keypoints[..., 2:] > 0, keypoints, np.nan),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_convention_gives_same_clip_and_same_signs(convention, pose, tiny_recognizer):
    keypoints = CONVENTIONS[convention](pose.keypoints)
    np.testing.assert_allclose(preprocess(keypoints, pose), preprocess(pose.keypoints, pose), atol=1e-4)
    [actual], [expected] = (slrpipe.spot(clip, tiny_recognizer) for clip in (replace(pose, keypoints=keypoints), pose))
    assert (actual.start, actual.end) == (expected.start, expected.end)
    assert get_scores(actual) == pytest.approx(get_scores(expected), abs=1e-4)


@pytest.mark.parametrize("size", [(640, 480), (1280, 480), (640, 1100)])
@pytest.mark.parametrize("has_eyes", [True, False])
def test_fractions_of_the_frame_recover_the_aspect_ratio(size, has_eyes, pose):
    keypoints = pose.keypoints if has_eyes else set_points(pose.keypoints, np.s_[:, 1:3], 0)
    actual = standardize_pose(replace(pose, keypoints=keypoints / [*size, 1])).keypoints
    x_scale, y_scale = actual[30, 120, :2] / keypoints[30, 120, :2]
    assert x_scale == pytest.approx(y_scale, rel=0.15)


@pytest.mark.parametrize("value", [0, np.nan, (0, 0, 1)], ids=["zero", "NaN", "origin with confidence"])
@pytest.mark.parametrize(
    ("index", "tolerance"),
    [
        (np.s_[:, 0], 0.08),
        (np.s_[:, np.r_[:5, 23:91]], 0.12),
        (np.s_[::3, 0], 0.02),
        (np.s_[:, 7:9], 0.45),
        (np.s_[20:30, 7:9], 0.12),
        (np.s_[:, 9:11], 0.12),
        (np.s_[:, [99, 120]], 0.1),
        (np.s_[20:24, [91, 112]], 0.1),
    ],
    ids=["nose", "head", "some noses", "elbows", "some elbows", "wrists", "fingertips", "some hand roots"],
)
def test_missing_joints_are_estimated(index, tolerance, value, pose):
    actual, expected = preprocess(set_points(pose.keypoints, index, value), pose), preprocess(pose.keypoints, pose)
    assert np.quantile(np.abs(actual - expected)[..., :2], 0.9, axis=0).max() < tolerance


def test_briefly_missing_shoulder_drops_no_frame(pose):
    actual = preprocess(set_points(pose.keypoints, np.s_[20:28, 5], 0), pose)
    np.testing.assert_allclose(actual, preprocess(pose.keypoints, pose), atol=0.03)


def test_stored_joints_are_standardised_too(pose):
    joints = pose.keypoints[::2, WHOLEBODY_INDICES]
    actual = preprocess_stored_clip(StoredJoints(set_points(joints * [1, -1, 1], np.s_[:, 0], 0), False), PROFILE)
    np.testing.assert_allclose(actual, preprocess(pose.keypoints, pose), atol=0.15)


IMPLAUSIBLE_SKELETONS = {
    "both shoulders must be in view": lambda keypoints: set_points(keypoints, np.s_[:, 5], 0),
    "no person found": lambda keypoints: set_points(keypoints, np.s_[:, :91], 0),
    "a shoulder is outside the frame": lambda keypoints: keypoints - [260, 0, 0],
    "the face is outside the frame": lambda keypoints: keypoints - [0, np.median(keypoints[:, 5, 1]) - 10, 0],
    "not upright": lambda keypoints: rotate(keypoints, 45),
    "far from the wrists": lambda keypoints: keypoints + np.outer(np.arange(133) >= 91, [0, -250, 0]),
    "too large": lambda keypoints: keypoints + np.outer((np.arange(133) >= 91) & (np.arange(133) % 2), [90, 0, 0]),
}


@pytest.mark.parametrize("message", IMPLAUSIBLE_SKELETONS)
def test_implausible_skeleton_is_rejected(message, pose, tiny_recognizer):
    pose = replace(pose, keypoints=IMPLAUSIBLE_SKELETONS[message](pose.keypoints))
    with pytest.raises(InputError, match=message):
        tiny_recognizer.recognize(pose)
    with pytest.raises(InputError, match=message):
        list(slrpipe.spot(pose, tiny_recognizer))


@pytest.mark.parametrize("seed", range(20))
def test_random_numbers_are_rejected(seed):
    generator = np.random.default_rng(seed)
    random_walk = generator.random((133, 3)) * [500, 500, 1] + generator.normal(0, [3, 3, 0], (50, 133, 3)).cumsum(0)
    for keypoints in (generator.random((50, 133, 3)), generator.normal(size=(50, 133, 3)), random_walk):
        with pytest.raises(InputError, match=r"no person found|not upright"):
            preprocess_clip(Pose(keypoints, np.arange(50) / 25), PROFILE)


@pytest.mark.parametrize("quarter_turn_count", [1, 2])
def test_video_without_its_rotation_tag_is_turned_upright(quarter_turn_count, pose, tiny_recognizer):
    images = [np.rot90(image, quarter_turn_count) for image in decode_images(EXAMPLES[0])[::2]]
    [sign] = slrpipe.spot(images, tiny_recognizer, fps=12.5)
    [expected] = slrpipe.spot(pose, tiny_recognizer)
    assert sign.start == pytest.approx(expected.start, abs=0.1)
    assert get_scores(sign) == pytest.approx(get_scores(expected), abs=0.05)
