"""End to end, from video to gloss: variations in framing and timing. tests/video/test_reader.py covers file formats."""

import cv2
import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLE_GLOSSES, EXAMPLES
from helpers.videos import FPS, decode_images, repeat_image, write_recording, write_video

IMAGES = decode_images(EXAMPLES[0])
OTHER_IMAGES = decode_images(EXAMPLES[1])


def write_transformed_video(path, transform):
    write_video(path, map(transform, IMAGES))


def shrink_into_large_frame(image):
    return np.pad(image[::2, ::2], ((700, 140), (1500, 100), (0, 0)), constant_values=128)


RECOGNIZABLE_VARIANTS = {
    "left-handed": lambda path: write_transformed_video(path, np.fliplr),
    "greyscale": lambda path: write_transformed_video(path, lambda image: image[..., [1, 1, 1]]),
    "distant": lambda path: write_transformed_video(path, shrink_into_large_frame),
    "bystander": lambda path: write_transformed_video(path, lambda image: np.hstack([OTHER_IMAGES[30], image])),
    "8-fps": lambda path: write_video(path, IMAGES[::3], times=np.arange(0, len(IMAGES), 3) / FPS),
    "idle": lambda path: write_video(path, repeat_image(IMAGES[0], 6) + IMAGES + repeat_image(IMAGES[-1], 4)),
    "idle-with-hands-raised": lambda path: write_video(
        path, repeat_image(IMAGES[10], 6) + IMAGES[10:-10] + repeat_image(IMAGES[-11], 4)
    ),
    "black-lead-in": lambda path: write_video(path, repeat_image(0 * IMAGES[0], 2) + IMAGES),
    "signed-twice": lambda path: write_video(path, IMAGES + IMAGES),
}


@pytest.mark.parametrize("variant", RECOGNIZABLE_VARIANTS)
def test_variant_has_gloss_of_original(variant, recognizer, tmp_path):
    RECOGNIZABLE_VARIANTS[variant](path := tmp_path / "a.mp4")
    assert recognizer.recognize(path).predictions[0].gloss == EXAMPLE_GLOSSES[0]


REJECTED_VARIANTS = {
    "no-person": (lambda path: write_transformed_video(path, lambda image: image[:, :120]), "no person"),
    "resting": (lambda path: write_video(path, repeat_image(IMAGES[0], 2)), "not signing"),
    "still-image": (lambda path: write_video(path, repeat_image(IMAGES[30], 2)), "not signing"),
    "two-signs-with-hold": (
        lambda path: write_video(path, IMAGES[:-10] + repeat_image(IMAGES[-11], 0.6) + OTHER_IMAGES[10:]),
        "several signs",
    ),
    "two-signs-with-rest": (lambda path: write_recording(path, EXAMPLES[:2]), "several signs.*spot"),
    "three-signs": (lambda path: write_recording(path, EXAMPLES), "several signs.*spot"),
    "empty": (lambda path: path.touch(), "the file is empty"),
}


@pytest.mark.parametrize("variant", REJECTED_VARIANTS)
def test_recognize_rejects_video_without_exactly_one_sign(variant, tiny_recognizer, tmp_path):
    write_variant, expected_message = REJECTED_VARIANTS[variant]
    write_variant(path := tmp_path / "a.mp4")
    with pytest.raises(slrpipe.InputError, match=rf"a\.mp4: .*{expected_message}"):
        tiny_recognizer.recognize(path)


def test_keypoints_of_downscaled_video_are_in_display_pixels(pose, tmp_path):
    large_pose = slrpipe.estimate_pose(write_video(tmp_path / "a.mp4", [cv2.resize(IMAGES[0], (2560, 1920))]))
    assert large_pose.size == (2560, 1920)
    nose_and_shoulders = [0, 5, 6]
    np.testing.assert_allclose(
        large_pose.keypoints[0, nose_and_shoulders, :2] / 4, pose.keypoints[0, nose_and_shoulders, :2], atol=12
    )


def test_tracking_ignores_bystander_while_signer_is_occluded():
    signer_images = [0 * image if 24 <= index < 30 else image for index, image in enumerate(IMAGES)]
    pose = slrpipe.estimate_pose([np.hstack([IMAGES[25], image]) for image in signer_images])
    is_detected = pose.keypoints[:, 0, 2] > 0
    assert is_detected[:20].all() and is_detected[32:].all() and not is_detected[25:29].any()
    assert (pose.keypoints[is_detected, 0, 0] > 640).all()
