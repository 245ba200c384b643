"""Groups of glosses that name one sign, such as `father` and `dad`."""

from collections.abc import Sequence

import numpy as np

type SynonymGroups = tuple[tuple[str, ...], ...]  # disjoint

# Below 1, since the top gloss of a sign whose score is split is less often the name that the signer meant.
SYNONYM_WEIGHT = 0.7


class SynonymIndex:
    """The synonyms among `glosses`. A group's other members are ignored."""

    def __init__(self, groups: SynonymGroups, glosses: Sequence[str]) -> None:
        group_indices = {gloss: index for index, group in enumerate(groups) for gloss in group}
        self._sign_ids = np.array([group_indices.get(gloss, -1 - index) for index, gloss in enumerate(glosses)])
        self._glosses = glosses

    def get_mask(self, gloss_indices: np.ndarray | int) -> np.ndarray:
        """Return a mask (..., glosses) of the names of each of `gloss_indices` (...), including its own."""
        return self._sign_ids[gloss_indices, None] == self._sign_ids

    def list_synonyms(self, gloss_index: int) -> tuple[str, ...]:
        return tuple(self._glosses[index] for index in self.get_mask(gloss_index).nonzero()[0] if index != gloss_index)

    def compute_sign_scores(self, scores: np.ndarray, gloss_indices: np.ndarray) -> np.ndarray:
        """Return, for each row of `scores` (N, glosses), its gloss's score plus the weighted scores of the synonyms."""
        own_scores = scores[np.arange(len(scores)), gloss_indices]
        return own_scores + SYNONYM_WEIGHT * (scores.sum(1, where=self.get_mask(gloss_indices)) - own_scores)
