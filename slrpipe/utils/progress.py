"""Progress bars on stderr. rich is imported only when a bar is shown."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS = 20
SPEED_WINDOW_SECONDS = 1800

_visible_bars: list[Progress] = []


@contextmanager
def open_progress_bar(label: str, total: float | None, *, show: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by an amount, in the units of `total`.

    If stderr is not a terminal, a line is written every `LOG_INTERVAL_SECONDS` instead.
    """
    if not show:
        yield lambda _: None
        return
    console = _get_console()
    columns = TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=SPEED_WINDOW_SECONDS
    )
    task_id = bar.add_task(label, total=total)
    if console.is_terminal:
        with _display_bar(bar):
            yield lambda amount: bar.advance(task_id, amount)
        return
    last_log_time = time.monotonic()

    def advance_and_log(amount: float) -> None:
        nonlocal last_log_time
        bar.advance(task_id, amount)
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time, task = time.monotonic(), bar.tasks[0]
            estimate = f" of {total:,.0f}, {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            print_to_stderr(f"{label}: {task.completed:,.0f}{estimate}")

    yield advance_and_log


def iterate_with_progress[Item](label: str, items: Iterable[Item], total: int | None, *, show: bool) -> Iterator[Item]:
    with open_progress_bar(label, total, show=show) as advance:
        for item in items:
            yield item
            advance(1)


def print_to_stderr(text: str) -> None:
    """Write `text` as one line, above any visible bar."""
    if _visible_bars:
        _get_console().print(text)
    else:
        print(text, file=sys.stderr, flush=True)


@contextmanager
def suspend_progress_bars() -> Iterator[None]:
    """Hide the bars while the block writes to stdout, if that is a terminal."""
    bars = _visible_bars if sys.stdout.isatty() else []
    for bar in bars:
        bar.stop()
    yield
    for bar in bars:
        bar.start()


@contextmanager
def _display_bar(bar: Progress) -> Iterator[None]:
    _visible_bars.append(bar)
    try:
        with bar:
            yield
    finally:
        _visible_bars.remove(bar)


@cache
def _get_console() -> Console:
    """Markup is disabled, since a file name or a gloss may contain square brackets."""
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
