"""Read the `.csv` or `.jsonl` rows of `recognize`, `spot` or `search`."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import msgspec

from slrpipe.data.values import match_integer, parse_seconds
from slrpipe.errors import InputError, prefix_errors_with_source, summarize_error
from slrpipe.utils.limits import MAX_DURATION_SECONDS
from slrpipe.utils.tables import Row, find_column, iterate_table, normalize_column_name, read_text, unescape_formula

RESULTS_DESCRIPTION = "the rows of `recognize`, `spot` or `search`"
SCALAR_COLUMNS = ("path", "signer", "start", "end", "confident", "similarity", "annotation", "error", "synonyms")
CONFIDENT_VALUES = {"yes": True, "true": True, "no": False, "false": False}

type Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_DURATION_SECONDS)]


# msgspec decodes and validates these five times as fast as `json` and dataclasses do.
class Candidate(msgspec.Struct, gc=False):
    gloss: str
    score: float
    synonyms: tuple[str, ...] = ()


class ResultRow(msgspec.Struct, gc=False):
    """The union of the commands' fields. `start` and `end` are None for a whole clip."""

    path: str = ""
    signer: Annotated[int, msgspec.Meta(ge=1)] | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    predictions: list[Candidate] | None = None
    confident: bool | None = None
    similarity: float | None = None
    annotation: str | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        if self.predictions is None and not self.error:
            raise InputError("it has neither `predictions` nor `error`")
        require_span(self.start, self.end)

    @property
    def top_gloss(self) -> str:
        return self.predictions[0].gloss if self.predictions else ""

    @property
    def confidence(self) -> float:
        """The sort key of "least confident first". A row with nothing to accept is last."""
        if self.similarity is not None:
            return self.similarity
        return self.predictions[0].score if self.predictions else math.inf


def require_span(start: float | None, end: float | None) -> None:
    """Raise `InputError` unless both times are None, or they are in order."""
    is_valid = end is None if start is None else end is not None and 0 <= start <= end <= MAX_DURATION_SECONDS
    if not is_valid:
        raise InputError(f"expected 0 <= `start` <= `end` in seconds, or neither, got {start} and {end}")


def read_result_rows(path: Path) -> list[ResultRow]:
    """Return the rows in file order, or raise an `InputError` that names `path`."""
    with prefix_errors_with_source(path):
        match path.suffix.lower():
            case ".jsonl":
                rows = list(_read_json_lines(path))
            case ".csv":
                rows = list(_read_csv_rows(path))
            case _:
                raise InputError(f"expected a .csv or .jsonl file with {RESULTS_DESCRIPTION}")
        if not rows:
            raise InputError("it has no rows to review")
    return rows


def _read_json_lines(path: Path) -> Iterator[ResultRow]:
    decoder = msgspec.json.Decoder(ResultRow)
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if "\\" in line:
                yield _decode_escaped_line(line)
            elif line and not line.isspace():
                yield decoder.decode(line)
        except (InputError, ValueError, RecursionError) as error:
            message = f"line {line_number} is not one of {RESULTS_DESCRIPTION}: {summarize_error(error)}"
            raise InputError(message) from error


def _decode_escaped_line(line: str) -> ResultRow:
    """msgspec's decoder rejects the lone surrogates that represent a file name's non-UTF-8 bytes."""
    if "\\u0000" in line:
        raise InputError("it contains a null character")
    return (
        msgspec.convert(json.loads(line), ResultRow) if "\\udc" in line else msgspec.json.decode(line, type=ResultRow)
    )


def _read_csv_rows(path: Path) -> Iterator[ResultRow]:
    table = iterate_table(path)
    if (header := next((row for row in table if _is_header(row)), None)) is None:
        raise InputError(f"expected {RESULTS_DESCRIPTION}, below a header with the columns `gloss` and `score`")
    parse_cells = _create_cell_parser([normalize_column_name(cell) for cell in header.cells])
    for row in table:
        if row.cells == header.cells or (row.cells[0].startswith(("#", "`")) and len(row.values) == 1):
            continue
        try:
            yield parse_cells(row.cells)
        except (InputError, ValueError) as error:
            raise InputError(f"{row}: {error}") from error


def _is_header(row: Row) -> bool:
    return find_column(row, ["gloss"]) is not None and find_column(row, ["score"]) is not None


def _create_cell_parser(names: list[str]) -> Callable[[list[str]], ResultRow]:
    """Return a parser for the rows below a header with these normalised column `names`."""
    ranks = sorted(int(match[1]) for name in names if (match := re.fullmatch(r"gloss_(\d{1,6})", name)))
    suffixes = [suffix for suffix in ("", *(f"_{rank}" for rank in ranks)) if f"score{suffix}" in names]
    candidate_columns = [(names.index(f"gloss{suffix}"), names.index(f"score{suffix}")) for suffix in suffixes]
    # A row is padded with empty cells, the last of which stands for an absent column.
    get_fields = itemgetter(*(names.index(name) if name in names else -1 for name in SCALAR_COLUMNS))
    # These values repeat, and a cache lookup is several times as fast as a call.
    get_gloss, get_score, get_signer = cache(unescape_formula), cache(_parse_score), cache(parse_signer)

    def parse_cells(cells: list[str]) -> ResultRow:
        if len(cells) > len(names) and any(cells[len(names) :]):
            raise InputError("it has more cells than the header: quote a cell that contains the delimiter")
        cells = [*cells, *[""] * (len(names) - len(cells)), ""]
        path, signer, start, end, confident, similarity, annotation, error, synonyms = get_fields(cells)
        predictions = [
            Candidate(get_gloss(cells[gloss_column]), get_score(cells[score_column]))
            for gloss_column, score_column in candidate_columns
            if cells[gloss_column]
        ]
        if predictions and synonyms:
            predictions[0].synonyms = tuple(get_gloss(synonyms).split("; "))
        return ResultRow(
            unescape_formula(path),
            get_signer(signer) if signer else None,
            parse_time(start, "start") if start else None,
            parse_time(end, "end") if end else None,
            predictions,
            CONFIDENT_VALUES.get(confident.lower()),
            get_score(similarity) if similarity else None,
            get_gloss(annotation) or None,
            error or None,
        )

    return parse_cells


def _parse_score(cell: str) -> float:
    try:
        if -1 <= (score := float(cell.replace(",", "."))) <= 1:
            return score
    except ValueError:
        pass
    raise InputError(f"expected a score or similarity of at most 1, such as 0.85, got {cell!r}")


def parse_signer(cell: str) -> int:
    if not (signer := int(cell) if cell.isdecimal() else match_integer(cell)):
        raise InputError(f"expected a number from 1 for `signer`, got {cell!r}")
    return signer


def parse_time(cell: str, name: str) -> float:
    """Like `parse_seconds`, with a fast path for the form that slrpipe writes."""
    return float(cell) if cell.replace(".", "", 1).isdecimal() else parse_seconds(cell, name)
