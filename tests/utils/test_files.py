"""Atomic writes detect truncation and name the right file, and locks work on any file system."""

import errno
import fcntl
import os

import numpy as np
import pytest
import safetensors.numpy
import torch

import slrpipe.utils.files
from helpers.limits import limit_file_size
from slrpipe import SlrpipeError
from slrpipe.errors import prefix_errors_with_source
from slrpipe.parallel.journal import open_journal
from slrpipe.utils.files import create_atomically, hold_lock, lock_directory
from slrpipe.video.writer import write_png, write_video_file

IMAGE = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
WRITERS = {
    "npy": lambda path: np.save(path, IMAGE),
    "npz": lambda path: np.savez_compressed(path, IMAGE),
    "safetensors": lambda path: path.write_bytes(safetensors.numpy.save({"image": IMAGE})),
    "pt": lambda path: torch.save(torch.from_numpy(IMAGE), path),
    "png": lambda path: write_png(IMAGE, path),
    "mp4": lambda path: write_video_file([(0, IMAGE), (0.1, IMAGE)], path),
    "gif": lambda path: write_video_file([(0, IMAGE), (0.1, IMAGE)], path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_short_write_raises_and_leaves_no_file(suffix, tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    with create_atomically(complete_path := directory / f"complete.{suffix}") as temporary_path:
        WRITERS[suffix](temporary_path)
    for byte_count in (100, complete_path.stat().st_size - 1):
        with (
            pytest.raises(SlrpipeError, match=rf"/truncated\.{suffix}: File too large"),
            limit_file_size(byte_count),
            create_atomically(directory / f"truncated.{suffix}") as temporary_path,
        ):
            WRITERS[suffix](temporary_path)
    assert list(directory.iterdir()) == [complete_path]


def test_content_is_unchanged_and_synchronised_before_rename(tmp_path, monkeypatch):
    output_path, existed_at_sync = tmp_path / "a.txt", []
    monkeypatch.setattr(os, "fsync", lambda _: existed_at_sync.append(output_path.exists()))
    with create_atomically(output_path) as temporary_path:
        temporary_path.write_text("content")
    assert (existed_at_sync, output_path.read_text()) == ([False], "content")


def test_error_names_the_file_that_caused_it(tmp_path):
    with pytest.raises(SlrpipeError, match=r"input\.txt: No such file"), create_atomically(tmp_path / "a.txt"):
        (tmp_path / "input.txt").read_text()
    (tmp_path / "cache").touch()
    with (
        pytest.raises(SlrpipeError, match=r"^/.*/cache: Not a directory"),
        prefix_errors_with_source("clip.mp4"),
        lock_directory(tmp_path / "cache"),
    ):
        pass


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("absent")])
def test_existing_path_of_any_type_is_rejected(create, tmp_path):
    create(output_path := tmp_path / "a.eaf")
    with pytest.raises(SlrpipeError, match=r"never overwritten: name another file$"), create_atomically(output_path):
        pass


def test_overlong_name_is_rejected_before_the_block(tmp_path):
    with pytest.raises(SlrpipeError, match="File name too long"), create_atomically(tmp_path / ("a" * 300)):
        pytest.fail("the block ran")


def test_journal_error_names_output(tmp_path):
    with (
        pytest.raises(SlrpipeError, match=r"labels\.csv: could not update its journal"),
        limit_file_size(100),
        open_journal(tmp_path / ".journal", tmp_path / "labels.csv"),
    ):
        pass


@pytest.mark.parametrize("error_number", [None, errno.ENOLCK, errno.ENOSYS])
def test_locks_exclude_with_or_without_native_locks(error_number, tmp_path, monkeypatch):
    def reject_lock(*_):
        raise OSError(error_number, os.strerror(error_number))

    if error_number:
        monkeypatch.setattr(fcntl, "flock", reject_lock)
        monkeypatch.setattr(fcntl, "lockf", reject_lock)
        monkeypatch.setattr(slrpipe.utils.files, "LEASE_TIMEOUT_SECONDS", 0)
    directory = tmp_path / os.fsdecode(b"caf\xe9 ?#%41")
    for _ in range(2):
        with lock_directory(directory), open_journal(directory / ".slrpipe", directory) as journal:
            journal.set_entry("a", "fingerprint", "result")
            for lock, name in ((hold_lock, ".lock"), (open_journal, ".slrpipe")):
                with pytest.raises(SlrpipeError, match="another run is writing"), lock(directory / name, directory):
                    pass
    assert sorted(os.listdir(directory)) == [".lock", ".slrpipe"]
