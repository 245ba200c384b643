"""The corrections file: a CSV manifest that is also the log of the decisions.

A decision appends one line, so its cost does not depend on the size of the file. The last line of each `path` and `row`
applies. Compaction, at the start and the end of a session, removes the superseded lines.
"""

import codecs
import csv
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source, treat_errors_as_fatal, wrap_os_errors
from slrpipe.review.identity import RowKey, resolve_path
from slrpipe.review.rows import parse_signer, parse_time, require_span
from slrpipe.utils.files import get_file_signature, hold_lock, require_suffix, write_atomically
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file
from slrpipe.utils.logs import get_logger
from slrpipe.utils.tables import DELIMITERS, Row, escape_formula, read_table, unescape_formula

logger = get_logger(__name__)

Status = Literal["accepted", "corrected", "not_a_sign"]
STATUSES: tuple[Status, ...] = get_args(Status)
UNDONE_STATUS = "undone"
COLUMNS = ("path", "gloss", "start", "end", "signer", "fps", "predicted", "row", "status")


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's label for one row. `start` and `end` are None for a whole clip."""

    status: Status
    gloss: str  # empty for `not_a_sign`
    start: float | None
    end: float | None
    signer: int | None
    fps: float | None
    predicted: str  # the model's top gloss


class CorrectionsFile:
    """The decisions in a file, in the order in which they were made. It is not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.decisions: dict[RowKey, Decision] = {}
        self._directory = os.path.join(path.parent, "")
        self._needs_compaction = False
        with wrap_os_errors(path):
            has_content = path.exists() and (not path.is_file() or path.stat().st_size > 0)
        if has_content:
            with treat_errors_as_fatal(path):
                self._read_decisions()
        self._signature = get_file_signature(path) if path.exists() else None
        self._rewrite()  # an appended line must match the file's delimiter and paths, which an editor may have changed

    def set_decision(self, key: RowKey, decision: Decision | None) -> None:
        """Store `decision` on disk, or cancel the row's decision if it is None. A `SlrpipeError` changes nothing."""
        with wrap_os_errors(self.path):
            self._require_unchanged()
            try:
                _append_durably(self.path, _encode_lines([self._format_line(key, decision)]))
            finally:
                self._signature = get_file_signature(self.path)
        self._apply_decision(key, decision)

    def compact(self) -> None:
        """Remove the superseded lines. If that fails, the file remains a valid log."""
        if self._needs_compaction:
            try:
                self._rewrite()
            except SlrpipeError as error:
                logger.warning("%s", error)

    def _apply_decision(self, key: RowKey, decision: Decision | None) -> None:
        if self.decisions.pop(key, None) or not decision:
            self._needs_compaction = True
        if decision:
            self.decisions[key] = decision

    def _require_unchanged(self) -> None:
        if self._signature != (get_file_signature(self.path) if self.path.exists() else None):
            raise SlrpipeError(f"{self.path}: another program changed it: run `slrpipe review` again to read it")

    def _rewrite(self) -> None:
        lines = [COLUMNS, *(self._format_line(key, decision) for key, decision in self.decisions.items())]
        content = codecs.BOM_UTF8 + _encode_lines(lines)
        with write_atomically(self.path, exclusive=True) as temporary_path:
            temporary_path.write_bytes(content)
            self._require_unchanged()
            if self._signature:
                shutil.copymode(self.path, temporary_path)
        _sync_directory(self.path.parent)
        self._signature, self._needs_compaction = get_file_signature(self.path), False

    def _format_line(self, key: RowKey, decision: Decision | None) -> tuple[object, ...]:
        """The path is relative if the file is below this one's directory, so that the directory can be moved."""
        path = key[0].removeprefix(self._directory).replace(os.sep, "/")
        if not path[0].isalnum() and not os.path.isabs(path):  # it could be read as a formula or a comment
            path = f"./{path}"
        if decision is None:
            return path, "", "", "", "", "", "", key[1], UNDONE_STATUS
        gloss, predicted = escape_formula(decision.gloss), escape_formula(decision.predicted)
        return (
            path,
            gloss,
            decision.start,
            decision.end,
            decision.signer,
            decision.fps,
            predicted,
            key[1],
            decision.status,
        )

    def _read_decisions(self) -> None:
        require_file(self.path, MAX_TEXT_BYTES)
        content = self.path.read_bytes()
        header = re.split(rb"[\r\n]", content, maxsplit=1)[0].decode(errors="replace")
        if tuple(re.findall(r"\w+", header.lower())) != COLUMNS:
            raise InputError(
                f"already exists, and is never overwritten, since its header is not `{','.join(COLUMNS)}`: "
                "name another file"
            )
        last_line = content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :]
        if last_line and last_line != content and not _is_complete_line(last_line):
            logger.warning("%s: its incomplete last line is removed: %s", self.path, last_line.decode(errors="replace"))
            os.truncate(self.path, len(content) - len(last_line))
        for row in read_table(self.path)[1:]:
            with prefix_errors_with_source(row):
                self._apply_decision(*self._parse_line(row))

    def _parse_line(self, row: Row) -> tuple[RowKey, Decision | None]:
        if len(row.cells) < len(COLUMNS) or any(row.cells[len(COLUMNS) :]):
            raise InputError(f"expected {len(COLUMNS)} cells, got {len(row.cells)}")
        path, gloss, start, end, signer, fps, predicted, row_id, status = row.cells[: len(COLUMNS)]
        if not path or not row_id:
            raise InputError("it lacks its `path` or its `row`")
        key = resolve_path(self._directory, _unescape_surrogates(path)), row_id
        if (status := status.lower()) == UNDONE_STATUS:
            return key, None
        if status not in STATUSES:
            raise InputError(f"expected a `status` of {', '.join(STATUSES)} or {UNDONE_STATUS}, got {status!r}")
        if not gloss and status != "not_a_sign":
            raise InputError("it lacks its `gloss`")
        start_time, end_time = parse_time(start, "start") if start else None, parse_time(end, "end") if end else None
        require_span(start_time, end_time)
        return key, Decision(
            status,
            unescape_formula(gloss),
            start_time,
            end_time,
            parse_signer(signer) if signer else None,
            parse_time(fps, "fps") if fps else None,
            unescape_formula(predicted),
        )


@contextmanager
def open_corrections(path: Path) -> Iterator[CorrectionsFile]:
    """Lock and read the corrections file, or create it.

    Raises:
        SlrpipeError: Another server has it open, or `path` is some other file, is malformed, or is not writable.
    """
    require_suffix(path, (".csv",))
    real_path = Path(os.path.realpath(path))
    with hold_lock(real_path.with_name(f".{real_path.name}.lock"), path):
        yield CorrectionsFile(real_path)


def _is_complete_line(line: bytes) -> bool:
    """`status` is the last column, and none of its values is a prefix of another."""
    cells = re.split(f"[{DELIMITERS}]", line.decode(errors="replace"))
    return len(cells) >= len(COLUMNS) and cells[-1].strip('" ').lower() in (*STATUSES, UNDONE_STATUS)


def _encode_lines(lines: Iterable[Iterable[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(lines)
    return buffer.getvalue().encode(errors="backslashreplace")


def _unescape_surrogates(path: str) -> str:
    """Invert `backslashreplace`, for a file name's non-UTF-8 bytes."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), path) if "\\u" in path else path


def _append_durably(path: Path, data: bytes) -> None:
    """Append and synchronise `data`. On an error, such as a full disk, remove the part that was written."""
    byte_count = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        with suppress(OSError):
            os.truncate(path, byte_count)
        raise


def _sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable, where the file system supports that."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
