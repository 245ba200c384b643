"""From a checkpoint's logits to a vocabulary's scores, and to whether the top gloss is `confident`."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from slrpipe.models.checkpoint import Checkpoint
from slrpipe.models.config import NetworkConfig
from slrpipe.models.fusion import SimilarGlossSmoothing, fuse_streams
from slrpipe.models.synonyms import SynonymIndex

MIN_UNRESTRICTED_SCORE = 0.2  # of a confident top gloss, among all of the checkpoint's glosses


class VocabularyScores(NamedTuple):
    logits: np.ndarray  # (N, streams, vocabulary)
    scores: np.ndarray  # (N, vocabulary)
    is_confident: np.ndarray | None  # (N,), or None if the checkpoint is uncalibrated
    synonyms: SynonymIndex  # of the vocabulary


def compute_similarities(logits: np.ndarray, network: NetworkConfig) -> np.ndarray:
    """Map a cosine classifier's logits (N, streams, glosses) to the mean cosines over the streams (N, glosses)."""
    return logits.mean(1) / network.cosine_scale


class VocabularyScorer:
    """Scores the glosses of `checkpoint` at `class_indices`.

    Confidence applies to the top gloss's sign, whose score includes those of the gloss's synonyms.

    Scores sum to 1 over the vocabulary, so a sign outside it often gets a high one. A confident top gloss must
    therefore also reach `MIN_UNRESTRICTED_SCORE` without the vocabulary, and the checkpoint's `min_similarity`.
    """

    def __init__(self, checkpoint: Checkpoint, class_indices: Sequence[int]) -> None:
        self._metadata, self._stream_weights = checkpoint.metadata, checkpoint.stream_weights
        self._smooth_unrestricted = SimilarGlossSmoothing(self._metadata.lookalikes, self._metadata.glosses)
        self.unrestricted_synonyms = SynonymIndex(self._metadata.synonyms, self._metadata.glosses)
        self._set_vocabulary(class_indices)

    def replace_vocabulary(self, class_indices: Sequence[int]) -> Self:
        """Return a scorer of other glosses, in time proportional to their number."""
        scorer = copy.copy(self)
        scorer._set_vocabulary(class_indices)
        return scorer

    def _set_vocabulary(self, class_indices: Sequence[int]) -> None:
        self._class_indices = np.array(class_indices)
        self.glosses = tuple(self._metadata.glosses[index] for index in class_indices)
        self._smooth_vocabulary, self._synonyms = self._smooth_unrestricted, self.unrestricted_synonyms
        if self.glosses != self._metadata.glosses:
            self._smooth_vocabulary = SimilarGlossSmoothing(self._metadata.lookalikes, self.glosses)
            self._synonyms = SynonymIndex(self._metadata.synonyms, self.glosses)

    def __call__(self, logits: np.ndarray) -> VocabularyScores:
        """Score `logits` (N, streams, glosses), which cover all of the checkpoint's glosses."""
        metadata, vocabulary_logits = self._metadata, logits[..., self._class_indices]
        scores = self._smooth_vocabulary(self._fuse_streams(vocabulary_logits))
        is_confident = None
        if metadata.threshold is not None:
            top_indices = scores.argmax(1)
            top_classes = self._class_indices[top_indices]
            unrestricted_scores = self._smooth_unrestricted(self._fuse_streams(logits))
            is_confident = (self._synonyms.compute_sign_scores(scores, top_indices) >= metadata.threshold) & (
                self.unrestricted_synonyms.compute_sign_scores(unrestricted_scores, top_classes)
                >= MIN_UNRESTRICTED_SCORE
            )
            if metadata.min_similarity is not None:
                similarities = compute_similarities(logits, metadata.network)
                is_confident &= similarities[np.arange(len(logits)), top_classes] >= metadata.min_similarity
        return VocabularyScores(vocabulary_logits, scores, is_confident, self._synonyms)

    def _fuse_streams(self, logits: np.ndarray) -> np.ndarray:
        return fuse_streams(logits, self._metadata.temperature, self._stream_weights, self._metadata.fusion)
