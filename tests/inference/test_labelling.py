"""`label` and `recognize --out`: one row per input, resumption, and protection of an existing table."""

import csv
import os
import shutil
import signal
import subprocess

import pytest

import slrpipe
from helpers.cli import build_command, run_cli
from helpers.paths import STORED, TINY_CHECKPOINT
from slrpipe import SlrpipeError
from slrpipe.parallel.journal import open_journal

POSE_PATH = STORED / "pose-1.npz"
RECOGNIZE = ["recognize", "--checkpoint", TINY_CHECKPOINT]


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_row_matches(row, result):
    assert row["gloss"] == result.predictions[0].gloss
    assert float(row["score"]) == pytest.approx(result.predictions[0].score, abs=1e-3)


@pytest.fixture
def input_directory(poses, tmp_path):
    return shutil.copytree(poses, tmp_path / "clips")


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "labels.csv"


def test_recognize_writes_one_row_per_input_and_escapes_names(tiny_recognizer, tmp_path):
    names = ["=seña [red]x[bold].npz", "line\nbreak\x1b[2J.npz", os.fsdecode(b"se\xf1a.npz")]
    for name in names:
        shutil.copy(POSE_PATH, tmp_path / name)
    (tmp_path / "[bold]broken.mp4").write_text("<html>")
    process = run_cli(*RECOGNIZE, ".", "--out", "out/labels.csv", "--topk", 2, exit_code=1, cwd=tmp_path)
    error_line, summary_line = process.stderr.splitlines()
    assert error_line.startswith("./[bold]broken.mp4: this is a web page")
    assert summary_line == "3 done, 1 failed"
    table_path = tmp_path / "out" / "labels.csv"
    assert table_path.read_bytes().startswith(b"\xef\xbb\xbfpath,gloss,score,confident,gloss_2,")
    gloss = tiny_recognizer.recognize(POSE_PATH).predictions[0].gloss
    expected_cells = [(gloss, False), ("", True), (gloss, False), (gloss, False)]
    assert [(row["gloss"], bool(row["error"])) for row in read_csv_rows(table_path)] == expected_cells
    printed_names = run_cli(*RECOGNIZE, *names, "--topk", 1, cwd=tmp_path).stdout.splitlines()[::2]
    assert printed_names == [names[0], r"line\nbreak\x1b[2J.npz", r"se\udcf1a.npz"]


def test_label_escapes_path_that_spreadsheet_would_evaluate(tiny_recognizer, output_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slrpipe.label(shutil.copy(POSE_PATH, "=1+1.npz"), output_path, tiny_recognizer)
    assert read_csv_rows(output_path)[0]["path"] == "'=1+1.npz"


def test_jsonl_output_equals_printed_json(input_directory, tmp_path):
    process = run_cli(*RECOGNIZE, input_directory, "--out", tmp_path / "labels.jsonl", "--json")
    assert (tmp_path / "labels.jsonl").read_text() == process.stdout
    assert [row["path"] for row in process.rows] == sorted(map(str, input_directory.glob("*.npz")))


def test_label_recomputes_only_changed_inputs_or_settings(input_directory, tiny_recognizer, output_path):
    def count_outcomes(recognizer=tiny_recognizer, **options):
        summary = slrpipe.label(input_directory, output_path, recognizer, workers=1, **options)
        return summary.completed_count, summary.reused_count

    paths = sorted(input_directory.glob("*.npz"))
    assert count_outcomes() == (len(paths), 0)
    assert count_outcomes() == (0, len(paths))
    paths[0].write_bytes(paths[-1].read_bytes())
    assert count_outcomes() == (1, len(paths) - 1)
    for row, path in zip(read_csv_rows(output_path), paths, strict=True):
        assert_row_matches(row, tiny_recognizer.recognize(path))
    assert count_outcomes(topk=2) == (len(paths), 0)
    restricted_recognizer = slrpipe.Recognizer(TINY_CHECKPOINT, vocabulary=tiny_recognizer.glosses[:2])
    assert count_outcomes(restricted_recognizer, topk=2) == (len(paths), 0)


def test_label_does_not_overwrite_foreign_table(tiny_recognizer, output_path):
    output_path.write_text("user data")
    with pytest.raises(SlrpipeError, match="never overwritten"):
        slrpipe.label(POSE_PATH, output_path, tiny_recognizer)
    assert output_path.read_text() == "user data"


def test_label_does_not_overwrite_edited_table(tiny_recognizer, output_path):
    slrpipe.label(POSE_PATH, output_path, tiny_recognizer)
    output_path.write_bytes(edited_content := output_path.read_bytes().replace(b"gloss", b"label"))
    with pytest.raises(SlrpipeError, match="was edited"):
        slrpipe.label(POSE_PATH, output_path, tiny_recognizer)
    assert output_path.read_bytes() == edited_content


def test_label_does_not_overwrite_table_created_during_run(tiny_recognizer, output_path):
    with pytest.raises(SlrpipeError, match="was edited"):
        slrpipe.label(POSE_PATH, output_path, tiny_recognizer, on_result=lambda _: output_path.write_text("user data"))
    assert output_path.read_text() == "user data"


def test_label_keeps_table_if_inputs_differ_or_are_missing(input_directory, tiny_recognizer, output_path):
    slrpipe.label(input_directory, output_path, tiny_recognizer)
    original_content = output_path.read_bytes()
    with pytest.raises(SlrpipeError, match="rows of other inputs"):
        slrpipe.label(POSE_PATH, output_path, tiny_recognizer)
    shutil.rmtree(input_directory)
    with pytest.raises(SlrpipeError, match="every input failed"):
        slrpipe.label(input_directory, output_path, tiny_recognizer)
    assert output_path.read_bytes() == original_content


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT], ids=["SIGKILL", "SIGINT"])
def test_label_resumes_interrupted_run(stop_signal, tiny_recognizer, output_path, tmp_path):
    paths = [shutil.copy(POSE_PATH, tmp_path / f"{index:02}{'x' * 200}.npz") for index in range(70)]
    command = build_command(*RECOGNIZE, *paths, "--out", output_path, "--workers", 1, "--json")
    # The rows overflow the small pipe, so the process cannot finish before it receives the signal.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0, "pipesize": 4096}
    # A shell's background job inherits an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes) as process:
        assert process.stdout.read(1) == b"{"
        process.send_signal(stop_signal)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not output_path.exists()
    summary = slrpipe.label(paths, output_path, tiny_recognizer, workers=1)
    assert 0 < summary.reused_count < len(paths)
    rows, expected_result = read_csv_rows(output_path), tiny_recognizer.recognize(POSE_PATH)
    assert [row["path"] for row in rows] == list(map(str, paths))
    for row in rows:
        assert_row_matches(row, expected_result)


def test_label_rejects_concurrent_run_on_same_output(tiny_recognizer, output_path, tmp_path):
    with (
        open_journal(tmp_path / ".labels.csv.slrpipe", output_path),
        pytest.raises(SlrpipeError, match=r"labels\.csv: another run is writing"),
    ):
        slrpipe.label(POSE_PATH, output_path, tiny_recognizer)
