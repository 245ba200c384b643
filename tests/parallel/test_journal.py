"""The journal's entries, its lock, and its protection of output files."""

import hashlib
import os
import sqlite3
from contextlib import closing

import pytest

import slrpipe
from helpers.paths import STORED
from slrpipe import InputError, SlrpipeError
from slrpipe.parallel.journal import JournalEntry, compute_file_fingerprint, open_journal

RELEASE_0_4_0_SCHEMA = """
create table done (name blob primary key, fingerprint text, result text);
create table written (name blob, sha256 text, primary key (name, sha256));
"""


@pytest.fixture
def journal(tmp_path):
    with open_journal(tmp_path / ".slrpipe", tmp_path) as journal:
        yield journal


def test_entries_persist_and_can_be_replaced_or_deleted(tmp_path):
    non_utf8_name = os.fsdecode(b"se\xf1a.mp4")
    with open_journal(tmp_path / ".slrpipe", tmp_path) as journal:
        journal.set_entry(non_utf8_name, "old", "1")
        journal.set_entry(non_utf8_name, "new", "2")
        journal.set_entry("deleted.mp4", "new", "3")
        journal.delete_entries(["deleted.mp4"])
    with open_journal(tmp_path / ".slrpipe", tmp_path) as journal:
        assert journal.list_names() == [non_utf8_name]
        assert journal.get_entry(non_utf8_name) == JournalEntry(fingerprint="new", result="2")
        assert journal.get_entry("deleted.mp4") is None


def test_lock_is_held_after_commit(journal, tmp_path):
    journal.commit()
    with pytest.raises(SlrpipeError, match="another run is writing"), open_journal(tmp_path / ".slrpipe", tmp_path):
        pass


def test_write_output_replaces_own_file_but_not_edited_file(journal, tmp_path):
    output_path = tmp_path / "a.txt"

    def write_text(text):
        with journal.write_output(output_path, "a.txt") as temporary_path:
            temporary_path.write_text(text)

    write_text("first")
    write_text("second")
    assert output_path.read_text() == "second"
    output_path.write_text("edited")
    with pytest.raises(InputError, match="was edited"):
        write_text("third")
    assert output_path.read_text() == "edited"
    assert not list(tmp_path.glob(".slrpipe-*.txt"))


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir])
def test_output_that_is_not_a_regular_file_is_rejected(create, journal, tmp_path):
    create(output_path := tmp_path / "a.csv")
    with pytest.raises(InputError, match="not an ordinary file"):
        journal.require_writable(output_path, "a.csv")


def test_fingerprint_depends_on_file_and_settings(tmp_path):
    (path := tmp_path / "a.mp4").write_text("a")
    fingerprint = compute_file_fingerprint(str(path), "settings")
    assert compute_file_fingerprint(str(path), "settings") == fingerprint
    assert compute_file_fingerprint(str(path), "other settings") != fingerprint
    path.write_text("ab")
    assert compute_file_fingerprint(str(path), "settings") != fingerprint


def test_journal_of_release_0_4_0_is_read_and_resumed(tiny_recognizer, tmp_path):
    """That release stores an empty fingerprint for a failed row, and the table's checksum under an empty name."""
    input_path, output_path = str(STORED / "pose-1.npz"), tmp_path / "labels.jsonl"
    journal_path = tmp_path / ".labels.jsonl.slrpipe"
    failed_row = '{"path": "pose-1.npz", "error": "no such file"}'
    output_path.write_text(f"{failed_row}\n")
    with closing(sqlite3.connect(journal_path)) as database, database:
        database.executescript(RELEASE_0_4_0_SCHEMA)
        rows = [(os.fsencode(input_path), "", failed_row), (b"removed.mp4", "10:20 0123456789abcdef", "{}")]
        database.executemany("insert into done values (?, ?, ?)", rows)
        checksum = hashlib.sha256(output_path.read_bytes()).hexdigest()
        database.execute("insert into written values (?, ?)", [b"", checksum])

    with open_journal(journal_path, output_path) as journal:
        assert journal.get_entry(input_path) == ("", failed_row)
        assert journal.get_entry("removed.mp4") == ("10:20 0123456789abcdef", "{}")
    with pytest.raises(SlrpipeError, match=r"removed\.mp4, which is missing"):
        slrpipe.label(input_path, output_path, tiny_recognizer)
    assert output_path.read_text() == f"{failed_row}\n"
    output_path.rename(tmp_path / "earlier.jsonl")
    summary = slrpipe.label(input_path, output_path, tiny_recognizer)
    assert (summary.completed_count, summary.reused_count, summary.errors) == (1, 0, {})
    assert "predictions" in output_path.read_text()
