"""A recognizer's prediction for each labelled clip, and their CSV table."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from slrpipe.data.examples import Example
from slrpipe.data.fingerprints import Fingerprint, compute_fingerprints
from slrpipe.data.loading import LabelledDataset
from slrpipe.data.sources import Source
from slrpipe.inference.export import CONFIDENT_CELLS, format_ranking_cells, format_ranking_header
from slrpipe.inference.ranking import rank_scores
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Result
from slrpipe.inference.vocabulary import select_class_indices
from slrpipe.models.classifier import Classifier
from slrpipe.models.scoring import VocabularyScorer
from slrpipe.utils.files import create_atomically
from slrpipe.utils.tables import escape_formula, open_csv_writer

UNRANKED = 1 << 30  # the rank of the true gloss if the clip failed or the vocabulary lacks the gloss
RANKING_LENGTH = 5
PREDICTION_BATCH_SIZE = 512


@dataclass(frozen=True)
class ClipPrediction:
    example: Example
    result: Result  # the ranking, or the error
    ranks: Sequence[int]  # the true gloss's zero-based rank by the fused scores, then by each stream
    is_excluded: bool = False  # its gloss is in the checkpoint, but not in the recognizer's vocabulary
    is_trained_on: bool | None = None  # None if unknown

    @property
    def is_correct(self) -> bool:
        return self.ranks[0] == 0


@dataclass(frozen=True)
class EvaluationSet:
    """Loaded clips that one or two checkpoints score. Each file is hashed at most once."""

    examples: Sequence[Example]  # in the data's order
    dataset: LabelledDataset

    @cached_property
    def fingerprints(self) -> list[Fingerprint]:
        return compute_fingerprints(self.dataset)

    def predict_clips(self, recognizer: Recognizer, vocabulary: Sequence[str]) -> list[ClipPrediction]:
        """Return a prediction for each of `examples`, among the glosses `vocabulary` of the recognizer's checkpoint."""
        metadata, listed_examples = recognizer.checkpoint.metadata, self.dataset.listed_examples
        scorer = VocabularyScorer(recognizer.checkpoint, select_class_indices(metadata.glosses, vocabulary))
        excluded_glosses = set(metadata.glosses) - set(scorer.glosses)
        matches: Sequence[bool | None] = [None] * len(listed_examples)
        if metadata.training_clips:
            matches = metadata.training_clips.match_fingerprints(self.fingerprints)
        rankings = _rank_clips(recognizer, scorer, self.dataset)
        predictions = {
            id(example): ClipPrediction(example, result, ranks, example.gloss in excluded_glosses, match)
            for example, (result, ranks), match in zip(listed_examples, rankings, matches, strict=True)
        }
        return [predictions[id(example)] for example in self.examples]


def _rank_clips(
    recognizer: Recognizer, scorer: VocabularyScorer, dataset: LabelledDataset
) -> Iterator[tuple[Result, list[int]]]:
    """Yield the result and the ranks of each of `dataset.listed_examples`."""
    labels, no_ranks = dataset.get_labels(scorer.glosses), [UNRANKED] * (1 + len(recognizer.checkpoint.streams))
    classifier = Classifier(recognizer.checkpoint)
    for start in range(0, len(labels), PREDICTION_BATCH_SIZE):
        batch = slice(start, start + PREDICTION_BATCH_SIZE)
        scored = scorer(classifier(recognizer.ensemble.compute_embeddings(dataset.clips[batch])))
        all_ranks = compute_ranks(np.concatenate([scored.scores[:, None], scored.logits], 1), labels[batch])
        for result, ranks in zip(rank_scores(scored, scorer.glosses, RANKING_LENGTH), all_ranks, strict=True):
            yield result, no_ranks if result.error else ranks.tolist()
    yield from ((Result.from_error(error), no_ranks) for _, error in dataset.failures)


def compute_ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the ranks (N, R) of `labels` (N,) in `scores` (N, R, glosses). Ties and NaN count against the label."""
    label_scores = np.take_along_axis(scores, labels[:, None, None], 2)
    return np.where(labels[:, None] < 0, UNRANKED, (~(scores < label_scores)).sum(2) - 1)


def count_gloss_pairs(predictions: Iterable[ClipPrediction]) -> Counter[tuple[str, str]]:
    """Count each (true gloss, predicted gloss) among the clips that have a ranking and are not excluded."""
    return Counter(
        (clip.example.gloss, clip.result.predictions[0].gloss)
        for clip in predictions
        if clip.result.predictions and not clip.is_excluded
    )


def count_trained_on(predictions: Sequence[ClipPrediction]) -> int | None:
    """Return the number of clips that are known to be training clips, or None if nothing is known of any clip."""
    flags = [clip.is_trained_on for clip in predictions if clip.is_trained_on is not None]
    return sum(flags) if flags else None


def write_prediction_table(predictions: Sequence[ClipPrediction], path: Path) -> None:
    topk = max(1, *(len(clip.result.predictions) for clip in predictions))
    header = ["path", "start", "end", "signer_id", "label", "rank", *format_ranking_header(topk)]
    with create_atomically(path) as temporary_path, open_csv_writer(temporary_path) as write_row:
        write_row([*header, "trained_on", "excluded", "error", "code"])
        for clip in predictions:
            example, result, rank = clip.example, clip.result, clip.ranks[0]
            write_row(
                [
                    *_format_source_cells(example),
                    *map(escape_formula, (example.signer_id, example.gloss)),
                    "" if rank == UNRANKED else rank + 1,
                    *format_ranking_cells(result, topk),
                    *(CONFIDENT_CELLS[flag] for flag in (clip.is_trained_on, clip.is_excluded)),
                    escape_formula(result.error or ""),
                    result.code or "",
                ]
            )


def _format_source_cells(example: Example) -> list[object]:
    """Return the path as the data set spells it, and the span's start and end."""
    if not isinstance(example.source, Source) or not (span := example.source.span):
        return [escape_formula(example.name), "", ""]
    bounds = (round(seconds, 3) if math.isfinite(seconds) else "" for seconds in (span.start, span.end))
    return [escape_formula(example.name.removesuffix(f", {span}")), *bounds]
