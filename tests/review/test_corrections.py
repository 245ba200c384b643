"""The corrections file keeps every acknowledged decision, and is a manifest at all times."""

import errno
import os

import numpy as np
import pytest

from helpers.review import read_columns
from slrpipe import SlrpipeError
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.review.corrections import Decision, open_corrections


def build_decision(gloss, start=None, end=None):
    return Decision("corrected" if gloss else "not_a_sign", gloss, start, end, None, None, "=top")


def read_decisions(path):
    with open_corrections(path) as corrections:
        return corrections.decisions


def list_manifest_clips(path):
    return sorted((str(clip.source.path), clip.gloss.lower()) for clip in select_examples(DatasetSpec(path, "test")))


def test_random_decisions_survive_reopening_and_form_manifest(tmp_path):
    rng, path, expected = np.random.default_rng(0), tmp_path / "out" / "corrections.csv", {}
    names = ["out/a.mp4", "out/=b, c.mp4", "out/# d.mp4", "out/sub/ñ.mp4", "elsewhere/e.mp4", "out/ f.mp4"]
    glosses = [None, "", "=A1", "$INDEX1", "@x", "30", 'a, "b"; c', "accepted"]
    for _ in range(5):
        with open_corrections(path) as corrections:
            assert corrections.decisions == expected
            assert len(read_columns(path, "row")) == len(expected)
            for _ in range(20):
                key = str(tmp_path / rng.choice(names)), f"clip#{rng.integers(2)}"
                gloss = glosses[rng.integers(len(glosses))]
                decision = None if gloss is None else build_decision(gloss, *[(), (0.04, 1.5)][rng.integers(2)])
                corrections.set_decision(key, decision)
                expected = {key: value for key, value in (expected | {key: decision}).items() if value}
        labels = sorted((key[0], decision.gloss.lower()) for key, decision in expected.items() if decision.gloss)
        assert list_manifest_clips(path) == labels
        cells = [cell for line in read_columns(path, "path", "gloss", "predicted") for cell in line]
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_last_line_torn_at_any_byte_loses_only_that_line(tmp_path):
    path = tmp_path / "corrections.csv"
    first_key, torn_key, new_key = ((str(tmp_path / name), "clip") for name in ("a.mp4", "ñ, b.mp4", "c.mp4"))
    with open_corrections(path) as corrections:
        corrections.set_decision(first_key, build_decision("book"))
        first_size = path.stat().st_size
        corrections.set_decision(torn_key, build_decision("accepted"))
    content = path.read_bytes()
    for size in range(first_size, len(content)):
        path.write_bytes(content[:size])
        with open_corrections(path) as corrections:
            corrections.set_decision(new_key, build_decision("family"))
        is_complete = size >= len(content.rstrip())
        assert list(read_decisions(path)) == [first_key, *[torn_key] * is_complete, new_key]


def test_decision_is_appended_and_synchronised(tmp_path, monkeypatch):
    path, synchronised_contents = tmp_path / "corrections.csv", []
    with open_corrections(path) as corrections:
        content, inode = path.read_bytes(), path.stat().st_ino
        monkeypatch.setattr(os, "fsync", lambda descriptor: synchronised_contents.append(path.read_bytes()))
        corrections.set_decision((str(tmp_path / "a.mp4"), "clip"), build_decision("book"))
    assert synchronised_contents == [content + b"a.mp4,book,,,,,'=top,clip,corrected\r\n"]
    assert path.stat().st_ino == inode


def test_failed_write_changes_nothing_and_can_be_retried(tmp_path, monkeypatch):
    def report_full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path, key = tmp_path / "corrections.csv", (str(tmp_path / "a.mp4"), "clip")
    with open_corrections(path) as corrections:
        content = path.read_bytes()
        with monkeypatch.context() as patch, pytest.raises(SlrpipeError, match=r"corrections\.csv: No space"):
            patch.setattr(os, "fsync", report_full_disk)
            corrections.set_decision(key, build_decision("book"))
        assert (path.read_bytes(), corrections.decisions) == (content, {})
        corrections.set_decision(key, build_decision("book"))
    assert list(read_decisions(path)) == [key]


def test_edit_by_another_program_is_kept(tmp_path):
    path, key = tmp_path / "corrections.csv", (str(tmp_path / "se\udcf1a.mp4"), "clip")
    with open_corrections(path) as corrections:
        for gloss in ("bible", "book"):
            corrections.set_decision(key, build_decision(gloss, 0.5, 1.25))
        path.write_text(path.read_text().replace("book", "library").replace(",", ";").replace("0.5", "0,5"))
        with pytest.raises(SlrpipeError, match="another program changed it"):
            corrections.set_decision(key, None)
        corrections.compact()
    assert read_decisions(path) == {key: build_decision("library", 0.5, 1.25)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,gloss\na.mp4,book", "is never overwritten"),
        ("path,gloss,start,end,signer,fps,predicted,row,status,notes\n", "is never overwritten"),
        ("path,gloss,start,end,signer,fps,predicted,row,status\na.mp4,book\n", "line 2 .*expected 9 cells"),
        ("path,gloss,start,end,signer,fps,predicted,row,status\na.mp4,book,,,,,,clip,maybe\n", "line 2 .*`status`"),
    ],
)
def test_unrelated_or_malformed_file_is_not_changed(text, message, tmp_path):
    (path := tmp_path / "other.csv").write_text(text)
    with pytest.raises(SlrpipeError, match=message):
        read_decisions(path)
    assert path.read_text() == text
