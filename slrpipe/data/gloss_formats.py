"""Parse the layouts of a gloss list: JSON, a table with a header, a numbered list, or one gloss a line."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slrpipe.data.values import match_integer, parse_integer, parse_json, parse_text
from slrpipe.errors import InputError, prefix_errors_with_source, wrap_parse_errors
from slrpipe.utils.logs import get_logger
from slrpipe.utils.tables import Row, find_columns, read_table, read_text

logger = get_logger(__name__)

UNAMBIGUOUS_GLOSS_COLUMNS = ("gloss", "glosses")
GLOSS_COLUMNS = (*UNAMBIGUOUS_GLOSS_COLUMNS, "label", "sign", "signs", "word", "words", "class", "class_name", "text")
_ID_COLUMNS = """
class_id classid class_index class_idx class_number label_id gloss_id sign_id label class id index idx
number no nr num #
"""
ID_COLUMNS = tuple(_ID_COLUMNS.split())  # in order of precedence
MAX_HEADER_ROW_COUNT = 10
JSON_START_PATTERN = re.compile(r"""\s*[\[{]\s*["'\[{]""")  # a gloss such as `[unclear]` does not match
NUMBERED_LINE_PATTERN = re.compile(r"(\d{1,15})([.):]| -)?\s+(\S.*)")

type GlossPredicate = Callable[[str], bool]


class GlossEntry(NamedTuple):
    gloss: str  # not normalised, and empty if the cell is
    class_id: int | None
    location: Row | str  # for messages


def read_gloss_entries(path: Path, is_known_gloss: GlossPredicate) -> list[GlossEntry]:
    """Return the entries in file order. `is_known_gloss` resolves text that could be read in two ways."""
    text = read_text(path)
    if path.suffix.lower() == ".json" or JSON_START_PATTERN.match(text):
        with wrap_parse_errors("a JSON list of glosses"):
            return list(_parse_json_entries(parse_json(text)))
    rows = [row for row in read_table(path) if not row.is_comment]
    if all(is_known_gloss(_get_line_gloss(row)) for row in rows):
        return [GlossEntry(_get_line_gloss(row), None, row) for row in rows]
    entries = _parse_table_with_header(path, rows)
    if entries is None:
        entries = _parse_numbered_list(path, _split_numbered_lines(rows, is_known_gloss)) or _parse_lines(path, rows)
    if entry := next((entry for entry in entries if "\n" in entry.gloss), None):
        raise InputError(f"{entry.location} has a gloss of several lines: check its quotes")
    return entries


def find_gloss_column(header: Row, rows: Sequence[Row]) -> int:
    """Return the column `gloss`, or else prefer one of text to one of class numbers, as in `label,word`."""
    columns = find_columns(header, UNAMBIGUOUS_GLOSS_COLUMNS) or find_columns(header, GLOSS_COLUMNS)
    return min(columns, key=lambda column: 2 * _count_integers(rows, column) > len(rows))


def _count_integers(rows: Sequence[Row], column: int) -> int:
    return sum(match_integer(row.get_cell(column)) is not None for row in rows)


def _parse_json_entries(document: Any) -> Iterator[GlossEntry]:
    match list(document.values()) if isinstance(document, dict) else None:
        case [list() | dict() as wrapped]:  # as in {"classes": [...]}
            document = wrapped
    if isinstance(document, dict):
        has_id_keys = all(match_integer(key) is not None for key in document)
        is_id_to_gloss = has_id_keys and any(isinstance(value, str) for value in document.values())
        document = [
            {"id": key, "gloss": value} if is_id_to_gloss else {"id": value, "gloss": key}
            for key, value in document.items()
        ]
    if not isinstance(document, list):
        raise InputError("expected a JSON list of glosses, or an object that maps glosses to class numbers")
    for index, item in enumerate(document):
        location = f"entry {index + 1}"
        fields = {key.lower(): value for key, value in item.items()} if isinstance(item, dict) else {"gloss": item}
        gloss_keys = [key for key in (*GLOSS_COLUMNS, "name") if key in fields] or ["gloss"]
        gloss_key = min(gloss_keys, key=lambda key: key != "gloss" and not isinstance(fields[key], str))
        id_key = next((key for key in ID_COLUMNS if key in fields and key != gloss_key), None)
        with prefix_errors_with_source(location):
            class_id = parse_integer(fields[id_key], id_key) if id_key else None
            yield GlossEntry(parse_text(fields.get(gloss_key), gloss_key), class_id, location)


def _is_header(rows: Sequence[Row], index: int) -> bool:
    row = rows[index]
    if any(match_integer(cell) is not None for cell in row.cells):
        return False
    if find_columns(row, UNAMBIGUOUS_GLOSS_COLUMNS):
        return True
    # `sign`, `word` and `class` are glosses too, so they head only a table of several columns.
    is_table = len(row.values) > 1 and all(len(other.cells) > 1 for other in rows[index : index + 2])
    return is_table and bool(find_columns(row, GLOSS_COLUMNS) and (not index or find_columns(row, ID_COLUMNS)))


def _parse_table_with_header(path: Path, rows: Sequence[Row]) -> list[GlossEntry] | None:
    index = next((index for index in range(min(len(rows), MAX_HEADER_ROW_COUNT)) if _is_header(rows, index)), None)
    if index is None:
        return None
    header, data_rows = rows[index], rows[index + 1 :]
    if index and len(header.values) == 1:
        logger.warning("%s: %s is read as a header, and the text above it as a title", path, header)
    data_rows = [row for row in data_rows if row.cells != header.cells or len(header.values) == 1]
    if len(header.cells) == 1:
        return _parse_single_column(data_rows)
    if wide_row := next((row for row in data_rows if any(row.cells[len(header.cells) :])), None):
        raise InputError(f"{wide_row} has more cells than the header: quote a gloss that contains the delimiter")
    gloss_column = find_gloss_column(header, data_rows)
    id_column = _find_id_column(header, data_rows, gloss_column)
    return [GlossEntry(row.get_cell(gloss_column), match_integer(row.get_cell(id_column)), row) for row in data_rows]


def _find_id_column(header: Row, rows: Sequence[Row], gloss_column: int) -> int | None:
    """Return the column that is named as an ID, or else one that holds each number from 0 or from 1 once."""
    for column in find_columns(header, ID_COLUMNS):
        if column != gloss_column and _count_integers(rows, column):
            return column
    # The last is preferred, since pandas writes its row index first.
    for column in reversed(range(min((len(row.cells) for row in rows), default=0))):
        numbers = {match_integer(row.cells[column]) for row in rows}
        if column != gloss_column and numbers in (set(range(len(rows))), set(range(1, len(rows) + 1))):
            is_in_row_order = all(match_integer(row.cells[column]) == index + 1 for index, row in enumerate(rows))
            if 0 in numbers or is_in_row_order:
                return column
            if not re.search("count|freq|clips|videos|samples", header.get_cell(column).lower()):
                raise InputError(f"the column `{header.get_cell(column)}` may hold class numbers: if so, head it `id`")
    return None


def _split_numbered_lines(rows: Sequence[Row], is_known_gloss: GlossPredicate) -> Sequence[Row]:
    """Split `0 book` or `1. book` into two cells, unless the numbers are part of glosses such as `1 dollar`."""
    matches = [NUMBERED_LINE_PATTERN.fullmatch(_get_line_gloss(row)) for row in rows]
    numbered = [match for match in matches if match]
    if 2 * len(numbered) <= len(rows) or all("\t" in match[0] for match in numbered):
        return rows
    numbers = sorted(int(match[1]) for match in numbered)
    if numbers[0] and not all(match[2] or is_known_gloss(match[3]) for match in numbered):
        if len(numbers) < 2 or not all(matches[1:]) or numbers != list(range(1, len(numbers) + 1)):
            return rows
        raise InputError(
            f"the number in `{numbered[0][0][:80]}` may be a class number or part of the gloss: put a tab or a comma "
            "after each class number, or add a first line `gloss`"
        )
    return [
        row._replace(cells=[match[1], match[3]] if match else [_get_line_gloss(row)])
        for row, match in zip(rows, matches, strict=True)
    ]


def _parse_numbered_list(path: Path, rows: Sequence[Row]) -> list[GlossEntry] | None:
    """Parse two columns in either order, of which one holds class numbers."""
    pairs = [row for row in rows if len(row.values) == 2]
    if 2 * len(pairs) <= len(rows) or any(len(row.values) > 2 for row in rows):
        return None
    columns = [column for column, cell in enumerate(pairs[-1].cells) if cell]
    id_column, gloss_column = sorted(columns, key=lambda column: -_count_integers(pairs, column))
    if 2 * _count_integers(pairs, id_column) < len(pairs):
        return None
    entries = [GlossEntry(row.get_cell(gloss_column), match_integer(row.get_cell(id_column)), row) for row in rows]
    first_index = next(index for index, entry in enumerate(entries) if entry.class_id is not None)
    has_class_zero = any(entry.class_id == 0 for entry in entries)
    for row in rows[:first_index]:
        if len(row.values) == 2 and find_columns(row, ID_COLUMNS):
            continue
        if not has_class_zero and (len(row.cells) > 1 and row.get_cell(gloss_column)):
            raise InputError(f"{row} has no class number")
        logger.warning("%s: %s has no class number, and is read as a title", path, row)
    return [
        entry if entry.gloss or entry.class_id is not None else entry._replace(gloss=row.values[0])
        for entry, row in zip(entries[first_index:], rows[first_index:], strict=True)
    ]


def _parse_lines(path: Path, rows: Sequence[Row]) -> list[GlossEntry]:
    """Parse one gloss a line. Lines without a delimiter, other than a title, show that it is not a table."""
    wide_rows = [row for row in rows if len(row.values) > 1]
    is_undelimited = [len(row.cells) == 1 for row in rows]
    if wide_rows and not any(is_undelimited[1:]) and sum(is_undelimited) < len(wide_rows):
        raise _build_layout_error(wide_rows[0])
    if find_columns(rows[0], (*GLOSS_COLUMNS, "id")):
        logger.warning("%s: %s is read as a gloss: if it is a header, change it to `gloss`", path, rows[0])
    return _parse_single_column(rows)


def _parse_single_column(rows: Sequence[Row]) -> list[GlossEntry]:
    if tabbed_row := next((row for row in rows if "\t" in _get_line_gloss(row)), None):
        raise _build_layout_error(tabbed_row)
    return [GlossEntry(_get_line_gloss(row), None, row) for row in rows]


def _get_line_gloss(row: Row) -> str:
    return row.text if len(row.values) > 1 else row.values[0]


def _build_layout_error(row: Row) -> InputError:
    return InputError(f"expected one gloss a line, or a column headed `gloss`, but found {row}")
