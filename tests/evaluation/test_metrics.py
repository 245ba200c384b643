import numpy as np
import pytest

from slrpipe.evaluation.metrics import (
    compute_calibration_error,
    compute_paired_interval,
    compute_per_class_accuracy,
    compute_wilson_interval,
)


def test_wilson_interval_has_95_percent_coverage():
    generator = np.random.default_rng(0)
    low, high = np.array([compute_wilson_interval(generator.random(200) < 0.85) for _ in range(2000)]).T
    assert ((low < 0.85) & (high > 0.85)).mean() == pytest.approx(0.95, abs=0.02)


def test_per_class_accuracy_weights_classes_equally():
    assert compute_per_class_accuracy(np.array([1, 1, 1, 0]), np.array(list("aaab")))[0] == 0.5


def test_calibration_errors_of_different_bins_do_not_cancel():
    top_scores, is_correct = np.array([0.95, 0.95, 0.25, 0.25]), np.array([True, False, True, False])
    assert compute_calibration_error(top_scores, is_correct) == pytest.approx((0.45 + 0.25) / 2)


@pytest.mark.parametrize(("clip_count", "win_rate", "loss_rate"), [(50, 0.2, 0.1), (258, 0.06, 0.02), (1000, 0.1, 0.1)])
def test_paired_interval_has_95_percent_coverage(clip_count, win_rate, loss_rate):
    samples = np.random.default_rng(0).multinomial(clip_count, [win_rate, loss_rate, 1 - win_rate - loss_rate], 4000)
    low, high = np.array([compute_paired_interval(wins, losses, clip_count) for wins, losses, _ in samples]).T
    assert 0.94 < ((low < win_rate - loss_rate) & (win_rate - loss_rate < high)).mean() < 0.97


def test_paired_interval_is_bounded_and_never_empty():
    assert compute_paired_interval(0, 0, 98) == pytest.approx((-0.0277, 0.0277), abs=1e-4)
    assert compute_paired_interval(3, 0, 3)[1] == 1
