"""`datasets/build.py`, on a synthetic repository."""

import importlib
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import slrpipe
from helpers.paths import ROOT
from slrpipe.data.datasets import DatasetSpec, select_examples


@pytest.fixture
def build_dataset(tmp_path, monkeypatch):
    """A function that commits `files`, and builds the data set `name` from that commit."""
    monkeypatch.syspath_prepend(ROOT / "datasets")
    monkeypatch.delitem(sys.modules, "build", raising=False)
    builder, clone = importlib.import_module("build"), tmp_path / "clone"

    def build_from_files(name, files, *options, commit="HEAD"):
        for path, content in files.items():
            (clone / path).parent.mkdir(parents=True, exist_ok=True)
            (clone / path).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the data"]):
            subprocess.run([*git, *arguments], check=True, capture_output=True)
        build, repository = builder.DATASETS[name]
        monkeypatch.setitem(builder.DATASETS, name, (build, repository._replace(commit=commit)))
        monkeypatch.setattr(sys, "argv", ["build.py", name, str(clone), str(tmp_path / name), *options])
        builder.main()
        return tmp_path / name

    return build_from_files


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def encode_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_videos_are_sorted_by_split_and_gloss(build_dataset):
    splits = {"1": "train", "2": "val", "3": "test", "4": "train", "5": "train"}
    contents = {"1": b"a\nb", "2": b"c", "3": b"d", "4": b"<!DOCTYPE html>", "5": bytes(4 << 20), "6": b"unlisted"}
    files = {f"data/WLASL2000/{name}.mp4": content for name, content in contents.items()}
    files["code/I3D/preprocess/nslt_2000.json"] = {key: {"subset": splits[key], "action": [1, 1, 9]} for key in splits}
    directory = build_dataset("wlasl-videos", files, "--splits", "train", "val")
    assert list_files(directory) == ["train/drink/1.mp4", "val/drink/2.mp4"]
    assert (directory / "train/drink/1.mp4").read_bytes() == b"a\nb"


def test_asl_citizen_is_halved_and_matched_by_name(build_dataset):
    rows = np.full((3, 258), 0.5).tolist()
    files = {f"webapp/public/landmarks/{name}.json": rows for name in ("dog1", "dog4", "qq", "qu")}
    directory = build_dataset("asl-citizen", files)
    assert list_files(directory) == ["known/dog/dog4.npz", "unknown/qq/qq.npz"]
    assert slrpipe.read_pose(directory / list_files(directory)[0]).keypoints[0, 0].tolist() == [320, 240, 0.5]


def test_keypoint_set_is_in_shoulder_widths(build_dataset):
    features = np.random.default_rng(0).normal(size=(3, 32, 120, 1)).astype(np.float32)
    files = {
        "preprocessed_nslt2000/manifest.csv": b"video_id,subset,label,feature_path,mask_path\n00123,val,0,a,b\n",
        "a": encode_array(features),
        "b": encode_array(np.ones((32, 120))),
    }
    directory = build_dataset("wlasl2000-keypoints", files, "--splits", "val")
    [example] = select_examples(DatasetSpec(directory / "val.npz", "val"))
    assert (example.gloss, example.video_id, example.source.joints.shape) == ("book", "00123", (32, 27, 3))
    shoulders = example.source.joints[:, 1:3, :2].astype(float)
    np.testing.assert_allclose(np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1), 1, atol=0.02)


def test_clone_without_pinned_commit_leaves_no_output(build_dataset, tmp_path):
    with pytest.raises(SystemExit, match="expected a clone of JakobGr/ADA"):
        build_dataset("wlasl100", {"README.md": b"other"}, commit="0" * 40)
    assert [path.name for path in tmp_path.iterdir()] == ["clone"]
