"""Find where the sign of one example clip occurs in recordings."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slrpipe.data.discovery import Paths, find_inputs
from slrpipe.data.sources import Clip, get_clip_path
from slrpipe.errors import InputError, SlrpipeError
from slrpipe.inference.export import (
    MATCH_COLUMNS,
    RESULT_SUFFIXES,
    SIGN_SUFFIXES,
    require_one_recording,
    write_sign_file,
    write_table,
)
from slrpipe.inference.jobs import open_table_journal
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Match
from slrpipe.inference.window_index import IndexCache, WindowIndex, read_signature
from slrpipe.models.classifier import normalize_vectors
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.preprocessing.windows import STRIDE_BY_DURATION
from slrpipe.utils.files import require_suffix
from slrpipe.utils.logs import get_logger
lazy from slrpipe.inference.window_embedding import embed_recordings

logger = get_logger(__name__)

TABLE_NAME = "search"
PREDICTION_COUNT = 5
# Fractions of the best window's similarity. An overlapping window that reaches the first extends the match's span.
# One that reaches the second shows the same occurrence of the sign, so no other match is centred in it.
MIN_EXTENSION_RATIO, MIN_SUPPRESSION_RATIO = 0.85, 0.6


class Candidate(NamedTuple):
    similarity: float
    path: str
    signer: int
    start: float
    end: float
    embedding: np.ndarray  # (streams, features)


def search(
    example: Clip,
    paths: Paths,
    recognizer: Recognizer | None = None,
    *,
    topk: int = 10,
    out: str | Path | None = None,
    signer: int | None = None,
    fps: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    on_error: Callable[[str, str], object] = lambda path, message: logger.warning("%s: %s", path, message),
) -> list[Match]:
    """Find the parts of recordings that are most similar to an example. The model need not know its sign.

    Each file's embeddings are cached, so a later call, or one after an interruption, reads only new and changed files.

    Args:
        example: A clip of one sign: any input of `Recognizer.recognize`.
        paths: Videos, pose files, and directories of them.
        recognizer: The default is `Recognizer()`. Its vocabulary affects only the matches' `predictions`.
        topk: The number of matches.
        out: A `.csv` or `.jsonl` file to write or, for one recording, `.eaf`, `.vtt` or `.srt`.
        signer: If set, search only this person's signing in each recording.
        fps: The frame rate of every pose file and array, in place of its own or the default of 25.
        workers: The number of worker processes. The default is one for each core, or two for each GPU.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        progress: Show a progress bar on stderr.
        on_error: Called with the path and the error message of each recording that fails. The default logs a warning.

    Returns:
        The best matches, in descending order of `similarity`. Those of one signer in one recording do not overlap.

    Raises:
        InputError: `example` is unusable, as in `Recognizer.recognize`, or every recording failed.
        SlrpipeError: `paths` holds no input, or `out` exists and is not the unmodified output of an earlier search.
    """
    recognizer, recordings = recognizer or Recognizer(), find_inputs(paths).paths
    execution = ExecutionOptions(workers, scheduler, progress)
    for name, value in {"topk": topk, "signer": signer}.items():
        if value is not None and value < 1:
            raise SlrpipeError(f"{name} must be at least 1, got {value}")
    with ExitStack() as stack:
        if output_path := None if out is None else Path(out):
            if require_suffix(output_path, SIGN_SUFFIXES) not in RESULT_SUFFIXES:
                require_one_recording(output_path, len(recordings))
            journal = stack.enter_context(open_table_journal(output_path))
            journal.require_writable(output_path, TABLE_NAME)
        query = _embed_example(recognizer, example, fps)
        best: list[Candidate] = []
        failure_count = 0
        for path, index in _load_indices(recognizer, recordings, fps, execution):
            if isinstance(index, InputError):
                if (failure_count := failure_count + 1) == len(recordings):
                    raise InputError(f"{path}: {index}", index.code)
                on_error(path, str(index))
                continue
            min_similarity = best[-1].similarity if len(best) == topk else -np.inf
            candidates = islice(_find_peaks(path, index, query, signer, min_similarity), topk)
            best = heapq.nsmallest(topk, chain(best, candidates), key=lambda item: (-item.similarity, item.path))
        matches = list(_build_matches(best, recognizer))
        if output_path:
            with journal.write_output(output_path, TABLE_NAME) as temporary_path:
                if output_path.suffix.lower() in RESULT_SUFFIXES:
                    write_table(temporary_path, matches, min(PREDICTION_COUNT, len(recognizer.glosses)), MATCH_COLUMNS)
                else:
                    write_sign_file(temporary_path, matches, recordings[0])
    return matches


def open_window_cache(recognizer: Recognizer, fps: float | None) -> IndexCache:
    return IndexCache(recognizer.hash_settings(STRIDE_BY_DURATION, fps, includes_vocabulary=False))


def _embed_example(recognizer: Recognizer, example: Clip, fps: float | None) -> np.ndarray:
    """Return unit vectors (streams, features). A cached example needs no network."""
    path = get_clip_path(example)
    cache = IndexCache(recognizer.hash_settings("example", fps, includes_vocabulary=False))
    if not isinstance(index := path and cache.read_entry(path), WindowIndex):
        signature = read_signature(path)
        with ThreadPoolExecutor(1) as threads:
            threads.submit(lambda: recognizer.ensemble)  # loaded while the pose is estimated
            embeddings, _ = recognizer.embed_clip(example, fps)
        index = WindowIndex.create(np.ones(1, int), np.zeros((1, 2)), embeddings)
        if path:
            cache.write_entry(path, signature, index)
    return normalize_vectors(index.get_embeddings(0))


def _load_indices(
    recognizer: Recognizer, paths: Sequence[str], fps: float | None, execution: ExecutionOptions
) -> Iterator[tuple[str, WindowIndex | InputError]]:
    """Yield the cached indices, and then the others, each of which is cached as soon as it is complete."""
    cache, signatures = open_window_cache(recognizer, fps), {}
    for path in paths:
        if entry := cache.read_entry(path):
            yield path, entry
        else:
            signatures[path] = read_signature(path)
    if signatures:
        for path, entry in embed_recordings(recognizer, list(signatures), fps, execution):
            cache.write_entry(path, signatures[path], entry)
            yield path, entry


def _find_peaks(
    path: str, index: WindowIndex, query: np.ndarray, signer: int | None, min_similarity: float
) -> Iterator[Candidate]:
    """Yield each occurrence of the sign, in descending order of similarity, by non-maximum suppression."""
    remaining = index.compute_similarities(query).astype(float)
    if signer:
        remaining[index.signers != signer] = -np.inf
    starts, ends = index.bounds.T
    while (similarity := float(remaining.max(initial=-np.inf))) > -np.inf and similarity >= min_similarity:
        row = int(remaining.argmax())
        is_same_signer = index.signers == index.signers[row]
        is_neighbour = is_same_signer & (starts < ends[row]) & (ends > starts[row])
        match_bounds, suppressed_bounds = (
            index.bounds[is_neighbour & (remaining >= min(ratio * similarity, similarity))]
            for ratio in (MIN_EXTENSION_RATIO, MIN_SUPPRESSION_RATIO)
        )
        start, end = float(match_bounds.min()), float(match_bounds.max())
        yield Candidate(similarity, path, int(index.signers[row]), start, end, index.get_embeddings(row))
        centres = (starts + ends) / 2
        is_suppressed = (centres >= suppressed_bounds.min()) & (centres <= suppressed_bounds.max())
        remaining[is_same_signer & (is_suppressed | (starts < end) & (ends > start))] = -np.inf


def _build_matches(candidates: Sequence[Candidate], recognizer: Recognizer) -> Iterator[Match]:
    for similarity, path, signer, start, end, embedding in candidates:
        [result] = recognizer.rank_embeddings(embedding[None], PREDICTION_COUNT)
        yield Match(
            path=path,
            signer=signer,
            start=round(start, 3),
            end=round(end, 3),
            similarity=round(similarity, 4),
            predictions=result.predictions,
            confident=result.confident,
        )
