"""Run a task that needs a `Recognizer` on whole recordings, in worker processes or on a cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from slrpipe.errors import InputError, SlrpipeError
from slrpipe.inference.recognizer import Recognizer
from slrpipe.models.checkpoint import BUNDLED_CHECKPOINT
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.pose.options import PoseOptions
from slrpipe.utils.heartbeat import send_heartbeat
from slrpipe.utils.progress import open_progress_bar

_loading_lock = threading.Lock()  # `lru_cache` alone loads one for each concurrent caller


class RecognizerReference(NamedTuple):
    """What a worker needs to load its own `Recognizer`. The weights are too large to send with each recording."""

    checkpoint_path: Path | None  # None for the bundled model, whose path differs between machines
    checksum: str
    vocabulary: tuple[str, ...] | None
    pose_options: PoseOptions


def map_recordings[Output](
    recognizer: Recognizer,
    task: Callable[[Recognizer, Path], Output],
    paths: Sequence[str],
    execution: ExecutionOptions,
) -> Iterator[list[tuple[str, Output | InputError]]]:
    """Yield each path with its output or error, in order, in batches of those that finished together."""
    if not paths:
        return
    reference = RecognizerReference(
        None if recognizer.checkpoint_path == BUNDLED_CHECKPOINT else recognizer.checkpoint_path.absolute(),
        recognizer.checksum,
        None if tuple(recognizer.glosses) == recognizer.checkpoint.metadata.glosses else tuple(recognizer.glosses),
        recognizer.loader.pose_options,
    )
    remaining_paths = iter(paths)
    with (
        recognizer.open_pool(execution) as pool,
        open_progress_bar("Recordings", len(paths), show=execution.progress) as advance,
    ):
        for batch in pool.map_ordered(partial(_run_task, reference, task), (Path(path).absolute() for path in paths)):
            yield [(next(remaining_paths), output) for output in batch]
            advance(len(batch))


def _run_task[Output](reference: RecognizerReference, task: Callable[[Recognizer, Path], Output], path: Path) -> Output:
    send_heartbeat(waiting=True)  # compiling the networks can take longer than the stall timeout
    with _loading_lock:
        recognizer = _load_recognizer(reference)
    send_heartbeat()
    return task(recognizer, path)


@lru_cache(maxsize=1)
def _load_recognizer(reference: RecognizerReference) -> Recognizer:
    recognizer = Recognizer(reference.checkpoint_path, vocabulary=reference.vocabulary, pose=reference.pose_options)
    if recognizer.checksum != reference.checksum:
        raise SlrpipeError(f"{recognizer.checkpoint_path}: a worker's checkpoint differs from the one that was loaded")
    _ = recognizer.ensemble
    return recognizer
