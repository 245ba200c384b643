import itertools

import numpy as np
import pytest

from slrpipe.training.synonyms import MIN_COSINE, find_synonyms


def test_shared_clip_makes_synonyms_only_of_similar_glosses():
    glosses = ["dad", "father", "cut", "wood", "soup", "spoon", "jail", "prison"]
    cosines = np.kron(np.diag([0.7, 0.3, 0.7, 0.95]), [[0, 1], [1, 0]])
    clips = [np.full(3, value) for value in (1, 1, 2, 2, 3, 4, 5, 6)]
    assert find_synonyms(cosines, clips, np.arange(8), glosses) == (("dad", "father"), ("jail", "prison"))


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_disjoint_and_all_their_pairs_are_similar(seed):
    angles = np.random.default_rng(seed).uniform(0, 2 * np.pi, 40)
    cosines = np.cos(angles[:, None] - angles)
    groups = find_synonyms(cosines, list(angles), np.arange(40), range(40))
    members = list(itertools.chain(*groups))
    assert len(members) == len(set(members)) > 30
    assert all(cosines[np.ix_(group, group)].min() >= MIN_COSINE for group in groups)
