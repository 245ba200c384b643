"""Find the glosses of a training set that name one sign."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from slrpipe.models.synonyms import SynonymGroups
from slrpipe.preprocessing.normalization import Joints

# The minimum cosine between the mean embeddings of two synonyms. It is lower if a clip is listed under both, as
# dictionaries do, but not zero: the shared clip may show a rare variant of one of them.
MIN_COSINE = 0.9
MIN_SHARED_CLIP_COSINE = 0.6


def find_synonyms(
    cosines: np.ndarray, clips: Sequence[Joints], labels: np.ndarray, glosses: Sequence[str]
) -> SynonymGroups:
    """Cluster `glosses` by complete linkage, so that every two members of a group are synonyms.

    `cosines` (glosses, glosses) compares the mean embeddings of the training `clips`.
    """
    labels_by_clip = defaultdict(set)
    for clip, label in zip(clips, labels.tolist(), strict=True):
        labels_by_clip[hash(clip.tobytes())].add(label)
    is_synonym = cosines >= MIN_COSINE
    for shared_labels in labels_by_clip.values():
        for pair in itertools.permutations(shared_labels, 2):
            is_synonym[pair] = cosines[pair] >= MIN_SHARED_CLIP_COSINE
    groups = {index: [index] for index in range(len(glosses))}  # each gloss's group
    pairs = np.argwhere(np.triu(is_synonym, 1))
    for first, second in pairs[np.argsort(-cosines[*pairs.T], stable=True)].tolist():
        if groups[first] is not groups[second] and is_synonym[np.ix_(groups[first], groups[second])].all():
            merged_group = sorted(groups[first] + groups[second])
            groups |= dict.fromkeys(merged_group, merged_group)
    return tuple(
        tuple(glosses[member] for member in group)
        for index, group in groups.items()
        if len(group) > 1 and group[0] == index
    )
