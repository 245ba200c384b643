"""The errors that a user can cause and correct, and the context managers that raise them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

MAX_SUMMARY_LENGTH = 160

type ErrorCode = Literal[
    "unreadable",
    "too_large",
    "invalid_input",
    "no_person",
    "not_upright",
    "no_sign",
    "multiple_signs",
    "unknown_gloss",
    "output_conflict",
    "worker_failed",
]


class SlrpipeError(Exception):
    """An error whose message is one line, suitable for display without a traceback."""


class InputError(SlrpipeError):
    """One input is unusable. A job over many files records the error and continues.

    Args:
        message: The reason, in English. Its wording may change.
        code: The kind of error, as a [stable string](commands.md#error-codes). It is also the attribute `code`.
    """

    def __init__(self, message: str, code: ErrorCode = "unreadable") -> None:
        super().__init__(message)
        self.code = code


class StorageError(SlrpipeError, OSError):
    """The file system rejected an operation, as on a full disk. It has the attributes of an `OSError`."""

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"


@contextmanager
def wrap_os_errors(path: os.PathLike[str], *, temporary_path: os.PathLike[str] | None = None) -> Iterator[None]:
    """Convert an `OSError` to a `StorageError`, which names `path` if the error names no file or `temporary_path`."""
    try:
        yield
    except OSError as error:
        file_name = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else None
        if not file_name or (temporary_path and os.path.abspath(file_name) == os.path.abspath(temporary_path)):
            file_name = os.fspath(path)
        raise StorageError(error.errno, error.strerror or summarize_error(error), file_name) from error


@contextmanager
def prefix_errors_with_source(source: object) -> Iterator[None]:
    """Raise each `InputError` or `OSError` of the block as an `InputError` whose message starts with `source`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}", error.code) from error
    except StorageError:  # it already names its file, which need not be `source`
        raise
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from error


@contextmanager
def treat_errors_as_fatal(source: object) -> Iterator[None]:
    """Like `prefix_errors_with_source`, but raise `SlrpipeError`, for a file that the whole job depends on."""
    try:
        with prefix_errors_with_source(source):
            yield
    except InputError as error:
        raise SlrpipeError(str(error)) from error


@contextmanager
def wrap_parse_errors(expected_format: str) -> Iterator[None]:
    """Convert any exception to an `InputError`, since parsers raise arbitrary types on corrupt or foreign files."""
    try:
        yield
    except Exception as error:
        if isinstance(error, SlrpipeError | PermissionError):
            raise
        raise InputError(f"damaged, or not {expected_format} ({summarize_error(error)})") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a `ModuleNotFoundError` to a message that names the optional dependency group `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SlrpipeError(f"{error.name} is not installed: {format_install_hint(extra)}") from error


def format_install_hint(extra: str) -> str:
    return f'in the slrpipe directory, run `pip install ".[{extra}]"`'


def summarize_error(error: BaseException) -> str:
    """Return the first sentence of a third-party exception's message."""
    summary = str(error).strip().partition("\n")[0].partition(". ")[0][:MAX_SUMMARY_LENGTH]
    return f"no {summary}" if isinstance(error, KeyError) else summary or type(error).__name__
