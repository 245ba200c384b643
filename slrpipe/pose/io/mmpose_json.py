"""Read the predictions that MMPose saves as JSON."""

import json
from typing import Any

import numpy as np

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import KEYPOINT_COUNT


def parse_mmpose_json(data: bytes) -> list[list[np.ndarray]]:
    """Return the keypoints (133, 3) of each frame's people, in the file's order."""
    predictions = json.loads(data)
    # MMPose's inferencer saves a list of frames. Its demo script saves that list under `instance_info`.
    frames = predictions["instance_info"] if isinstance(predictions, dict) else predictions
    return [[_parse_instance(instance) for instance in frame["instances"]] for frame in frames]


def _parse_instance(instance: dict[str, Any]) -> np.ndarray:
    if (keypoint_count := len(instance["keypoints"])) != KEYPOINT_COUNT:
        raise InputError(f"expected MMPose's {KEYPOINT_COUNT} whole-body keypoints, got {keypoint_count}")
    positions = np.array(instance["keypoints"], float)[:, :2]
    return np.column_stack([positions, np.array(instance["keypoint_scores"], float)])
