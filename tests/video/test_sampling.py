"""The selection of frames by time."""

import numpy as np
import pytest

from slrpipe.video.sampling import SAMPLES_PER_SECOND, select_sampled_frames


@pytest.mark.parametrize(
    ("fps", "expected_indices"),
    [(10, list(range(12))), (25, [0, 2, 4, 6, 8, 10]), (30, [0, 3, 5, 8, 10]), (100, [0, 8])],
)
def test_first_frame_of_each_interval_is_sampled(fps, expected_indices):
    assert select_sampled_frames(np.arange(12) / fps).tolist() == expected_indices


def test_timestamp_rounded_down_by_half_a_millisecond_stays_in_its_interval():
    assert select_sampled_frames(np.array([0, 0.04, 0.0795, 0.12])).tolist() == [0, 2]


@pytest.mark.parametrize("is_variable_rate", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_sampling_has_constant_rate_and_is_idempotent(seed, is_variable_rate):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.001, 0.07, 600).cumsum() if is_variable_rate else np.arange(600) / rng.uniform(15, 240)
    sampled_times = times[select_sampled_frames(times)]
    assert len(sampled_times) == pytest.approx(SAMPLES_PER_SECOND * times[-1], abs=1.1)
    assert len(select_sampled_frames(sampled_times)) == len(sampled_times)
