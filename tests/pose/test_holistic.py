"""MediaPipe Holistic's arrays, and the frame rate of pose files."""

import numpy as np
import pose_format
import pytest
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import PoseHeaderComponent, PoseHeaderDimensions

import slrpipe
from helpers.cli import run_cli
from helpers.paths import TINY_CHECKPOINT
from helpers.results import get_scores
from slrpipe.pose.io.files import write_pose

# MediaPipe's nose, eyes, shoulders, elbows and wrists, and their COCO-WholeBody indices.
MEDIAPIPE_INDICES, WHOLEBODY_INDICES = [0, 2, 5, *range(11, 17)], [0, 1, 2, *range(5, 11)]


@pytest.fixture
def parts(pose):
    """The body, face, left hand and right hand (T, points, 3), in fractions of the frame, with NaN if undetected."""
    points = np.where(pose.keypoints[..., 2:] > 0, pose.keypoints / [640, 480, np.inf], np.nan)
    body = np.repeat(points[:, :1], 33, axis=1)
    body[:, MEDIAPIPE_INDICES] = points[:, WHOLEBODY_INDICES]
    face = points[:, :1] + np.random.default_rng(0).uniform(-0.05, 0.05, (468, 3))
    return body, face, points[:, 91:112], points[:, 112:]


def flatten_parts(body, *parts):
    with_visibility = np.pad(body, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return np.nan_to_num(np.hstack([part.reshape(len(body), -1) for part in (with_visibility, *parts)]))


LAYOUTS = {
    "258": lambda body, face, left, right: flatten_parts(body, left, right),
    "1662": flatten_parts,
    "543 face first": lambda body, face, left, right: np.hstack([face, left, body, right]),
    "543 body first": lambda *parts: np.nan_to_num(np.hstack(parts)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_holistic_array_gives_same_keypoints_and_ranking(layout, parts, pose, tiny_recognizer, tmp_path):
    np.save(tmp_path / "a.npy", array := LAYOUTS[layout](*parts))
    actual, indices = slrpipe.read_pose(tmp_path / "a.npy").keypoints, np.r_[WHOLEBODY_INDICES, 91:133]
    np.testing.assert_allclose(actual[:, indices, :2] * [640, 480], pose.keypoints[:, indices, :2], atol=0.01)
    np.testing.assert_array_equal(actual[:, indices, 2], pose.keypoints[:, indices, 2] > 0)
    expected = get_scores(tiny_recognizer.recognize(pose))
    assert get_scores(tiny_recognizer.recognize(array)) == pytest.approx(expected, abs=0.03)


def write_reduced_holistic(path, pose, fps):
    """Write the layout of pose-format's `reduce_holistic`: no head among the body's points."""
    body_names = [f"{side}_{part}" for part in ("SHOULDER", "ELBOW", "WRIST") for side in ("LEFT", "RIGHT")]
    names = {"POSE": body_names, "FACE": ["61", "291"], "LEFT_HAND": range(21), "RIGHT_HAND": range(21)}
    components = [
        PoseHeaderComponent(f"{name}_LANDMARKS", list(map(str, points)), [], [], "XYC")
        for name, points in names.items()
    ]
    points = pose.keypoints[:, None, np.r_[5:11, 71, 77, 91:133]]
    header = pose_format.PoseHeader(0.2, PoseHeaderDimensions(*pose.size), components)
    with path.open("wb") as file:
        pose_format.Pose(header, NumPyPoseBody(fps, points[..., :2], points[..., 2])).write(file)


def test_implausible_stored_frame_rate_is_rejected_unless_overridden(pose, tiny_recognizer, tmp_path):
    write_reduced_holistic(path := tmp_path / "a.pose", pose, fps=1000)
    with pytest.raises(slrpipe.InputError, match=r"a\.pose: its frame rate of 1000 fps"):
        tiny_recognizer.recognize(path)
    np.testing.assert_array_equal(slrpipe.read_pose(path, fps=25).keypoints[:, [71, 77]], pose.keypoints[:, [71, 77]])
    expected = get_scores(tiny_recognizer.recognize(pose))
    assert get_scores(tiny_recognizer.recognize(path, fps=25)) == pytest.approx(expected, abs=0.01)


def test_fps_option_overrides_every_format(pose, tiny_recognizer, tmp_path):
    fast_pose = slrpipe.Pose(pose.keypoints.repeat(4, 0), np.arange(4 * len(pose.times)) / 25, pose.size)
    for suffix in ("npz", "npy", "pose"):
        write_pose(fast_pose, tmp_path / f"a.{suffix}")
    rows = run_cli("recognize", tmp_path, "--fps", 100, "--json", "--checkpoint", TINY_CHECKPOINT).rows
    expected = tiny_recognizer.recognize(pose).predictions[0].score
    assert [row["predictions"][0]["score"] for row in rows] == pytest.approx([expected] * 3, abs=1e-5)


@pytest.mark.parametrize("fps", [0, -25, float("nan")])
def test_invalid_fps_is_rejected(fps, pose, tiny_recognizer):
    with pytest.raises(slrpipe.InputError, match="fps must be above zero"):
        tiny_recognizer.recognize(pose.keypoints, fps=fps)


def test_read_pose_names_the_formats_that_it_reads(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"video")
    with pytest.raises(slrpipe.InputError, match=r"a\.mp4: expected a pose file whose name ends in"):
        slrpipe.read_pose(tmp_path / "a.mp4")
