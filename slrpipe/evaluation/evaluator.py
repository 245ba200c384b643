"""Evaluate a checkpoint on labelled clips."""

from collections.abc import Sequence
from pathlib import Path

from slrpipe.data.datasets import DatasetSpec, TierNames, select_examples
from slrpipe.data.discovery import Paths
from slrpipe.data.examples import respell_examples
from slrpipe.data.glosses import read_class_list
from slrpipe.data.loading import load_dataset
from slrpipe.errors import SlrpipeError
from slrpipe.evaluation.comparison import compare_recognizers, find_common_glosses, resolve_other_recognizer
from slrpipe.evaluation.confusion import write_confusion_matrix
from slrpipe.evaluation.predictions import EvaluationSet, count_gloss_pairs, write_prediction_table
from slrpipe.evaluation.report import Evaluation, compute_metrics
from slrpipe.inference.recognizer import Recognizer
from slrpipe.models.checkpoint import CheckpointMetadata
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.utils.files import require_new_path, require_suffix


def evaluate(
    data: Paths,
    recognizer: Recognizer | None = None,
    *,
    split: str = "test",
    videos: str | Path | None = None,
    tier: TierNames = (),
    signer: int | None = None,
    glosses: str | Path | None = None,
    confusion: str | Path | None = None,
    out: str | Path | None = None,
    compare: Recognizer | str | Path | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Evaluation:
    """Measure a recognizer's accuracy and calibration on labelled clips.

    Args:
        data: One or more data sets: directories with a subdirectory for each gloss, manifests, `.eaf` files or
            directories of them, WLASL or MS-ASL annotations, keypoint sets, or the DSTA-SLR release's arrays.
        recognizer: The recognizer to evaluate. The default uses the bundled model.
        split: The split to evaluate, or several joined by `+`, if `data` has more than one.
        videos: The directory of the clips that a manifest or an annotation file names, or one `.eaf` file's video.
        tier: The tier of `.eaf` files that holds the glosses, or several.
        signer: The person who signs `tier`, numbered as in `spot`. The default is whoever moves most in its spans.
        glosses: A gloss list file that names numeric labels. The default is the checkpoint's gloss list.
        confusion: A `.png` file to create, with the confusion matrix.
        out: A `.csv` file to create, with a [row for each clip](training.md#predictions).
        compare: Another recognizer or `.safetensors` file, to score on the same clips with its own preprocessing.
        workers: The number of worker processes that read clips. The default is one for each core, or two for each GPU.
        progress: Show a progress bar on stderr.

    Returns:
        The metrics.

    Raises:
        SlrpipeError: `data` is unreadable, has no usable clip or no gloss in the vocabulary, `confusion` or `out`
            already exists or has another suffix, or `compare` is unreadable or has none of the evaluated glosses.
    """
    recognizer = recognizer or Recognizer()
    metadata = recognizer.checkpoint.metadata
    for output_path, suffix in ((confusion, ".png"), (out, ".csv")):
        if output_path:
            require_suffix(Path(output_path), [suffix])
            require_new_path(Path(output_path))
    other = resolve_other_recognizer(compare, recognizer) if compare else None
    spec = DatasetSpec(data, split, videos, _resolve_class_names(glosses, metadata), tier, signer)
    examples = respell_examples(select_examples(spec), metadata.glosses)
    data_glosses = {example.gloss for example in examples}
    if data_glosses.isdisjoint(recognizer.glosses):
        raise SlrpipeError(f"none of the data's glosses, such as {examples[0].gloss!r}, is in the vocabulary")
    if other:
        find_common_glosses(recognizer, other, data_glosses)  # fail before any clip is read
    execution = ExecutionOptions(workers, progress=progress)
    clips = EvaluationSet(examples, load_dataset(examples, recognizer.loader, execution))
    predictions = clips.predict_clips(recognizer, recognizer.glosses)
    comparison = compare_recognizers(recognizer, other, clips, predictions, execution) if other else None
    if out:
        write_prediction_table(predictions, Path(out))
    if confusion:
        write_confusion_matrix(count_gloss_pairs(predictions), Path(confusion))
    return compute_metrics(predictions, recognizer.checkpoint, comparison)


def _resolve_class_names(class_list_path: str | Path | None, metadata: CheckpointMetadata) -> Sequence[str] | None:
    if class_list_path:
        return read_class_list(Path(class_list_path))
    # A checkpoint that was trained on unnamed numeric labels has those numbers as its glosses.
    return None if all(map(str.isdecimal, metadata.glosses)) else metadata.glosses
