import numpy as np
import pytest

from slrpipe.inference.ranking import rank_scores
from slrpipe.models.checkpoint import Checkpoint, CheckpointMetadata
from slrpipe.models.config import NetworkConfig
from slrpipe.models.scoring import VocabularyScorer

NETWORK = NetworkConfig(embedding=8)


@pytest.mark.parametrize(
    ("cosines", "class_indices", "min_similarity", "expected"),
    [
        pytest.param([0.1, 0.2, 0.7], [0, 1, 2], 0.5, True, id="match"),
        pytest.param([0.1, 0.2, 0.7], [2], 0.5, True, id="match in vocabulary of one"),
        pytest.param([0.1, 0.68, 0.7], [0, 1, 2], 0.5, False, id="below threshold"),
        pytest.param([0.1, 0.68, 0.7], [0, 1], 0.5, True, id="similar gloss outside vocabulary"),
        pytest.param([0.1, 0.6, 0.8], [0, 1], 0.5, False, id="better gloss outside vocabulary"),
        pytest.param([0.1, 0.6, 0.8], [1], None, False, id="better gloss outside vocabulary of one"),
        pytest.param([0.0, 0.0, 0.4], [0, 1, 2], 0.5, False, id="below min_similarity"),
        pytest.param([0.0, 0.0, 0.4], [0, 1, 2], None, True, id="no min_similarity"),
    ],
)
def test_confident_requires_threshold_unrestricted_score_and_similarity(
    cosines, class_indices, min_similarity, expected
):
    metadata = CheckpointMetadata(
        glosses=("a", "b", "c"),
        network=NETWORK,
        profile="slrpipe",
        estimator="blaze",
        threshold=0.9,
        min_similarity=min_similarity,
    )
    scorer = VocabularyScorer(Checkpoint(metadata, {"joint": {}, "bone": {}}), class_indices)
    logits = NETWORK.cosine_scale * np.array([[cosines] * 2])
    assert scorer(logits).is_confident.tolist() == [expected]


@pytest.mark.parametrize(
    ("class_indices", "synonyms", "is_confident", "top_synonyms"),
    [
        pytest.param([0, 1, 2], (), False, (), id="no synonyms"),
        pytest.param([0, 1, 2], (("dad", "father"),), True, ("dad",), id="the score is split between names"),
        pytest.param([0, 1, 2], (("book", "father"),), False, ("book",), id="the rival is another sign"),
        pytest.param([0, 2], (("dad", "father"),), True, (), id="the synonym is outside the vocabulary"),
    ],
)
def test_confident_applies_to_sign_and_ranking_lists_synonyms(class_indices, synonyms, is_confident, top_synonyms):
    metadata = CheckpointMetadata(
        glosses=("book", "dad", "father"),
        network=NETWORK,
        profile="slrpipe",
        estimator="blaze",
        threshold=0.8,
        synonyms=synonyms,
    )
    scorer = VocabularyScorer(Checkpoint(metadata, {"joint": {}}), class_indices)
    [result] = rank_scores(scorer(NETWORK.cosine_scale * np.array([[[0.1, 0.68, 0.7]]])), scorer.glosses, 1)
    assert (result.confident, result.predictions[0].gloss) == (is_confident, "father")
    assert result.predictions[0].synonyms == top_synonyms
