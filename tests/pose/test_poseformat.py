"""Interoperability with the pose-format library."""

import numpy as np
import pose_format
import pytest
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import VERSION, PoseHeaderDimensions
from pose_format.utils import openpose, openpose_135

from slrpipe import InputError, read_pose
from slrpipe.pose.io.files import write_pose

OPENPOSE_BODY_NAMES = ["Nose", "LShoulder", "RShoulder", "LElbow", "RElbow", "LWrist", "RWrist"]
BODY_INDICES = [0, 5, 6, 7, 8, 9, 10]
FINGER_INDICES = np.r_[92:112, 113:133]


def write_with_pose_format(path, components, keypoints):
    """`keypoints` has the shape (T, people, points, 3)."""
    header = pose_format.PoseHeader(VERSION, PoseHeaderDimensions(640, 480), components)
    with path.open("wb") as file:
        pose_format.Pose(header, NumPyPoseBody(25, keypoints[..., :2], keypoints[..., 2])).write(file)
    return path


def test_variable_frame_rate_is_written_at_median_rate(stored_pose, tmp_path):
    write_pose(stored_pose[np.r_[0:20, 20:31:4]], tmp_path / "a.pose")
    actual = pose_format.Pose.read((tmp_path / "a.pose").read_bytes())
    assert actual.body.fps == pytest.approx(25)
    expected_indices = [*range(20), *[20] * 4, *[24] * 4, 28]
    np.testing.assert_array_equal(actual.body.data.data, stored_pose.keypoints[expected_indices, None, :, :2])
    assert (actual.header.dimensions.width, actual.header.dimensions.height) == (640, 480)


@pytest.mark.parametrize("layout", [openpose, openpose_135])
def test_read_pose_maps_openpose_layouts(layout, stored_pose, tmp_path):
    source, expected = stored_pose.keypoints, np.zeros_like(stored_pose.keypoints)
    point_count = sum(len(component.points) for component in layout.OpenPose_Components)
    keypoints = np.zeros((len(source), 1, point_count, 3), np.float32)
    keypoints[:, 0, [layout.BODY_POINTS.index(name) for name in OPENPOSE_BODY_NAMES]] = source[:, BODY_INDICES]
    expected[:, BODY_INDICES], expected[:, 91:] = source[:, BODY_INDICES], source[:, 91:]
    if layout is openpose:
        keypoints[:, 0, -42:] = source[:, 91:]
    else:  # this layout's hands have no root, so the body's wrists are used
        keypoints[:, 0, 25:65] = source[:, FINGER_INDICES]
        expected[:, [91, 112]] = source[:, [9, 10]]
    path = write_with_pose_format(tmp_path / "a.pose", layout.OpenPose_Components, keypoints)
    np.testing.assert_array_equal(read_pose(path).keypoints, expected)


def test_read_pose_rejects_layout_without_hands(tmp_path):
    body = openpose.OpenPose_Components[0]
    path = write_with_pose_format(tmp_path / "a.pose", [body], np.ones((2, 1, len(body.points), 3), np.float32))
    with pytest.raises(InputError, match=r"expected a body and two hands .* got pose_keypoints_2d"):
        read_pose(path)
