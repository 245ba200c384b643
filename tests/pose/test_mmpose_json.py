"""Reading MMPose's JSON predictions."""

import json

import numpy as np
import pytest

from slrpipe import read_pose
from slrpipe.data.discovery import find_inputs


def build_instance(keypoints):
    return {"keypoints": keypoints[:, :2].tolist(), "keypoint_scores": keypoints[:, 2].tolist()}


@pytest.mark.parametrize("producer", ["inferencer", "demo_script"])
def test_read_pose_selects_signer_among_unordered_instances(producer, stored_pose, tmp_path):
    bystander = build_instance(stored_pose.keypoints[15] + [700, 0, 0])
    frames = [
        {"frame_id": index, "instances": [bystander, build_instance(keypoints)][:: 1 if index % 3 else -1]}
        for index, keypoints in enumerate(stored_pose.keypoints)
    ]
    predictions = frames if producer == "inferencer" else {"meta_info": {}, "instance_info": frames}
    (tmp_path / "a.json").write_text(json.dumps(predictions))
    [path] = find_inputs(tmp_path).paths
    np.testing.assert_array_equal(read_pose(path).keypoints, stored_pose.keypoints)
