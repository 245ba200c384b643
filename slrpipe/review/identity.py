"""Identify a result row by its file and span, so that its decision survives a reordering of the results."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from slrpipe.errors import SlrpipeError, prefix_errors_with_source
from slrpipe.review.rows import ResultRow
from slrpipe.utils.limits import require_file
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

SAMPLE_ROW_COUNT = 200

type RowKey = tuple[str, str]  # the file's absolute path, and an ID that is unique among the rows of that file


def compute_row_keys(rows: Sequence[ResultRow], results_path: Path, video: Path | None) -> list[RowKey]:
    """Return each row's key. `video` is the file of the rows that have no `path`, and is required if there are any."""
    paths = dict.fromkeys(row.path for row in rows)
    if "" in paths:
        if video is None:
            raise SlrpipeError(f"{results_path}: it has rows with no `path`: name their recording with --video FILE")
        with prefix_errors_with_source(video):
            require_file(video)
    elif video:
        logger.warning("%s is not used, since every row of %s has a `path`", video, results_path)
    directory = _find_base_directory([path for path in paths if path], results_path)
    absolute_paths = {path: resolve_path(directory, path) if path else os.path.abspath(video or "") for path in paths}
    keys: list[RowKey] = []
    occurrence_counts: dict[RowKey, int] = {}
    for row in rows:
        row_id = "clip" if row.start is None else f"s{row.signer or 1}@{row.start:.3f}-{row.end:.3f}"
        key = absolute_paths[row.path], row_id
        count = occurrence_counts[key] = occurrence_counts.get(key, 0) + 1
        keys.append(key if count == 1 else (key[0], f"{row_id}#{count}"))
    return keys


def resolve_path(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, path))


def _find_base_directory(paths: Sequence[str], results_path: Path) -> str:
    """Return the directory in which most of `paths` exist: the working directory, or one above `results_path`.

    The paths are relative to the working directory of the command that wrote them, which the file does not record.
    """
    sample = list(itertools.islice(paths, 0, None, len(paths) // SAMPLE_ROW_COUNT + 1))
    directories = map(str, (Path.cwd(), *results_path.resolve().parents))
    return max(directories, key=lambda directory: sum(os.path.isfile(resolve_path(directory, path)) for path in sample))
