"""Finding the inputs under the paths that a user names."""

import itertools
import os

import pytest

from slrpipe import SlrpipeError
from slrpipe.data.discovery import find_inputs


def test_find_inputs_sorts_deduplicates_and_counts_skipped_files(tmp_path):
    expected_names = ["a.MP4", "a.webm", "b/a.MP4", "b/c/old.DV", "tape.mts", "z.wmv"]
    for name in [*reversed(expected_names), "._a.MP4", ".hidden/x.mp4", "notes.txt", "a.info.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    (tmp_path / "b" / "cycle").symlink_to(tmp_path)
    inputs = find_inputs([tmp_path, tmp_path / "a.webm"])
    assert inputs.paths == [str(tmp_path / name) for name in expected_names]
    assert inputs.skipped_count == 2


def test_find_inputs_can_exclude_pose_files(tmp_path):
    for name in ("a.json", "a.mp4", "a.npz"):
        (tmp_path / name).write_text('[{"keypoints": []}]')
    assert len(find_inputs(tmp_path).paths) == 3
    assert find_inputs(tmp_path, include_pose_files=False).paths == [str(tmp_path / "a.mp4")]


def test_find_inputs_keeps_missing_path(tmp_path):
    assert find_inputs(tmp_path / "missing.mp4").paths == [str(tmp_path / "missing.mp4")]


def test_find_inputs_rejects_directory_without_inputs(tmp_path):
    with pytest.raises(SlrpipeError, match="no videos or pose files found"):
        find_inputs(tmp_path)


def test_directories_that_link_to_each_other_list_each_file_once(tmp_path, monkeypatch):
    for name in "abcdefghijkl":
        (tmp_path / name).mkdir()
        (tmp_path / name / "z.mp4").touch()
    for name, target in itertools.permutations("abcdefghijkl", 2):
        (tmp_path / name / target).symlink_to(tmp_path / target)
    monkeypatch.chdir(tmp_path)
    assert find_inputs([tmp_path, "a/z.mp4"]).paths == [str(tmp_path / name / "z.mp4") for name in "abcdefghijkl"]
    assert len(find_inputs("a").paths) == 12


def test_link_to_listed_file_is_reported(tmp_path, caplog):
    (tmp_path / "b.mp4").touch()
    (tmp_path / "a.mp4").symlink_to("b.mp4")
    assert find_inputs(tmp_path).paths == [str(tmp_path / "b.mp4")]
    assert "a.mp4" in caplog.text


def test_named_pipe_is_listed_without_being_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    assert find_inputs(tmp_path).paths == [str(tmp_path / "pipe.json")]
