"""The state of a resumable job, in a hidden SQLite file beside its output.

The table `done` holds an entry for each processed input, and `inputs` identifies the file that the entry came from.
The table `written` holds the SHA-256 of every version of each output file, which distinguishes the job's own output
from a file that the user created or edited.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source
from slrpipe.utils.files import (
    build_concurrent_run_error,
    compute_sha256,
    create_directory,
    get_file_signature,
    hold_lock,
    supports_locks,
    write_atomically,
)

DIGEST_SAMPLE_BYTES = 1 << 20
OPENING_STATEMENTS = (
    "pragma locking_mode = exclusive",  # the lock is held until the connection closes or the process exits
    "begin exclusive",
    "create table if not exists done (name blob primary key, fingerprint text, result text)",
    "create table if not exists inputs (name blob primary key, real_path blob, digest text)",
    "create table if not exists written (name blob, sha256 text, primary key (name, sha256))",
)


class JournalEntry(NamedTuple):
    fingerprint: str  # of the input and the settings. It is empty for a row of `label` that failed
    result: str  # in a format that the job defines

    def get_settings(self) -> str:
        return self.fingerprint.partition(" ")[2]

    def is_current(self, path: str, settings: str) -> bool:
        """Return whether the entry was computed with `settings`, from a file with the size and time of `path`."""
        return self.fingerprint == compute_file_fingerprint(path, settings)


class InputIdentity(NamedTuple):
    """Identifies an input independently of the working directory."""

    real_path: str
    digest: str  # of the content, which identifies a file that was moved. It is empty for an unreadable file

    def matches(self, path: str) -> bool:
        """Return whether `path` is this file, possibly modified, or a copy of it."""
        return self.real_path == os.path.realpath(path) or "" != self.digest == _compute_content_digest(path)


class Journal:
    """Names are stored as bytes, since a file name need not be valid UTF-8. Errors name `path` or `output`."""

    def __init__(self, database: sqlite3.Connection, path: Path, output: Path) -> None:
        self._database, self._path, self._output = database, path, output
        for statement in OPENING_STATEMENTS:
            self._execute(statement)

    def get_entry(self, name: str) -> JournalEntry | None:
        rows = self._execute("select fingerprint, result from done where name = ?", name)
        return JournalEntry(*rows[0]) if rows else None

    def get_identity(self, name: str) -> InputIdentity | None:
        """Return the entry's input, or None if it is unknown, as in a journal of slrpipe 0.4.0."""
        rows = self._execute("select real_path, digest from inputs where name = ?", name)
        return InputIdentity(os.fsdecode(rows[0][0]), rows[0][1]) if rows else None

    def set_entry(self, name: str, fingerprint: str, result: str) -> None:
        self._execute("replace into done values (?, ?, ?)", name, fingerprint, result)

    def set_identity(self, name: str, input_path: str) -> None:
        """Record that the entry `name` belongs to the file that is now at `input_path`."""
        real_path = os.fsencode(os.path.realpath(input_path))
        self._execute("replace into inputs values (?, ?, ?)", name, real_path, _compute_content_digest(input_path))

    def list_names(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._execute("select name from done order by name")]

    def delete_entries(self, names: Iterable[str]) -> None:
        for name in names:
            self._execute("delete from done where name = ?", name)
            self._execute("delete from inputs where name = ?", name)

    def commit(self) -> None:
        with _wrap_database_errors(self._path, self._output):
            self._database.commit()

    @contextmanager
    def write_output(self, path: Path, name: str) -> Iterator[Path]:
        """Yield a temporary path that atomically replaces `path`, subject to `require_writable`.

        Its SHA-256 is committed before the rename, so a rerun after a crash recognises the file as its own output.
        """
        with write_atomically(path, exclusive=True) as temporary_path:
            yield temporary_path
            checksum = compute_sha256(temporary_path)
            self._execute("replace into written values (?, ?)", name, checksum)
            self.commit()
            self.require_writable(path, name)

    def require_writable(self, path: Path, name: str) -> None:
        """Raise `InputError` unless `path` is absent, or identical to a file that `write_output` wrote as `name`."""
        if not os.path.lexists(path):
            return
        if not os.path.isfile(path):
            raise InputError(
                f"{path} is not an ordinary file, and is never overwritten: choose another `out`", "output_conflict"
            )
        with prefix_errors_with_source(path):
            checksum = compute_sha256(path)
        if not self._execute("select 1 from written where name = ? and sha256 = ?", name, checksum):
            raise InputError(
                f"{path} was edited, or was not written by slrpipe, and is never overwritten: choose another `out`",
                "output_conflict",
            )

    def _execute(self, statement: str, name: str | None = None, *values: str | bytes) -> list[Any]:
        with _wrap_database_errors(self._path, self._output):
            return self._database.execute(statement, [] if name is None else [os.fsencode(name), *values]).fetchall()


@contextmanager
def open_journal(path: Path, output: Path) -> Iterator[Journal]:
    """Open or create the journal at `path`, and lock it. If it is locked, the `SlrpipeError` names `output`."""
    create_directory(path.parent)
    with ExitStack() as stack:
        with _wrap_database_errors(path, output):
            if supports_locks(path.parent):
                database = sqlite3.connect(path.absolute(), timeout=0)
            else:  # SQLite would report ENOLCK as SQLITE_BUSY
                stack.enter_context(hold_lock(path, output))
                database = sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)
        journal = Journal(stack.enter_context(closing(database)), path, output)
        yield journal
        journal.commit()


@contextmanager
def _wrap_database_errors(path: Path, output: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise build_concurrent_run_error(output) from error
        raise SlrpipeError(f"{output}: could not update its journal {path} ({error})") from error


def _compute_content_digest(path: str) -> str:
    """Hash the file's size, start and end, so that the cost is bounded. Return "" unless it is a readable file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            byte_count, start = os.fstat(file.fileno()).st_size, file.read(DIGEST_SAMPLE_BYTES)
            file.seek(max(len(start), byte_count - DIGEST_SAMPLE_BYTES))
            return f"{byte_count}:{hashlib.sha256(start + file.read(DIGEST_SAMPLE_BYTES)).hexdigest()}"
    return ""


def compute_file_fingerprint(path: str, settings: str) -> str:
    """Return a string that changes with `settings`, and with the file's size or modification time."""
    try:
        return f"{get_file_signature(Path(path))} {settings}"
    except OSError:
        return "unreadable"
