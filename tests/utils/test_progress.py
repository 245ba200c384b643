"""Progress output to a terminal and to a log file."""

import io
import subprocess
import sys

import pytest
from rich.console import Console

from slrpipe.utils import progress
from slrpipe.utils.progress import iterate_with_progress, open_progress_bar, print_to_stderr

ERASE_LINE = "\x1b[2K"


@pytest.fixture
def terminal(monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, no_color=True, markup=False, _environ={})
    monkeypatch.setattr(progress, "_get_console", lambda: console)
    return console.file


def test_terminal_shows_bar_with_log_lines_above_it(terminal):
    with open_progress_bar("Extracting", 3, show=True) as advance:
        advance(2)
        print_to_stderr("a warning")
    before_message, after_message = terminal.getvalue().split("a warning\n")
    assert before_message.endswith(ERASE_LINE)
    assert "Extracting" in after_message
    assert "2/3" in after_message


def test_hidden_bar_writes_nothing(terminal):
    assert list(iterate_with_progress("Extracting", "abc", 3, show=False)) == ["a", "b", "c"]
    assert terminal.getvalue() == ""


@pytest.mark.parametrize(("interval_seconds", "expected_lines"), [(-1, ["Extracting: 1", "Extracting: 2"]), (60, [])])
def test_log_file_gets_one_line_per_interval(interval_seconds, expected_lines, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_get_console", lambda: Console(stderr=True, force_terminal=False))
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", interval_seconds)
    list(iterate_with_progress("Extracting", "ab", None, show=True))
    assert capsys.readouterr().err.splitlines() == expected_lines


def test_rich_is_not_imported_without_visible_bar():
    program = """
import sys
from slrpipe.utils.progress import open_progress_bar, print_to_stderr
with open_progress_bar("Extracting", 1, show=False):
    print_to_stderr("[bold]a.mp4")
print("rich" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("False\n", "[bold]a.mp4\n")
