"""Fit, on held-out clips, the parameters that turn logits into calibrated scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from slrpipe.data.loading import LabelledDataset
from slrpipe.evaluation.metrics import compute_calibration_error
from slrpipe.models.backends import Ensemble, load_ensemble
from slrpipe.models.checkpoint import Checkpoint, CheckpointMetadata, SimilarGlosses
from slrpipe.models.classifier import Classifier, normalize_vectors, sum_by_label
from slrpipe.models.config import Fusion, Stream
from slrpipe.models.fusion import SimilarGlossSmoothing, fuse_streams
from slrpipe.models.scoring import compute_similarities
from slrpipe.models.synonyms import SynonymGroups, SynonymIndex
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.training.synonyms import find_synonyms

MIN_CONFIDENT_PRECISION = 0.89
UNREACHABLE_THRESHOLD = 1.01
MAX_FALSE_ACCEPTANCE_RATE = 0.02  # of signs outside a vocabulary, by `min_similarity` alone
SIMULATED_VOCABULARY_SIZE = 100
SIMULATED_VOCABULARY_COUNT = 20
CANDIDATE_TEMPERATURES = [2 ** (step / 16) for step in range(-24, 33)]
# A similar gloss's weight is exp(SIMILARITY_SCALE * (cosine - offset)), where the offset is fitted.
SIMILARITY_SCALE = 14
CANDIDATE_SIMILARITY_OFFSETS = [0.5 + step / 50 for step in range(20)]
MAX_SIMILAR_GLOSSES = 8
MIN_SIMILARITY_WEIGHT = 0.01
MAX_SIMILARITY_WEIGHT = 0.99
PRIOR_PSEUDOCOUNT = 10  # clips credited to each stream, which keep the weights near uniform on small data sets
MIN_STREAM_WEIGHT = 0.01
MIN_LIKELIHOOD = 1e-6
COORDINATE_DESCENT_ROUNDS = 3
EM_ITERATIONS = 200
EMBEDDING_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Calibration:
    """The fields of `CheckpointMetadata` that calibration determines."""

    fusion: Fusion
    temperature: float
    stream_weights: dict[Stream, float]
    lookalikes: SimilarGlosses
    synonyms: SynonymGroups
    threshold: float | None
    min_similarity: float | None

    @classmethod
    def from_metadata(cls, metadata: CheckpointMetadata) -> Self:
        return cls(**{field.name: getattr(metadata, field.name) for field in fields(cls)})

    def apply_to(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, metadata=checkpoint.metadata.model_copy(update=vars(self)))


def fit_calibration(
    checkpoint: Checkpoint, device: str, training_set: LabelledDataset, held_out: LabelledDataset
) -> Calibration:
    glosses, ensemble = checkpoint.metadata.glosses, load_ensemble(checkpoint, device)
    logits, labels = Classifier(checkpoint)(ensemble.compute_embeddings(held_out.clips)), held_out.get_labels(glosses)
    candidates: list[SimilarGlosses] = []
    synonyms: SynonymGroups = ()
    min_similarity = None
    if checkpoint.metadata.network.embedding:
        training_labels = training_set.get_labels(glosses)
        cosines = _compute_class_cosines(ensemble, training_set.clips, training_labels, len(glosses))
        candidates = propose_similar_glosses(cosines, np.bincount(training_labels, minlength=len(glosses)), glosses)
        synonyms = find_synonyms(cosines, training_set.clips, training_labels, glosses)
        min_similarity = fit_min_similarity(compute_similarities(logits, checkpoint.metadata.network), labels)
    # Videos and keypoint sets are scored separately, so that their calibration errors cannot cancel.
    source_type_ids = np.array([isinstance(example.source, StoredJoints) for example in held_out.examples])
    temperature, weights, similar_glosses = fit_fusion(logits, labels, source_type_ids, glosses, candidates)
    scores = SimilarGlossSmoothing(similar_glosses, glosses)(fuse_streams(logits, temperature, weights))
    stream_weights = dict(zip(checkpoint.streams, weights, strict=True))
    threshold = fit_threshold(scores, labels, source_type_ids, SynonymIndex(synonyms, glosses))
    return Calibration("scores", temperature, stream_weights, similar_glosses, synonyms, threshold, min_similarity)


def _compute_class_cosines(
    ensemble: Ensemble, clips: Sequence[Joints], labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Return the cosines (classes, classes) between the classes' mean embeddings, with -inf on the diagonal.

    The classifier's rows are a worse measure of similarity, since training separates those of similar glosses.
    """
    batches = (slice(start, start + EMBEDDING_BATCH_SIZE) for start in range(0, len(labels), EMBEDDING_BATCH_SIZE))
    sums = sum(sum_by_label(ensemble.compute_embeddings(clips[batch]), labels[batch], class_count) for batch in batches)
    prototypes = normalize_vectors(np.reshape(sums, (class_count, -1)))
    cosines = prototypes @ prototypes.T
    np.fill_diagonal(cosines, -np.inf)
    return cosines


def propose_similar_glosses(
    cosines: np.ndarray, class_counts: np.ndarray, glosses: Sequence[str]
) -> list[SimilarGlosses]:
    """Return one candidate for each similarity offset, from the `cosines` between the glosses."""
    nearest = np.argsort(-cosines)[:, : min(MAX_SIMILAR_GLOSSES, len(glosses) - 1)]
    # A gloss with many clips is estimated well, and so passes less of its score to one with few.
    count_ratios = (class_counts[nearest] / class_counts[:, None].clip(min=1)).clip(max=1)
    candidates = []
    for offset in CANDIDATE_SIMILARITY_OFFSETS:
        exponents = SIMILARITY_SCALE * (np.take_along_axis(cosines, nearest, 1) - offset)
        weights = np.exp(exponents).clip(max=MAX_SIMILARITY_WEIGHT) * count_ratios
        candidate = {}
        for gloss, indices, gloss_weights in zip(glosses, nearest.tolist(), weights.tolist(), strict=True):
            candidate[gloss] = {
                glosses[index]: round(weight, 3)
                for index, weight in zip(indices, gloss_weights, strict=True)
                if weight >= MIN_SIMILARITY_WEIGHT
            }
        candidates.append(candidate)
    return candidates


def fit_fusion(
    logits: np.ndarray,
    labels: np.ndarray,
    source_type_ids: np.ndarray,
    glosses: Sequence[str],
    candidates: Sequence[SimilarGlosses],
) -> tuple[float, list[float], SimilarGlosses]:
    """Return the temperature, the stream weights, and one of `candidates` or {}, fitted by coordinate descent."""
    options = [(candidate, SimilarGlossSmoothing(candidate, glosses)) for candidate in ({}, *candidates)]

    def compute_likelihoods(scores: np.ndarray) -> np.ndarray:
        return np.take_along_axis(scores, labels[:, None], 1).clip(min=MIN_LIKELIHOOD)

    def compute_loss(scores: np.ndarray) -> float:
        """Add the top score's calibration error, since likelihood alone would sacrifice it to the low-ranked scores."""
        top_scores, predictions = scores.max(1), scores.argmax(1)
        is_correct = predictions == labels
        weighted_errors = [
            int(mask.sum()) * compute_calibration_error(top_scores[mask], is_correct[mask])
            for mask in source_type_ids == np.unique(source_type_ids)[:, None]
        ]
        return sum(weighted_errors) / len(labels) - np.log(compute_likelihoods(scores)).mean().item()

    temperature, weights = 1.0, [1.0] * logits.shape[1]
    similar_glosses, smooth = options[0]
    for _ in range(COORDINATE_DESCENT_ROUNDS):
        temperature = min(
            CANDIDATE_TEMPERATURES, key=lambda candidate: compute_loss(smooth(fuse_streams(logits, candidate, weights)))
        )
        fused_scores = fuse_streams(logits, temperature, weights)
        similar_glosses, smooth = min(options, key=lambda option: compute_loss(option[1](fused_scores)))
        stream_scores = (
            smooth(fuse_streams(stream_logits, temperature)) for stream_logits in np.split(logits, logits.shape[1], 1)
        )
        weights = _fit_mixture_weights(np.concatenate([compute_likelihoods(scores) for scores in stream_scores], 1))
    return temperature, weights, similar_glosses


def _fit_mixture_weights(likelihoods: np.ndarray) -> list[float]:
    """Return weights with a mean of 1, by expectation-maximisation on the true glosses' scores (N, streams)."""
    weights = np.ones(likelihoods.shape[1])
    for _ in range(EM_ITERATIONS):
        weights = (likelihoods * weights / (likelihoods @ weights)[:, None]).sum(0) + PRIOR_PSEUDOCOUNT
    return [max(round(weight, 2), MIN_STREAM_WEIGHT) for weight in (weights / weights.mean()).tolist()]


def fit_threshold(scores: np.ndarray, labels: np.ndarray, source_type_ids: np.ndarray, synonyms: SynonymIndex) -> float:
    """Return the lowest threshold on the sign's score that reaches `MIN_CONFIDENT_PRECISION` for every source type.

    A synonym of the label counts as incorrect, as it does in every accuracy.
    """
    predictions = scores.argmax(1)
    top_scores = synonyms.compute_sign_scores(scores, predictions)
    order = np.argsort(-top_scores)
    masks = source_type_ids[order] == np.unique(source_type_ids)[:, None]  # (source types, N)
    correct_counts = (masks & (predictions == labels)[order]).cumsum(1)
    is_precise = (correct_counts >= MIN_CONFIDENT_PRECISION * masks.cumsum(1)).all(0)
    return top_scores[order][is_precise][-1].item() if is_precise.any() else UNREACHABLE_THRESHOLD


def fit_min_similarity(similarities: np.ndarray, labels: np.ndarray) -> float:
    """Return the cosine that `MAX_FALSE_ACCEPTANCE_RATE` of the clips exceed in vocabularies that lack their gloss.

    It is at most the median cosine of the correctly classified clips, so that a model of a few similar signs can
    still be confident. `similarities` is (N, glosses).
    """
    generator, other_similarities = np.random.default_rng(0), similarities.copy()
    np.put_along_axis(other_similarities, labels[:, None], -1, 1)
    vocabularies = (
        generator.permutation(similarities.shape[1])[:SIMULATED_VOCABULARY_SIZE]
        for _ in range(SIMULATED_VOCABULARY_COUNT)
    )
    false_similarities = [other_similarities[:, vocabulary].max(1) for vocabulary in vocabularies]
    min_similarity = np.quantile(false_similarities, 1 - MAX_FALSE_ACCEPTANCE_RATE).item()
    if (is_correct := similarities.argmax(1) == labels).any():
        min_similarity = min(min_similarity, np.median(similarities[is_correct].max(1)).item())
    return max(math.floor(1000 * min_similarity) / 1000, -1.0)
