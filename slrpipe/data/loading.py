"""Load and preprocess listed examples, and report those that fail."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from slrpipe.data.examples import Example
from slrpipe.data.glosses import normalize_gloss
from slrpipe.data.recordings import is_annotated_span, load_sources
from slrpipe.data.sources import ClipLoader, Source
from slrpipe.data.workers import open_pose_pool
from slrpipe.errors import InputError, SlrpipeError
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import WorkerPool
from slrpipe.parallel.worker import run_task_capturing_errors
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.preprocessor import preprocess_stored_clip
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.utils.logs import get_logger
from slrpipe.utils.progress import iterate_with_progress

logger = get_logger(__name__)


@dataclass(frozen=True)
class LabelledDataset:
    clips: list[Joints]
    examples: list[Example]  # one for each clip
    failures: list[tuple[Example, InputError]]

    @property
    def listed_examples(self) -> list[Example]:
        """The usable examples, then the failed ones."""
        return [*self.examples, *(example for example, _ in self.failures)]

    def get_labels(self, glosses: Sequence[str]) -> np.ndarray:
        """Return each clip's index in `glosses`, or -1."""
        indices = {normalize_gloss(gloss): index for index, gloss in enumerate(glosses)}
        return np.array([indices.get(normalize_gloss(example.gloss), -1) for example in self.examples])

    def exclude_duplicates_of(self, other: LabelledDataset) -> LabelledDataset:
        """Return the clips that `other` does not have under the same gloss."""
        excluded_hashes = set(other._hash_clips())
        indices = [index for index, clip_hash in enumerate(self._hash_clips()) if clip_hash not in excluded_hashes]
        return replace(
            self, clips=[self.clips[index] for index in indices], examples=[self.examples[index] for index in indices]
        )

    def _hash_clips(self) -> Iterator[int]:
        return (hash((clip.tobytes(), example.gloss)) for clip, example in zip(self.clips, self.examples, strict=True))


def load_dataset(examples: Sequence[Example], loader: ClipLoader, execution: ExecutionOptions) -> LabelledDataset:
    """Preprocess `examples`, caching the poses of videos. Raise `SlrpipeError` if none is usable."""
    with open_pose_pool(loader.pose_options, execution) as pool:
        indexed_clips = _load_clips(examples, replace(loader, use_cache=True), pool)
        clips = dict(iterate_with_progress("Reading clips", indexed_clips, len(examples), show=execution.progress))
    dataset = LabelledDataset([], [], [])
    for index, example in enumerate(examples):
        if isinstance(clip := clips[index], InputError):
            dataset.failures.append((example, clip))
        else:
            dataset.clips.append(clip)
            dataset.examples.append(example)
    _report_failures(dataset)
    if not dataset.clips:
        raise SlrpipeError("no clip is usable")
    return dataset


def _load_clips(
    examples: Sequence[Example], loader: ClipLoader, pool: WorkerPool
) -> Iterator[tuple[int, Joints | InputError]]:
    """Yield each example's index and clip. The annotated spans of one recording are one task."""
    tasks: dict[Path | int, dict[int, Source]] = defaultdict(dict)
    for index, example in enumerate(examples):
        if isinstance(source := example.source, Source):
            tasks[source.path if is_annotated_span(source) else index][index] = source
    batches = pool.map_ordered(partial(load_sources, loader), [list(task.values()) for task in tasks.values()])
    preprocess = partial(preprocess_stored_clip, profile=loader.profile)
    for index, example in enumerate(examples):
        if isinstance(example.source, StoredJoints):
            yield index, run_task_capturing_errors(preprocess, example.source)
    for task, loaded in zip(tasks.values(), chain.from_iterable(batches), strict=True):
        if isinstance(loaded, InputError):
            yield from ((index, loaded) for index in task)
            continue
        for tier, signer in loaded.inferred_signers.items():
            message = "%s shows several people, and signer %d moves most in the tier %r: override that with --signer"
            logger.warning(message, next(iter(task.values())).path, signer, tier)
        yield from zip(task, loaded.clips, strict=True)


def _report_failures(dataset: LabelledDataset) -> None:
    """The spans of an unreadable recording share one error, which is logged once."""
    examples_by_error = defaultdict(list)
    for example, error in dataset.failures:
        examples_by_error[error].append(example)
    for error, [example, *others] in examples_by_error.items():
        logger.warning("%s%s: %s", example.name, f", and {len(others):,} other spans" if others else "", error)
    if dataset.failures:
        counts = f"{len(dataset.failures):,}", f"{len(dataset.listed_examples):,}"
        logger.warning("%s of %s clips are missing or unusable", *counts)
