"""Start-up, exit codes and printed output of the command line."""

import shutil
import subprocess
import sys

import cv2
import pytest

from helpers.cli import run_cli, run_cli_expecting_error
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from slrpipe.models.checkpoint import BUNDLED_CHECKPOINT


@pytest.mark.parametrize(
    "arguments", [["--help"], ["--version"], ["recognize", "--help"], ["recognize", "--topk", "0"]]
)
def test_help_and_usage_errors_import_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "slrpipe", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "cv2", "av"}
    assert process.returncode == (2 if "0" in arguments else 0)


def test_shell_completes_command_names():
    environment = {"_SLRPIPE_COMPLETE": "complete_bash", "COMP_WORDS": "slrpipe rec", "COMP_CWORD": 1}
    assert run_cli(env=environment).stdout.split() == ["recognize"]


@pytest.mark.parametrize("device", ["cuda:99", "tpu"])
def test_absent_device_is_rejected(device):
    assert device in run_cli_expecting_error("recognize", EXAMPLES[0], "--device", device)


def test_recognize_logs_each_failure_and_processes_other_files(poses, tmp_path):
    shutil.copy(poses / "book.mp4.npz", tmp_path / "good.npz")
    (tmp_path / "empty.mp4").touch()
    names = "empty.mp4", "missing\x1b.mp4", "good.npz"
    result = run_cli("recognize", *names, "--checkpoint", TINY_CHECKPOINT, exit_code=1, cwd=tmp_path)
    expected = ["empty.mp4: the file is empty", "missing\\x1b.mp4: no such file", "1 done, 2 failed"]
    assert result.stderr.splitlines() == expected
    assert result.stdout.split()[:3] == ["good.npz", "1.", "book"]


def test_info_describes_bundled_model():
    [info] = run_cli("info", "--json").rows
    assert info["streams"] == ["joint", "bone", "joint_motion", "bone_motion"]
    assert len(set(info["glosses"])) == 2000
    assert BUNDLED_CHECKPOINT.stat().st_size <= 25e6
    assert run_cli("info", "--glosses").stdout.splitlines() == info["glosses"]
    assert "devices        cpu" in run_cli("info").stdout


def test_evaluate_counts_clip_without_prediction_as_wrong(poses, tmp_path):
    book, forget = poses / "book.mp4.npz", poses / "forget.mp4.npz"
    rows = [(book, "book"), (forget, "forget"), (forget, "book"), ("gone.mp4", "book"), (book, "no such")]
    lines = ["path,gloss,split", *(f"{path},{gloss},test" for path, gloss in rows), f"{book},book,train"]
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    arguments = "evaluate", tmp_path / "clips.csv", "--checkpoint", TINY_CHECKPOINT
    result = run_cli(*arguments, "--json", "--confusion", tmp_path / "matrix.png")
    [report] = result.rows
    assert (report["clips"], report["top1"], report["per_class_top1"]) == (5, 40, pytest.approx(44.44))
    assert report["intervals"]["top1"] == pytest.approx([11.76, 76.93], abs=0.01)
    assert (report["failures"], report["unknown_glosses"]) == ({"gone.mp4": "no such file"}, ["no such"])
    assert ["book", "forget", 1] in report["confusions"]
    assert list(report["streams"]) == ["joint", "bone_motion"]
    assert "The same clip is in two splits" in result.stderr
    assert cv2.imread(str(tmp_path / "matrix.png")).min() < 128
    (tmp_path / "vocabulary.txt").write_text("forget\nfamily\n")
    output = run_cli(*arguments, "--vocabulary", tmp_path / "vocabulary.txt").stdout
    assert "per instance     50.0 (9.4 to 90.5)" in output
    assert "Excluded: 3 clips outside the vocabulary" in output
