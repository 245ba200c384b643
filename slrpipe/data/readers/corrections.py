"""The manifests that `review` writes, which are a log of decisions."""

from collections.abc import Sequence
from pathlib import Path

from slrpipe.errors import InputError
from slrpipe.utils.logs import get_logger
from slrpipe.utils.tables import Row, find_column

logger = get_logger(__name__)

LABELLED_STATUSES = ("accepted", "corrected")
UNLABELLED_STATUSES = ("not_a_sign", "undone")


def is_corrections_table(header: Row) -> bool:
    return all(find_column(header, [name]) is not None for name in ("predicted", "row", "status"))


def select_labelled_rows(path: Path, header: Row, rows: Sequence[Row], path_column: int) -> list[Row]:
    """Return the last decision on each result, if it gives a gloss."""
    key_column, status_column = find_column(header, ["row"]), find_column(header, ["status"])
    decisions: dict[tuple[str, str | int], tuple[Row, str]] = {}
    for row in rows:
        status = "_".join(row.get_cell(status_column).lower().split())
        if status in LABELLED_STATUSES + UNLABELLED_STATUSES:
            decisions[row.get_cell(path_column), row.get_cell(key_column) or row.line_number] = row, status
        elif row is rows[-1]:
            logger.warning("%s: %s is skipped, since its `status` is incomplete, as after a power failure", path, row)
        else:
            raise InputError(f"{row}: expected a `status` among {', '.join(LABELLED_STATUSES + UNLABELLED_STATUSES)}")
    return [row for row, status in decisions.values() if status in LABELLED_STATUSES]
