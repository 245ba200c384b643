"""Read and write delimited text tables."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from slrpipe.errors import InputError
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

DELIMITERS = "\t;|,"  # the comma loses a tie, since cells contain it too
DELIMITER_SAMPLE_LINE_COUNT = 1000
MAX_LINE_COUNT = 2_000_000
MAX_QUOTED_LENGTH = 100
COMMENT_PREFIX = "# "
CODE_FENCE = "```"  # around a table that was copied from Markdown
NOT_UTF8_MESSAGE = "not UTF-8 text: save it as UTF-8 (in a spreadsheet, as CSV UTF-8)"


class Row(NamedTuple):
    """A record of a table that has at least one non-empty cell."""

    line_number: int  # of its first line, from 1
    cells: list[str]  # stripped
    text: str  # as in the file, stripped

    @property
    def values(self) -> list[str]:
        """The non-empty cells."""
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith((COMMENT_PREFIX, CODE_FENCE)) or self.values == [COMMENT_PREFIX.strip()]

    def get_cell(self, column: int | None) -> str:
        """Return the cell at index `column`, or "" if the row is shorter or `column` is None."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def __str__(self) -> str:
        return f"line {self.line_number} (`{' '.join(self.text[:MAX_QUOTED_LENGTH].split())}`)"


def read_text(path: Path) -> str:
    """Return the content of a UTF-8 file, or raise `InputError`."""
    require_file(path, MAX_TEXT_BYTES)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8_MESSAGE) from None
    if "\0" in text:
        raise InputError(NOT_UTF8_MESSAGE)
    return text


def read_table(path: Path) -> list[Row]:
    """Return the rows that are not empty, comments included. Raise `InputError` for a quote that is not closed."""
    return list(iterate_table(path))


def iterate_table(path: Path) -> Iterator[Row]:
    """Like `read_table`, for a caller that keeps no row."""
    text = read_text(path)
    if text.count("\n") > MAX_LINE_COUNT:
        raise InputError(f"it is past the limit of {MAX_LINE_COUNT:,} lines")
    lines = io.StringIO(text).readlines()
    if declaration := re.match(rf'"?sep=([{DELIMITERS}])', text):  # Excel's
        delimiter, lines[0] = declaration[1], "\n"
    else:
        sample = [line for line in lines[:DELIMITER_SAMPLE_LINE_COUNT] if not line.startswith(COMMENT_PREFIX)]
        delimiter = max(DELIMITERS, key=lambda candidate: sum(candidate in line for line in sample))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            record_lines = lines[start : reader.line_num]
            row = Row(start + 1, list(map(str.strip, cells)), "".join(record_lines).strip())
            if len(record_lines) > 1:
                # Strict parsing also rejects a space after a closing quote, which is harmless within one line.
                next(csv.reader(record_lines, delimiter=delimiter, skipinitialspace=True, strict=True))
                if all(line.count(delimiter) >= max(len(cells) - 1, 1) for line in record_lines):
                    logger.warning("%s: %s: its quotes join %d lines into one row", path, row, len(record_lines))
            if any(row.cells):
                yield row
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {start + 1} has a quote that is not closed, or too long a cell ({error})") from error


def normalize_column_name(name: str) -> str:
    """Convert `Start (s)` to `start_s`, and `ClassId` to `classid`."""
    return "_".join(re.findall(r"[^\W_]+", name.lower())) or name


def find_columns(header: Row, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns that have one of the normalised `names`, in the order of `names`."""
    column_names = [normalize_column_name(cell) for cell in header.cells]
    return [column_names.index(name) for name in names if name in column_names]


def find_column(header: Row, names: Sequence[str]) -> int | None:
    """Return the first index of `find_columns`, or None."""
    return next(iter(find_columns(header, names)), None)


@contextmanager
def open_csv_writer(path: Path) -> Iterator[Callable[[Iterable[object]], object]]:
    """Yield a function that writes a row. Excel needs the byte-order mark to detect UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        yield csv.writer(file).writerow


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell` as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if escape_formula(cell[1:]) == cell and cell else cell
