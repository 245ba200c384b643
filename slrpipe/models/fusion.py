"""Fuse the streams' logits into one score for each gloss."""

from collections.abc import Mapping, Sequence

import numpy as np

from slrpipe.models.config import Fusion


def fuse_streams(
    logits: np.ndarray, temperature: float, weights: Sequence[float] = (), fusion: Fusion = "scores"
) -> np.ndarray:
    """Map logits (N, streams, glosses) to scores (N, glosses), by a weighted mean of the softmaxes or of the logits."""
    stream_weights = np.array(weights or [1.0] * logits.shape[1], np.float32)
    stream_weights = stream_weights / stream_weights.sum()
    if fusion == "logits":
        return _compute_softmax(stream_weights @ logits / temperature)
    return stream_weights @ _compute_softmax(logits / temperature)


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


class SimilarGlossSmoothing:
    """Redistributes part of each gloss's score to similarly signed glosses, such as `spoon` and `soup`.

    A network separates such glosses by spurious features of their few training clips, and is then over-confident.
    """

    def __init__(self, similar_glosses: Mapping[str, Mapping[str, float]], glosses: Sequence[str]) -> None:
        """Each gloss retains a weight of 1 beside those of `similar_glosses`."""
        indices = {gloss: index for index, gloss in enumerate(glosses)}
        edges = [
            (indices[target], source, weight)
            for source, gloss in enumerate(glosses)
            for target, weight in [(gloss, 1.0), *similar_glosses.get(gloss, {}).items()]
            if target in indices
        ]
        targets, self._sources, weights = map(np.array, zip(*sorted(edges), strict=True))
        self._weights = (weights / np.bincount(self._sources, weights)[self._sources]).astype(np.float32)
        self._target_starts = np.searchsorted(targets, np.arange(len(glosses)))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Smooth `scores` (N, glosses), preserving each row's sum."""
        return np.add.reduceat(scores[:, self._sources] * self._weights, self._target_starts, axis=1)
