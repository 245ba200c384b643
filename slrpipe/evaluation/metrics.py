"""Accuracy, its confidence intervals, and calibration error."""

import math
from collections.abc import Sequence

import numpy as np

Z_SCORE_95 = 1.96
BOOTSTRAP_SAMPLE_COUNT = 1000


def convert_to_percent(fraction: float) -> float:
    return round(100 * float(fraction), 2)


def compute_percentage(flags: Sequence[bool]) -> float | None:
    return convert_to_percent(sum(flags) / len(flags)) if flags else None


def compute_wilson_interval(is_correct: np.ndarray) -> tuple[float, float]:
    """Return the 95% interval of the accuracy."""
    count, accuracy, z = len(is_correct), float(is_correct.mean()), Z_SCORE_95
    center = accuracy + z**2 / (2 * count)
    margin = z * math.sqrt(accuracy * (1 - accuracy) / count + z**2 / (4 * count**2))
    return (center - margin) / (1 + z**2 / count), (center + margin) / (1 + z**2 / count)


def compute_paired_interval(win_count: int, loss_count: int, clip_count: int) -> tuple[float, float]:
    """Return the 95% interval of a difference of paired accuracies: Bonett and Price's adjusted Wald interval.

    Only the first model is correct on `win_count` clips, and only the second on `loss_count`.
    """
    adjusted_count = clip_count + 2
    difference, discordance = (win_count - loss_count) / adjusted_count, (win_count + loss_count + 2) / adjusted_count
    margin = Z_SCORE_95 * math.sqrt((discordance - difference**2) / adjusted_count)
    return max(difference - margin, -1.0), min(difference + margin, 1.0)


def compute_per_class_accuracy(is_correct: np.ndarray, labels: np.ndarray) -> tuple[float, tuple[float, float]]:
    """Return the mean of the classes' accuracies, and its 95% interval from a bootstrap over the classes."""
    class_indices = np.unique(labels, return_inverse=True)[1]
    accuracies = np.bincount(class_indices, is_correct) / np.bincount(class_indices)
    bootstrap_means = np.random.default_rng(0).choice(accuracies, (BOOTSTRAP_SAMPLE_COUNT, len(accuracies))).mean(1)
    low, high = np.quantile(bootstrap_means, [0.025, 0.975])
    return float(accuracies.mean()), (float(low), float(high))


def compute_calibration_error(top_scores: np.ndarray, is_correct: np.ndarray, bin_count: int = 10) -> float:
    """Return the expected calibration error: the gap between score and accuracy, over equal-width bins of score."""
    bin_indices = (top_scores * bin_count).astype(int).clip(0, bin_count - 1)
    return float(np.abs(np.bincount(bin_indices, top_scores - is_correct)).sum() / len(top_scores))
