"""Summarise the predictions for labelled clips as accuracy and calibration."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slrpipe.data.signers import list_signer_ids
from slrpipe.evaluation.comparison import Comparison
from slrpipe.evaluation.metrics import (
    compute_calibration_error,
    compute_per_class_accuracy,
    compute_percentage,
    compute_wilson_interval,
    convert_to_percent,
)
from slrpipe.evaluation.predictions import ClipPrediction, count_gloss_pairs, count_trained_on
from slrpipe.models.checkpoint import Checkpoint

TOP_K_VALUES = (1, 5)
MAX_LISTED_CONFUSIONS = 10


@dataclass(frozen=True)
class SubsetAccuracy:
    """The accuracy on some of an evaluation's clips, in percent.

    Attributes:
        clips: The number of clips.
        top1: Top-1 accuracy over them.
        top5: Top-5 accuracy over them.
    """

    clips: int
    top1: float
    top5: float


@dataclass(frozen=True)
class Evaluation:
    """A checkpoint's accuracy and calibration. Accuracies and shares are in percent.

    A clip that fails, or whose gloss the checkpoint lacks, counts as incorrect.

    Attributes:
        clips: The number of clips evaluated.
        top1: Top-1 accuracy over clips.
        top5: Top-5 accuracy over clips.
        per_class_top1: The mean of the glosses' top-1 accuracies.
        per_class_top5: The mean of the glosses' top-5 accuracies.
        intervals: The 95% confidence interval of each of those four accuracies, by field name.
        streams: Each stream's own `top1` and `top5`.
        calibration_error: The expected calibration error of the top score, from 0 to 1.
        confident_share: The share of clips with a confident result. None if the checkpoint is uncalibrated.
        confident_top1: Top-1 accuracy over the confident results. None if there are none.
        outside_vocabulary: The number of clips whose gloss is in the checkpoint but not in the recognizer's
            vocabulary. The fields above exclude them.
        outside_confident: The share of those clips with a confident result. None if there are no such clips, or
            the checkpoint is uncalibrated.
        confusions: The ten most frequent errors, as (true gloss, predicted gloss, count).
        unknown_glosses: The data's glosses that the checkpoint lacks.
        failures: The error message of each unusable clip, by its name.
        usable: The accuracy on the clips that are present and usable. None if there are none.
        signers: The accuracy on each person's clips, by signer ID. It omits clips that have no ID.
        trained_on: The number of clips that the checkpoint was trained on. None if it has no record of them. If
            `trained_on_complete` is false, this is a lower bound.
        trained_on_complete: Whether the checkpoint and all of its ancestors recorded their training clips.
        not_trained_on: The accuracy on the other clips. None if there are none, or `trained_on` is None.
        comparison: The result of `compare`, or None.
    """

    clips: int
    top1: float
    top5: float
    per_class_top1: float
    per_class_top5: float
    intervals: dict[str, tuple[float, float]]
    streams: dict[str, dict[str, float]]
    calibration_error: float
    confident_share: float | None
    confident_top1: float | None
    outside_vocabulary: int
    outside_confident: float | None
    confusions: list[tuple[str, str, int]]
    unknown_glosses: list[str]
    failures: dict[str, str]
    usable: SubsetAccuracy | None
    signers: dict[str, SubsetAccuracy]
    trained_on: int | None
    trained_on_complete: bool
    not_trained_on: SubsetAccuracy | None
    comparison: Comparison | None


def compute_metrics(
    predictions: Sequence[ClipPrediction], checkpoint: Checkpoint, comparison: Comparison | None = None
) -> Evaluation:
    metadata = checkpoint.metadata
    included = [clip for clip in predictions if not clip.is_excluded]
    usable = [clip for clip in included if not clip.result.error]
    true_glosses = np.array([clip.example.gloss for clip in included])
    accuracies, intervals = _compute_accuracies(np.array([clip.ranks[0] for clip in included]), true_glosses)
    top_scores = np.array([clip.result.predictions[0].score for clip in usable])
    is_correct = np.array([clip.is_correct for clip in usable])
    confident_share = compute_percentage([bool(clip.result.confident) for clip in included])
    outside_flags = [clip.result.confident for clip in predictions if clip.is_excluded]
    confusions = [(*pair, count) for pair, count in count_gloss_pairs(included).most_common() if pair[0] != pair[1]]
    trained_on = count_trained_on(included)
    other_clips = [] if trained_on is None else [clip for clip in included if not clip.is_trained_on]
    return Evaluation(
        clips=len(included),
        **accuracies,
        intervals=intervals,
        streams={stream: _compute_top_k(included, column) for column, stream in enumerate(checkpoint.streams, 1)},
        calibration_error=round(compute_calibration_error(top_scores, is_correct), 4) if usable else 0.0,
        confident_share=None if metadata.threshold is None else confident_share,
        confident_top1=compute_percentage([clip.is_correct for clip in usable if clip.result.confident]),
        outside_vocabulary=len(outside_flags),
        outside_confident=compute_percentage([flag for flag in outside_flags if flag is not None]),
        confusions=confusions[:MAX_LISTED_CONFUSIONS],
        unknown_glosses=sorted(set(true_glosses.tolist()) - set(metadata.glosses)),
        failures={clip.example.name: clip.result.error for clip in included if clip.result.error},
        usable=_compute_subset_accuracy(usable) if usable else None,
        signers=_compute_signer_accuracies(included),
        trained_on=trained_on,
        trained_on_complete=bool(metadata.training_clips and metadata.training_clips.complete),
        not_trained_on=_compute_subset_accuracy(other_clips) if other_clips else None,
        comparison=comparison,
    )


def _compute_top_k(predictions: Sequence[ClipPrediction], column: int) -> dict[str, float]:
    """Return `top1` and `top5` by the ranks at index `column`."""
    ranks = np.array([clip.ranks[column] for clip in predictions])
    return {f"top{k}": convert_to_percent((ranks < k).mean()) for k in TOP_K_VALUES}


def _compute_subset_accuracy(predictions: Sequence[ClipPrediction]) -> SubsetAccuracy:
    return SubsetAccuracy(len(predictions), **_compute_top_k(predictions, 0))


def _compute_signer_accuracies(predictions: Sequence[ClipPrediction]) -> dict[str, SubsetAccuracy]:
    clips_by_signer = defaultdict(list)
    for clip in predictions:
        clips_by_signer[clip.example.signer_id].append(clip)
    signer_ids = list_signer_ids(clip.example for clip in predictions)
    return {signer_id: _compute_subset_accuracy(clips_by_signer[signer_id]) for signer_id in signer_ids}


def _compute_accuracies(
    ranks: np.ndarray, true_glosses: np.ndarray
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Return the four accuracies of `Evaluation` and their intervals, in percent, by field name."""
    estimates = {}
    for k in TOP_K_VALUES:
        is_correct = ranks < k
        estimates[f"top{k}"] = float(is_correct.mean()), compute_wilson_interval(is_correct)
        estimates[f"per_class_top{k}"] = compute_per_class_accuracy(is_correct, true_glosses)
    return (
        {name: convert_to_percent(accuracy) for name, (accuracy, _) in estimates.items()},
        {name: (convert_to_percent(low), convert_to_percent(high)) for name, (_, (low, high)) in estimates.items()},
    )
