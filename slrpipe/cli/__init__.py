"""The `slrpipe` command: parse, call the library, print."""

import gc
import io
import logging
import os
import re
import sys
from contextlib import suppress
from typing import Annotated

import typer

from slrpipe.cli import models, recognition, review
from slrpipe.errors import SlrpipeError, summarize_error
from slrpipe.utils.logs import get_logger
from slrpipe.version import VERSION
lazy from slrpipe.utils.progress import print_to_stderr

logger = get_logger(__name__)

# How the dynamic loader, torch, OpenVINO and `threading` report an exhausted address space.
OUT_OF_MEMORY_PATTERN = "failed to map segment|cannot map zero-fill|allocate memory|bad_alloc|can't start new thread"

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    recognition.recognize,
    recognition.extract,
    recognition.spot,
    recognition.search,
    recognition.show,
    recognition.live,
):
    app.command()(command)
for command in (models.train, models.evaluate, models.teach, models.import_, models.export, models.info):
    app.command(command.__name__.rstrip("_"))(command)
app.command()(review.review)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"slrpipe {VERSION}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Recognise isolated signs: ordinary video in, ranked glosses out. It does not translate."""


class _StderrHandler(logging.Handler):
    """Writes each message above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(record.getMessage())


def main() -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # torch's idle threads would busy-wait on the workers' cores
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as would NumPy's, whose products here are small
    gc.set_threshold(100_000)  # imports allocate this many objects, none of which is garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may not cover a gloss
    package_logger = logging.getLogger("slrpipe")
    package_logger.setLevel(logging.INFO)
    package_logger.addHandler(_StderrHandler())
    package_logger.propagate = False  # a dependency may add a handler to the root logger
    exit_code = _run_app()
    with suppress(OSError):  # a broken pipe
        sys.stdout.flush()
    os._exit(exit_code)  # every file is closed, and finalising torch takes a tenth of a short clip's time


def _run_app() -> int:
    try:
        app(prog_name="slrpipe")
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    except Exception as error:
        if (message := _describe_error(error)) is None:
            raise
        logger.error("error: %s", message)
    return 1


def _describe_error(error: Exception) -> str | None:
    """Return a one-line message, or None if `error` is a bug, which needs its traceback."""
    if isinstance(error, SlrpipeError):
        return str(error)
    details = f"{type(error).__name__}: {summarize_error(error)}"
    if isinstance(error, MemoryError) or re.search(OUT_OF_MEMORY_PATTERN, str(error)):
        return f"out of memory ({details}): raise the memory limit, such as `ulimit -v`, or lower `workers`"
    if isinstance(error, ImportError):
        return f"could not load a library ({details})"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return None
