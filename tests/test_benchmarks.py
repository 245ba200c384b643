"""The benchmark scripts run on tiny synthetic data. Those that time commands or need other tools are only imported."""

import importlib
import json
import sys

import numpy as np
import pytest

import slrpipe
from helpers.paths import ROOT, STORED
from helpers.sign_datasets import HAND_OFFSETS, write_sign_dataset
from slrpipe.pose.wholebody import SHOULDERS, compute_shoulder_width

# holistic.py runs in MediaPipe's environment.
SCRIPT_NAMES = sorted({path.stem for path in ROOT.glob("benchmarks/*.py")} - {"holistic"})
TINY_NETWORK = "[network]\nwidths = [8, 16]\nembedding = 16\nbypass = 0\n"


@pytest.fixture
def import_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def run_script(import_script, monkeypatch, capsys):
    """A function that calls a script's `main` with `constants` replaced, and returns what it prints."""

    def run_main(name, *arguments, **constants):
        script = import_script(name)
        for constant, value in constants.items():
            monkeypatch.setattr(script, constant, value)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        script.main(*[] if hasattr(script, "argparse") else sys.argv[1:])
        return capsys.readouterr().out

    return run_main


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    """Two clips for each of three of the bundled model's glosses."""
    hand_offsets = dict(zip(("book", "drink", "go"), HAND_OFFSETS.values(), strict=True))
    return write_sign_dataset(tmp_path_factory.mktemp("signs"), hand_offsets, 2)


@pytest.mark.parametrize("name", SCRIPT_NAMES)
def test_script_is_importable_and_documented(name, import_script):
    assert import_script(name).__doc__


def test_confidence(run_script, signs):
    output = run_script("confidence", signs, signs, DRAW_COUNT=1)
    assert "vocabulary of 2000" in output
    assert "2 taught signs" in output


def test_search(run_script, signs):
    output = run_script(
        "search",
        "accuracy",
        signs,
        signs,
        1,
        STORED / "checkpoint-4.safetensors",
        SIGNS_PER_RECORDING=3,
        METHOD_NAMES=["cut"],
    )
    assert output.count("among five 100.0% of 3") == 2


def test_verification(run_script, signs):
    assert "own gloss (6 clips)" in run_script("verification", signs)


def test_rejection(run_script, signs, tmp_path):
    (tmp_path / "empty.npz").touch()
    output = run_script("rejection", signs, tmp_path)
    assert "| 6 | 0 (0.0%) |" in output
    assert "| 1 | 1 (100.0%) | unreadable 1 |" in output


def test_teaching(run_script, signs):
    output = run_script("teaching", signs, EPISODE_COUNT=1, MIN_COPY_COSINE=0.999999)
    assert "| clips per episode | 2 | 0 | 2 | 2 |" in output
    assert "after, with a row weight of 4" in output


def test_ablation(run_script, import_script, signs, tmp_path):
    for split in ("train", "val"):
        (tmp_path / split).symlink_to(signs)
    last_row = dict([*import_script("ablation").ABLATIONS.items()][-1:])
    assert "| without PTCN |" in run_script("ablation", tmp_path, 1, 1, ABLATIONS=last_row)


def test_leave_out(run_script, import_script, tmp_path):
    """Pose files stand in for the videos."""
    glosses, video_type = [f"sign {index}" for index in range(5)], import_script("leave_out").Video
    hand_offsets = {gloss: (-30 * index, -20 * index) for index, gloss in enumerate(glosses)}
    keypoints = slrpipe.read_pose(STORED / "pose-1.npz").keypoints
    keypoints[..., :2] -= keypoints[:, SHOULDERS, :2].mean(1, keepdims=True)
    keypoints[..., :2] /= compute_shoulder_width(keypoints)[:, None, None]
    for split, video_id in (("train", "0"), ("val", "1")):
        write_sign_dataset(tmp_path / "videos" / split, hand_offsets, 2)
        np.savez(tmp_path / split, keypoints=[keypoints] * 5, gloss=glosses, video_id=[video_id] * 5)
    instances = [
        {"video_id": index, "split": split, "signer_id": index, "variation_id": 0}
        for index, split in enumerate(("train", "val"))
    ]
    (tmp_path / "a.json").write_text(json.dumps([{"gloss": gloss, "instances": instances} for gloss in glosses]))
    output = run_script(
        "leave_out",
        *(tmp_path / "videos", tmp_path / "a.json", tmp_path, tmp_path / "work", 1),
        Video=lambda path, *fields: video_type(path.with_suffix(".npz"), *fields),
        EPISODE_COUNT=1,
        GLOSSES_PER_EPISODE=2,
        RECIPE=f'streams = ["bone"]\n{TINY_NETWORK}',
    )
    assert "| without training videos | 2 |" in output
    assert "| teach --add, the same variant | 2 |" in output
