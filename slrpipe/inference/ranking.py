"""From a vocabulary's scores to each clip's `Result`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from slrpipe.errors import InputError
from slrpipe.inference.results import Prediction, Result
from slrpipe.models.scoring import VocabularyScores

OUT_OF_RANGE_MESSAGE = "its keypoints are too far out of range to be scored"


def rank_scores(
    batch: VocabularyScores, glosses: Sequence[str], topk: int, convert_score: Callable[[float], float] = float
) -> Iterator[Result]:
    """Yield each clip's `topk` best glosses, or an error if its scores are not finite."""
    for row, scores in enumerate(batch.scores):
        if not np.isfinite(scores).all():
            yield Result.from_error(InputError(OUT_OF_RANGE_MESSAGE))
            continue
        indices = np.argsort(-scores, stable=True)[:topk]
        predictions = tuple(
            Prediction(glosses[index], convert_score(scores[index]), batch.synonyms.list_synonyms(index))
            for index in indices
        )
        confident = None if batch.is_confident is None else bool(batch.is_confident[row])
        yield Result(predictions=predictions, confident=confident)
