from dataclasses import replace

import numpy as np
import pytest

import slrpipe
from helpers.paths import STORED


@pytest.fixture
def stored_pose():
    """31 frames of one sign at 25 fps, which need no pose estimation."""
    pose = slrpipe.read_pose(STORED / "pose-1.npz")
    return replace(pose, times=np.arange(len(pose.times)) / 25)
