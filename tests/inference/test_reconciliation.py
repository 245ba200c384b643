"""No run of `label` removes or overwrites the row of another input."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import slrpipe
from slrpipe import Prediction, Result, SlrpipeError


@pytest.fixture
def run_label(tiny_recognizer, tmp_path, monkeypatch):
    """Return a function that runs `label` in a working directory. A file's gloss is its text, so no worker starts."""

    def recognize_in_batches(paths, *_):
        for path in paths:
            text = Path(path).read_text() if os.path.isfile(path) else None
            error = {None: "no such file", "broken": "damaged"}.get(text)
            yield [Result(path=path, error=error, predictions=() if error else (Prediction(text, 1.0),))]

    def run(working_directory, *paths, out="all.jsonl", **options):
        monkeypatch.chdir(tmp_path / working_directory)
        summary = slrpipe.label(paths, tmp_path / out, tiny_recognizer, **options)
        rows = map(json.loads, (tmp_path / out).read_text().splitlines())
        return {row["path"]: row.get("error") or row["predictions"][0]["gloss"] for row in rows}, summary

    monkeypatch.setattr(tiny_recognizer, "recognize_in_batches", recognize_in_batches)
    for name, gloss in {"day1/a.npz": "dog", "day2/a.npz": "cow", "day3/b.npz": "cat"}.items():
        (path := tmp_path / name).parent.mkdir()
        path.write_text(gloss)
        os.utime(path, (0, 0))  # all have the same size and time
    return run


def remove_identities(tmp_path):
    """Convert the journal to the schema of release 0.4.0."""
    with closing(sqlite3.connect(tmp_path / ".all.jsonl.slrpipe")) as database:
        database.execute("drop table inputs")


@pytest.mark.parametrize("other_directory", ["day2", "day3"])
def test_run_from_another_directory_is_rejected(other_directory, run_label):
    run_label("day1", ".")
    with pytest.raises(SlrpipeError, match=r"rows of other inputs, such as /.*day1/a\.npz"):
        run_label(other_directory, ".", on_result=pytest.fail)
    rows, summary = run_label("day1", ".")
    assert (rows, summary.reused_count) == ({"./a.npz": "dog"}, 1)


def test_rows_follow_their_files_when_names_change(run_label):
    run_label("day1", ".")
    rows, summary = run_label("day2", ".", "../day1")
    assert (rows, summary.reused_count) == ({"./a.npz": "cow", "../day1/a.npz": "dog"}, 1)


def test_row_of_missing_file_is_not_overwritten_by_file_with_same_name(run_label, tmp_path):
    run_label("day1", ".")
    shutil.rmtree(tmp_path / "day1")
    with pytest.raises(SlrpipeError, match=r"day1/a\.npz, which is not the file \./a\.npz"):
        run_label("day2", ".")
    (tmp_path / "all.jsonl").unlink()
    assert run_label("day2", ".")[0] == {"./a.npz": "cow"}


@pytest.mark.parametrize("paths", [["day1", "day3"], ["day1/a.npz", "day3"], ["day3"]])
def test_rows_of_unmounted_inputs_are_retained(paths, run_label, tmp_path, caplog):
    expected_rows, _ = run_label(".", "day1", "day3")
    (tmp_path / "day1").rename(tmp_path / "unmounted")
    (tmp_path / "day1").mkdir()
    assert run_label(".", *paths)[0] == expected_rows
    assert "kept the rows of inputs that are missing, such as day1/a.npz" in caplog.text
    with pytest.raises(SlrpipeError, match="cannot be recomputed"):
        run_label(".", *paths, topk=2)
    (tmp_path / "unmounted").replace(tmp_path / "day1")
    rows, summary = run_label(".", "day1", "day3")
    assert (rows, summary.reused_count) == (expected_rows, 2)


def test_row_of_mistyped_path_is_not_retained(run_label):
    assert run_label(".", "day1", "typo")[0] == {"day1/a.npz": "dog", "typo": "no such file"}
    assert run_label(".", "day1")[0] == {"day1/a.npz": "dog"}


def test_moved_directory_resumes(run_label, tmp_path):
    (tmp_path / "day1/c.npz").write_text("broken")
    expected_rows, _ = run_label("day1", ".", out="day1/all.jsonl")
    (tmp_path / "day1").rename(tmp_path / "moved")
    rows, summary = run_label("moved", ".", out="moved/all.jsonl")
    assert (rows, summary.reused_count) == (expected_rows, 1)
    (tmp_path / "moved/a.npz").write_text("bird")
    assert run_label("moved", ".", out="moved/all.jsonl")[0]["./a.npz"] == "bird"


def test_journal_without_identities_loses_no_row(run_label, tmp_path):
    run_label("day1", ".")
    remove_identities(tmp_path)
    (tmp_path / "day2/a.npz").touch()
    with pytest.raises(SlrpipeError, match="was modified or is a file in another directory"):
        run_label("day2", ".")
    assert run_label("day3", ".")[0] == {"./a.npz": "dog", "./b.npz": "cat"}
    rows, summary = run_label("day1", ".", "../day3")
    assert (rows, summary.reused_count) == ({"./a.npz": "dog", "../day3/b.npz": "cat"}, 2)
