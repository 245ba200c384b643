import numpy as np
import pytest

from slrpipe.evaluation.metrics import compute_calibration_error
from slrpipe.models.fusion import fuse_streams
from slrpipe.models.synonyms import SynonymIndex
from slrpipe.training.calibration import (
    MAX_SIMILARITY_WEIGHT,
    fit_fusion,
    fit_min_similarity,
    fit_threshold,
    propose_similar_glosses,
)

GLOSSES = list("abcdefghij")
NO_SYNONYMS = SynonymIndex((), GLOSSES)


def sample_labels(scores, generator):
    return (scores.cumsum(1) > generator.random((len(scores), 1))).argmax(1)


@pytest.mark.parametrize(("seed", "true_temperature"), [(0, 0.5), (2, 1.2), (4, 1.8)])
def test_fit_recovers_generating_temperature(seed, true_temperature):
    generator = np.random.default_rng(seed)
    logits, source_type_ids = 4 * generator.normal(size=(6000, 1, 10)), np.zeros(6000)
    labels = sample_labels(fuse_streams(logits, true_temperature), generator)
    temperature, _, similar_glosses = fit_fusion(logits, labels, source_type_ids, GLOSSES, [{"a": {"b": 0.7}}])
    assert similar_glosses == {}
    assert temperature == pytest.approx(true_temperature, rel=0.13)

    scores = fuse_streams(logits, temperature)
    top_scores, is_correct = scores.max(1), (scores.argmax(1) == labels)
    assert is_correct[top_scores >= fit_threshold(scores, labels, source_type_ids, NO_SYNONYMS)].mean() >= 0.89
    assert compute_calibration_error(top_scores, is_correct) < 0.03
    assert compute_calibration_error(fuse_streams(logits, 3 * true_temperature).max(1), is_correct) > 0.03


@pytest.mark.parametrize("seed", range(3))
def test_fit_recovers_generating_stream_weights(seed):
    generator = np.random.default_rng(seed)
    logits = 4 * generator.normal(size=(3000, 2, 10))
    labels = sample_labels(fuse_streams(logits, 1, (3, 1)), generator)
    _, weights, _ = fit_fusion(logits, labels, np.zeros(3000), GLOSSES, [])
    assert weights == pytest.approx([1.5, 0.5], abs=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_threshold_reaches_precision_on_harder_source_type(seed):
    generator = np.random.default_rng(seed)
    scores, is_hard = fuse_streams(4 * generator.normal(size=(4000, 1, 10)), 1), np.arange(4000) < 1000
    top_scores, predictions = scores.max(1), scores.argmax(1)
    labels = np.where(is_hard, sample_labels(scores, generator), predictions)
    is_confident = top_scores >= fit_threshold(scores, labels, is_hard, NO_SYNONYMS)
    assert 0.89 <= (predictions == labels)[is_confident & is_hard].mean() < 0.9


def test_threshold_is_unreachable_if_no_prediction_is_correct():
    assert fit_threshold(np.eye(2), np.array([1, 0]), np.zeros(2), SynonymIndex((), "ab")) > 1


@pytest.mark.parametrize("gloss_count", [2, 100, 500])
def test_min_similarity_rejects_signs_outside_vocabulary(gloss_count):
    generator = np.random.default_rng(0)
    labels, unknown_similarities = (
        generator.integers(gloss_count, size=2000),
        0.1 * generator.normal(size=(4000, gloss_count - 1)),
    )
    min_similarity = fit_min_similarity(
        np.where(np.eye(gloss_count)[labels], 0.8, generator.normal(0, 0.1, (2000, gloss_count))), labels
    )
    assert 0.01 < (unknown_similarities[:, :100].max(1) >= min_similarity).mean() < 0.03


def test_min_similarity_accepts_half_of_correct_clips_of_similar_signs():
    similarities = np.array([[0.5, 0.49], [0.75, 0.74], [0.875, 0.87], [0.9, 0.95]])
    assert fit_min_similarity(similarities, np.zeros(4, int)) == 0.75


def test_similar_gloss_weights_scale_with_clip_count_ratio():
    clip_counts = {"spoon": 8, "soup": 2, "book": 3, "unseen": 0}
    cosines = np.zeros((4, 4))
    cosines[[0, 1], [1, 0]] = 0.999
    np.fill_diagonal(cosines, -np.inf)
    candidates = propose_similar_glosses(cosines, np.array(list(clip_counts.values())), list(clip_counts))
    reduced_weight = pytest.approx(MAX_SIMILARITY_WEIGHT * clip_counts["soup"] / clip_counts["spoon"], abs=1e-3)
    expected = {"spoon": {"soup": reduced_weight}, "soup": {"spoon": MAX_SIMILARITY_WEIGHT}, "book": {}, "unseen": {}}
    assert candidates[0] == candidates[-1] == expected
