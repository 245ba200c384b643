"""Select the frames that recognition uses: the first of each sampling interval.

The selection depends only on the times, so it is the same for a video and for the pose file extracted from it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from slrpipe.errors import InputError

SAMPLES_PER_SECOND = 12.5
DEFAULT_FPS = 25.0  # for inputs that have no timestamps
ROUNDING_TOLERANCE_INTERVALS = 0.01  # for timestamps that a container rounded to milliseconds


def resolve_fps(fps: float | None) -> float:
    """Return the caller's frame rate, validated, or the default."""
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"fps must be above zero, got {fps}", "invalid_input")
    return fps or DEFAULT_FPS


def get_sample_interval_index(time: float) -> int:
    """Return the index of the sampling interval that contains `time`, in seconds."""
    return math.floor(time * SAMPLES_PER_SECOND + ROUNDING_TOLERANCE_INTERVALS)


def select_sampled_frames(times: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the indices of the sampled frames, given increasing `times` (T,) in seconds."""
    return np.unique([get_sample_interval_index(time) for time in times.tolist()], return_index=True)[1]
