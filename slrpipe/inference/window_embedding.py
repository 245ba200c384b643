"""Embed the sliding windows of recordings."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from slrpipe.errors import InputError
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.recording_pool import map_recordings
from slrpipe.inference.recording_signs import open_detections
from slrpipe.inference.window_index import WindowIndex
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.worker import run_task_capturing_errors
from slrpipe.pose.signers import number_signers
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, Pose
from slrpipe.preprocessing.geometry import GeometryError
from slrpipe.preprocessing.normalization import NormalizedClip
from slrpipe.preprocessing.preprocessor import preprocess_segment
from slrpipe.preprocessing.profiles import Profile
from slrpipe.preprocessing.windows import cut_windows

# An ensemble runs a batch of the first size on one core, and one of the second on all cores.
WORKER_BATCH_SIZE, PARALLEL_BATCH_SIZE = 16, 64
RECENT_WINDOW_COUNT = 64


def embed_recordings(
    recognizer: Recognizer, paths: Sequence[str], fps: float | None, execution: ExecutionOptions
) -> Iterator[tuple[str, WindowIndex | InputError]]:
    """Yield each path with its index or error. By default, a single recording gets all cores, in this process."""
    if len(paths) == 1 and not (execution.workers or execution.scheduler):
        task = partial(_embed_windows, recognizer, fps=fps, batch_size=PARALLEL_BATCH_SIZE, progress=execution.progress)
        yield paths[0], run_task_capturing_errors(task, Path(paths[0]))
        return
    for batch in map_recordings(recognizer, partial(_embed_windows, fps=fps), paths, execution):
        yield from batch


def _embed_windows(
    recognizer: Recognizer,
    path: Path,
    *,
    fps: float | None,
    batch_size: int = WORKER_BATCH_SIZE,
    progress: bool = False,
) -> WindowIndex:
    """Raise `InputError` if the recording is unreadable, or shows no person."""
    shape = 0, len(recognizer.checkpoint.streams), recognizer.checkpoint.metadata.network.feature_count
    parts = [WindowIndex.create(np.zeros(0, int), np.zeros((0, 2)), np.zeros(shape, np.float32))]
    with open_detections(recognizer.create_sign_detector(1), path, fps, progress=progress) as (detections, estimator):
        windows = _preprocess_windows(cut_windows(number_signers(detections)), recognizer.loader.profile, estimator)
        for batch in itertools.batched(windows, batch_size, strict=False):
            embeddings = recognizer.ensemble.compute_embeddings([clip.joints for _, clip in batch])
            bounds = np.array([(clip.start, clip.end) for _, clip in batch])
            parts.append(WindowIndex.create(np.array([signer for signer, _ in batch]), bounds, embeddings))
    return WindowIndex(*map(np.concatenate, zip(*parts, strict=True)))


def _preprocess_windows(
    windows: Iterable[tuple[int, Pose]], profile: Profile, estimator: str
) -> Iterator[tuple[int, NormalizedClip]]:
    """Skip the windows without signing. Preprocessing crops a window to its motion, so some repeat an earlier one."""
    recent_keys: deque[tuple[int, float, float]] = deque(maxlen=RECENT_WINDOW_COUNT)
    has_person, rejection = False, InputError(NO_PERSON_MESSAGE, "no_person")
    for signer, window in windows:
        try:
            clip = preprocess_segment(replace(window, estimator=estimator), profile)
        except GeometryError as error:
            rejection = error
            continue
        except InputError:
            has_person = True
            continue
        has_person = True
        if clip.start < clip.end and (key := (signer, clip.start, clip.end)) not in recent_keys:
            recent_keys.append(key)
            yield signer, clip
    if not has_person:
        raise rejection
