import numpy as np
import pytest

from slrpipe.models.fusion import SimilarGlossSmoothing, fuse_streams


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(("weights", "expected"), [((), [0.5, 0.5]), ((3.0, 1.0), [0.65, 0.35])])
def test_fusion_is_weighted_mean_of_tempered_softmaxes(weights, expected):
    logits = 2 * np.log([[[0.8, 0.2], [0.2, 0.8]]])
    assert_close(fuse_streams(logits, 2, weights), np.array([expected]))


def test_logit_fusion_is_softmax_of_weighted_mean():
    logits = np.array([[[4.0, 0.0], [0.0, 4.0]]])
    assert_close(fuse_streams(logits, 2, (3.0, 1.0), "logits"), np.array([[np.e, 1]]) / (np.e + 1))


@pytest.mark.parametrize(
    ("glosses", "expected"), [(["spoon", "soup", "book"], [0.64, 0.16, 0.2]), (["spoon", "cow", "book"], [0.8, 0, 0.2])]
)
def test_smoothing_redistributes_scores_only_within_vocabulary(glosses, expected):
    smooth = SimilarGlossSmoothing({"spoon": {"soup": 0.25, "fork": 0.75}}, glosses)
    assert_close(smooth(np.array([[0.8, 0.0, 0.2]])), np.array([expected]))
