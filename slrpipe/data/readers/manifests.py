"""Tables with a row for each clip."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from slrpipe.data.discovery import INPUT_SUFFIXES, get_suffix
from slrpipe.data.examples import Example, normalize_split
from slrpipe.data.gloss_formats import GLOSS_COLUMNS, UNAMBIGUOUS_GLOSS_COLUMNS, find_gloss_column
from slrpipe.data.glosses import get_class_names, normalize_gloss
from slrpipe.data.readers.corrections import is_corrections_table, select_labelled_rows
from slrpipe.data.sources import Source
from slrpipe.data.spans import Span, build_span, format_clip_name
from slrpipe.data.values import match_integer, parse_integer, parse_number, parse_seconds
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.utils.logs import get_logger
from slrpipe.utils.tables import (
    COMMENT_PREFIX,
    Row,
    find_column,
    find_columns,
    normalize_column_name,
    read_table,
    unescape_formula,
)

logger = get_logger(__name__)

PATH_COLUMNS = ("path", "file", "filename", "file_name", "video", "video_file", "video_path", "file_path", "clip")
SPLIT_COLUMNS = ("split", "subset", "set")
SIGNER_COLUMNS = tuple(
    f"{word}{suffix}"
    for suffix in ("_id", "id", "", "_name")
    for word in ("signer", "participant", "subject", "person")
)
MILLISECOND_SUFFIXES = ("_ms", "_msec", "_milliseconds")
# In order of precedence: in a table that is converted from MS-ASL, `start` counts frames and `start_time` seconds.
TIME_SUFFIXES = ("_s", "_sec", "_secs", "_seconds", "_in_seconds", *MILLISECOND_SUFFIXES, "")
START_COLUMNS, END_COLUMNS, DURATION_COLUMNS = (
    tuple(f"{word}{infix}{suffix}" for infix in ("_time", "time", "") for suffix in TIME_SUFFIXES for word in words)
    for words in (("start", "begin"), ("end", "stop"), ("duration",))
)
TIME_NAME_PATTERN = re.compile(r"(?:^|_)(?:start|begin|end|stop|onset|offset)(?:_|frame|$)")
THOUSANDS_PATTERN = re.compile(r"[1-9]\d?,\d{3}(?!\d|\.\d)")  # `1,500` is 1.5 or 1500


def read_manifest(path: Path, video_directory: Path, class_names: Sequence[str] | None) -> Iterator[Example]:
    header, rows = _split_header(path, read_table(path))
    path_column, split_column = find_columns(header, PATH_COLUMNS)[0], find_column(header, SPLIT_COLUMNS)
    rows = [row for row in rows if not _is_comment(path, row, path_column, video_directory)]
    if is_corrections := is_corrections_table(header):
        rows, class_names = select_labelled_rows(path, header, rows, path_column), None
    gloss_column = find_gloss_column(header, rows)
    required_columns = {"path": path_column, "gloss": gloss_column, "split": split_column}
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise InputError(f"{row} has more cells than the header: quote a cell that contains the delimiter")
        if not row.get_cell(path_column) and not row.get_cell(gloss_column):
            logger.warning("%s: %s is skipped, since it has no path and no gloss", path, row)
            continue
        for name, column in required_columns.items():
            if column is not None and not row.get_cell(column):
                raise InputError(f"{row} lacks its {name}")
    rows = [row for row in rows if row.get_cell(path_column)]
    # In slrpipe's own tables, `signer` numbers the people in view, and is not an identity.
    is_own_table = is_corrections or find_column(header, ["confident"]) is not None
    number_column = find_column(header, ["signer"]) if is_own_table else None
    id_column = next((column for column in find_columns(header, SIGNER_COLUMNS) if column != number_column), None)
    fps_column = find_column(header, ["fps"]) if is_corrections else None
    glosses = _read_glosses(path, header, rows, gloss_column, class_names)
    for row, gloss, span in zip(rows, glosses, _read_spans(path, header, rows), strict=True):
        name = unescape_formula(row.get_cell(path_column))
        with prefix_errors_with_source(row):
            fps = parse_number(cell.replace(",", "."), "fps") if (cell := row.get_cell(fps_column)) else None
            signer = parse_integer(cell, "signer") if (cell := row.get_cell(number_column)) else None
        source = Source(_resolve_path(video_directory, name), span, fps=fps, signer=signer)
        split = normalize_split(row.get_cell(split_column))
        yield Example(format_clip_name(name, span), gloss, source, split, row.get_cell(id_column))


def _resolve_path(video_directory: Path, name: str) -> Path:
    return (video_directory / name.replace("\\", "/")).absolute()


def _split_header(path: Path, rows: Sequence[Row]) -> tuple[Row, list[Row]]:
    """Return the header and the rows below it, without the repetitions of the header in concatenated files."""
    header_indices = (
        index for index, row in enumerate(rows) if find_columns(row, PATH_COLUMNS) and find_columns(row, GLOSS_COLUMNS)
    )
    if (index := next(header_indices, None)) is None:
        raise InputError("expected a header row with the columns `path` and `gloss`")
    header = rows[index]
    path_column = find_column(header, PATH_COLUMNS)
    for row in rows[:index]:
        if len(row.values) > 1 and not row.is_comment and get_suffix(row.get_cell(path_column)) in INPUT_SUFFIXES:
            raise InputError(f"{row} is above the header, as after sorting: move the header to the top")
    column_names = [normalize_column_name(cell) for cell in header.cells]
    for names in (PATH_COLUMNS, GLOSS_COLUMNS, SPLIT_COLUMNS, SIGNER_COLUMNS, START_COLUMNS, END_COLUMNS):
        if (column := find_column(header, names)) is not None and column_names.count(column_names[column]) > 1:
            logger.warning("%s: only the first of the columns named `%s` is read", path, header.cells[column])
    return header, [row for row in rows[index + 1 :] if row.cells != header.cells]


def _is_comment(path: Path, row: Row, path_column: int, video_directory: Path) -> bool:
    """Distinguish a comment, or a row that is commented out, from a file name that starts with `# `."""
    name = row.get_cell(path_column)
    if not row.is_comment or (name and not path_column and os.path.isfile(_resolve_path(video_directory, name))):
        return False
    if len(row.values) == 1 or get_suffix(name) not in INPUT_SUFFIXES:
        return True
    if not path_column and not os.path.isfile(_resolve_path(video_directory, name.removeprefix(COMMENT_PREFIX))):
        return False
    logger.warning("%s: %s is skipped, since it is commented out", path, row)
    return True


def _read_glosses(
    path: Path, header: Row, rows: Sequence[Row], column: int, class_names: Sequence[str] | None
) -> list[str]:
    """Name a column of integers from `class_names`, unless those integers are glosses, as number signs are."""
    glosses = [normalize_gloss(unescape_formula(row.get_cell(column))) for row in rows]
    labels = [label for label in map(match_integer, glosses) if label is not None]
    if class_names is None or len(labels) < len(glosses):
        return glosses
    are_glosses = set(glosses) <= set(class_names)
    if are_glosses != (column == find_column(header, UNAMBIGUOUS_GLOSS_COLUMNS)):
        meaning = "glosses" if are_glosses else "class indices"
        logger.warning("%s: the numbers in the column `%s` are read as %s", path, header.cells[column], meaning)
    return glosses if are_glosses else get_class_names(labels, class_names)


def _read_spans(path: Path, header: Row, rows: Sequence[Row]) -> Iterator[Span | None]:
    """An empty `start` is the start of the video, and an empty or negative `end` is its end."""
    start_column, end_column = find_column(header, START_COLUMNS), find_column(header, END_COLUMNS)
    has_duration = start_column is not None and end_column is None
    duration_column = find_column(header, DURATION_COLUMNS) if has_duration else None
    columns = (start_column, end_column, duration_column)
    if start_column is None or end_column is None:
        for column, name in enumerate(header.cells):
            if column not in columns and TIME_NAME_PATTERN.search(normalize_column_name(name)):
                logger.warning("%s: the column `%s` is ignored: spans are `start` and `end`, in seconds", path, name)
    cells = (row.get_cell(column) for row in rows for column in columns)
    has_decimal_commas = any("," in cell and "." not in cell and not THOUSANDS_PATTERN.match(cell) for cell in cells)

    def read_seconds(row: Row, column: int | None, default: float) -> float:
        if not (cell := row.get_cell(column)):
            return default
        name = header.get_cell(column)
        if not has_decimal_commas and THOUSANDS_PATTERN.match(cell):
            raise InputError(f"`{name}` is {cell!r}, which is ambiguous: use a decimal point and no digit grouping")
        is_milliseconds = ":" not in cell and normalize_column_name(name).endswith(MILLISECOND_SUFFIXES)
        return parse_seconds(cell, name) / (1000 if is_milliseconds else 1)

    for row in rows:
        with prefix_errors_with_source(row):
            start = read_seconds(row, start_column, 0.0)
            span = build_span(
                start, read_seconds(row, end_column, start + read_seconds(row, duration_column, math.inf))
            )
            if span:
                span.require_valid_order()
        yield span
