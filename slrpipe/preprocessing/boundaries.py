"""Find the likely boundaries between the signs of a phrase, with a small network that knows no gloss.

`python -m slrpipe.training.boundary_training` writes its weights.
"""

import functools
import itertools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from slrpipe.preprocessing.hand_tracks import FEATURES_PER_SECOND, HandTracks, compute_features

WEIGHTS_PATH = Path(__file__).with_name("boundaries.safetensors")
DILATIONS = (1, 2, 4, 8, 16, 1, 2)  # of the temporal convolutions, each with a kernel of 3 frames
CONTEXT_FRAME_COUNT = sum(DILATIONS)  # on either side of a frame
MAX_PEAK_RADIUS = 4  # in frames: a boundary's probability is the sum over its peak
MIN_EDGE_SECONDS = 0.12  # between a boundary and either end of the phrase
# The network misses some boundaries that a classifier can find. So a weaker peak than MIN_BOUNDARY_PROBABILITY gets
# that probability if it is the highest within WEAK_PEAK_SECONDS.
MIN_BOUNDARY_PROBABILITY, WEAK_PEAK_SECONDS = 0.03, 0.4
MAX_BOUNDARY_PROBABILITY = 0.99
MIN_STROKE_PROBABILITY = 0.3


class Boundary(NamedTuple):
    time: float  # seconds: the middle of the transition between two signs
    probability: float

    @property
    def log_odds(self) -> float:
        return math.log(self.probability / (1 - self.probability))


class BoundaryEstimate(NamedTuple):
    times: NDArray[np.float64]  # (F,)
    stroke_probabilities: np.ndarray  # (F,): that a frame is in a sign, and not in a transition, a rise or a fall
    boundaries: list[Boundary]  # in time order

    def has_stroke(self, start: float, end: float) -> bool:
        """Return False if the hands only rest or move between `start` and `end`."""
        is_inside = (self.times >= start) & (self.times <= end)
        return bool(self.stroke_probabilities[is_inside].max() >= MIN_STROKE_PROBABILITY)

    def find_stroke(self, start: float, end: float) -> tuple[float, float]:
        """Return the times between `start` and `end` that most likely delimit one stroke."""
        indices = np.flatnonzero((self.times >= start) & (self.times <= end))
        probabilities = self.stroke_probabilities[indices]
        sums = np.concatenate([[0], (probabilities - probabilities.max() / 2).cumsum()])
        stop = int((sums - np.minimum.accumulate(sums)).argmax())  # the maximum subarray
        first, last = self.times[indices[[int(sums[: max(stop, 1)].argmin()), stop - 1]]].tolist()
        return max(first - 0.5 / FEATURES_PER_SECOND, start), min(last + 0.5 / FEATURES_PER_SECOND, end)


@functools.cache
def load_weights(path: Path = WEIGHTS_PATH) -> dict[str, np.ndarray]:
    return {name: tensor.astype(np.float32) for name, tensor in load_file(path).items()}


def estimate_boundaries(tracks: HandTracks, weights: Mapping[str, np.ndarray] | None = None) -> BoundaryEstimate:
    """Run the network on one phrase. The default `weights` are the bundled ones."""
    times, features = compute_features(tracks)
    padded_features = np.pad(features, [(CONTEXT_FRAME_COUNT,) * 2, (0, 0), (0, 0)])
    logits = compute_logits(padded_features, weights or load_weights())
    stroke_probabilities, boundary_densities = (1 / (1 + np.exp(-logits.clip(-30, 30)))).T
    return BoundaryEstimate(times, stroke_probabilities, _find_peaks(times, boundary_densities))


def compute_logits(features: Any, weights: Mapping[str, Any]) -> Any:
    """Map features (F + 2 * CONTEXT_FRAME_COUNT, 2, channels) to the logits (F, 2) of a stroke and of a boundary.

    The arrays may be NumPy's or torch's, so training and inference share this definition.
    """

    def apply_layer(name: str, inputs: Any) -> Any:
        return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    hands = apply_layer("hand", features).clip(min=0)
    # The sum and the absolute difference are invariant to swapping the hands, and so to mirroring.
    frames = apply_layer("sum", hands[:, 0] + hands[:, 1]) + apply_layer("difference", abs(hands[:, 0] - hands[:, 1]))
    for index, dilation in enumerate(DILATIONS):
        inputs = frames.clip(min=0)
        taps = inputs[: -2 * dilation], inputs[dilation:-dilation], inputs[2 * dilation :]
        frames = frames[dilation:-dilation]
        for tap_index, tap in enumerate(taps):
            frames = frames + apply_layer(f"convolution{index}.{tap_index}", tap)
    return apply_layer("output", frames.clip(min=0))


def _find_peaks(times: NDArray[np.float64], densities: np.ndarray) -> list[Boundary]:
    """Split `densities` at its local minima, and return each part's centroid and sum."""
    slopes = np.diff(np.convolve(densities, [0.25, 0.5, 0.25])[1:-1])
    minima = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0)) + 1
    peaks = []
    for start, stop in itertools.pairwise([0, *minima, len(densities)]):
        peak_index = start + densities[start:stop].argmax()
        peak = slice(max(start, peak_index - MAX_PEAK_RADIUS), min(stop, peak_index + MAX_PEAK_RADIUS + 1))
        probability, time = float(densities[peak].sum()), float(np.average(times[peak], weights=densities[peak]))
        if min(time - times[0], times[-1] - time) >= MIN_EDGE_SECONDS:
            peaks.append(Boundary(time, probability))
    return [
        Boundary(time, min(max(probability, MIN_BOUNDARY_PROBABILITY), MAX_BOUNDARY_PROBABILITY))
        for time, probability in peaks
        if probability >= MIN_BOUNDARY_PROBABILITY
        or all(other.probability <= probability for other in peaks if abs(other.time - time) < WEAK_PEAK_SECONDS)
    ]
