"""Compare two checkpoints on the same clips, with the same vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slrpipe.data.glosses import respell_glosses
from slrpipe.data.loading import load_dataset
from slrpipe.errors import SlrpipeError
from slrpipe.evaluation.metrics import compute_paired_interval, convert_to_percent
from slrpipe.evaluation.predictions import ClipPrediction, EvaluationSet, count_trained_on
from slrpipe.inference.recognizer import Recognizer
from slrpipe.models.checkpoint import read_metadata
from slrpipe.parallel.options import ExecutionOptions


@dataclass(frozen=True)
class Comparison:
    """Two checkpoints' top-1 accuracy, in percent, on the same clips and among the glosses that both rank.

    Attributes:
        checkpoint: The path of the other checkpoint.
        glosses: The number of glosses that both rank.
        clips: The number of clips compared. It omits those whose gloss only the evaluated recognizer ranks.
        top1: The evaluated checkpoint's accuracy.
        other_top1: The other checkpoint's accuracy.
        difference: `top1` minus `other_top1`, in percentage points.
        interval: The paired 95% confidence interval of `difference`.
        wins: The number of clips on which only the evaluated checkpoint is correct.
        losses: The number of clips on which only the other checkpoint is correct.
        other_trained_on: The number of these clips that the other checkpoint was trained on. None if unknown.
    """

    checkpoint: str
    glosses: int
    clips: int
    top1: float
    other_top1: float
    difference: float
    interval: tuple[float, float]
    wins: int
    losses: int
    other_trained_on: int | None


def resolve_other_recognizer(compare: Recognizer | str | Path, recognizer: Recognizer) -> Recognizer:
    """A path shares the pose options of `recognizer` if both checkpoints name the same estimator."""
    if isinstance(compare, Recognizer):
        return compare
    has_same_estimator = read_metadata(Path(compare)).estimator == recognizer.checkpoint.metadata.estimator
    pose_options = recognizer.loader.pose_options if has_same_estimator else None
    return Recognizer(compare, pose=pose_options, device=recognizer.device)


def find_common_glosses(recognizer: Recognizer, other: Recognizer, data_glosses: set[str]) -> set[str]:
    """Return the glosses of `recognizer` that both rank, or raise `SlrpipeError` if none is in `data_glosses`."""
    common_glosses = set(recognizer.glosses) & set(respell_glosses(other.glosses, recognizer.glosses))
    if common_glosses.isdisjoint(data_glosses):
        raise SlrpipeError(f"{other.checkpoint_path}: none of the data's glosses is in both checkpoints' vocabularies")
    return common_glosses


def compare_recognizers(
    recognizer: Recognizer,
    other: Recognizer,
    clips: EvaluationSet,
    predictions: Sequence[ClipPrediction],
    execution: ExecutionOptions,
) -> Comparison:
    """`clips` and `predictions` are those of `recognizer`, and are reused where they apply."""
    examples = clips.examples
    common_glosses = find_common_glosses(recognizer, other, {example.gloss for example in examples})
    omitted_glosses = set(recognizer.glosses) - common_glosses
    indices = [
        index
        for index, clip in enumerate(predictions)
        if not clip.is_excluded and clip.example.gloss not in omitted_glosses
    ]
    if omitted_glosses:
        predictions = clips.predict_clips(recognizer, list(common_glosses))
    if other.loader != recognizer.loader:
        clips = EvaluationSet(examples, load_dataset(examples, other.loader, execution))
    other_predictions = clips.predict_clips(other, list(common_glosses))

    is_correct = np.array([predictions[index].is_correct for index in indices])
    is_other_correct = np.array([other_predictions[index].is_correct for index in indices])
    win_count, loss_count = int((is_correct > is_other_correct).sum()), int((is_correct < is_other_correct).sum())
    low, high = compute_paired_interval(win_count, loss_count, len(indices))
    return Comparison(
        checkpoint=str(other.checkpoint_path),
        glosses=len(common_glosses),
        clips=len(indices),
        top1=convert_to_percent(is_correct.mean()),
        other_top1=convert_to_percent(is_other_correct.mean()),
        difference=convert_to_percent((win_count - loss_count) / len(indices)),
        interval=(convert_to_percent(low), convert_to_percent(high)),
        wins=win_count,
        losses=loss_count,
        other_trained_on=count_trained_on([other_predictions[index] for index in indices]),
    )
