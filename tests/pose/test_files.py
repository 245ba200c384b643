"""Reading and writing pose files, and the limits on their size."""

import json
import pickle
import resource
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers.cli import run_cli, run_cli_expecting_error
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from slrpipe import InputError, extract, read_pose
from slrpipe.pose.io.files import WRITTEN_FORMATS, write_pose

OVERSIZED_BYTES = 3 << 30


@pytest.mark.parametrize("format", WRITTEN_FORMATS)
def test_write_and_read_preserve_keypoints_and_times(format, stored_pose, tmp_path):
    write_pose(stored_pose, path := tmp_path / f"a.{format}")
    actual = read_pose(path)
    np.testing.assert_array_equal(actual.keypoints, stored_pose.keypoints)
    np.testing.assert_allclose(actual.times, stored_pose.times)
    assert actual.size == ((0, 0) if format == "npy" else (640, 480))
    assert actual.estimator == ("blaze" if format == "npz" else "")


@pytest.mark.parametrize("format", ["npy", "pose"])
def test_extract_writes_same_keypoints_in_every_format(format, pose, tmp_path):
    extract(EXAMPLES[0], tmp_path, format=format)
    np.testing.assert_array_equal(read_pose(tmp_path / f"{EXAMPLES[0].name}.{format}").keypoints, pose.keypoints)


def test_read_pose_imports_no_decoder_or_inference_runtime():
    script = "import sys, slrpipe; slrpipe.read_pose(sys.argv[1]); print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script, STORED / "pose-1.npz"], text=True).split()
    assert {"av", "cv2", "openvino", "torch"}.isdisjoint(module_names)


@pytest.mark.parametrize("suffix", [".json", ".npy", ".pose", ".npz"])
@pytest.mark.parametrize("scale", [1, 3, 8, 100])
def test_read_pose_rescales_logits_but_not_heatmap_peaks(scale, suffix, stored_pose, tmp_path):
    """The scores are distributed as MMPose's are: about 1 for visible points, and low for the others."""
    rng, keypoints, path = np.random.default_rng(0), stored_pose.keypoints.copy(), tmp_path / f"a{suffix}"
    shape = keypoints.shape[:2]
    scores = np.where(keypoints[..., 2] > 0.5, rng.uniform(0.9, 1.06, shape), rng.uniform(0.04, 0.2, shape))
    keypoints[..., 2] = scale * scores
    if suffix == ".json":
        instances = [{"keypoints": rows[:, :2].tolist(), "keypoint_scores": rows[:, 2].tolist()} for rows in keypoints]
        path.write_text(json.dumps([{"instances": [instance]} for instance in instances]))
    else:
        write_pose(replace(stored_pose, keypoints=keypoints), path)
    actual = read_pose(path).keypoints
    np.testing.assert_array_equal(actual[..., :2], keypoints[..., :2])
    np.testing.assert_allclose(actual[..., 2], scores, atol=1e-6 if scale == 1 else 0.061)
    assert scale == 1 or actual[..., 2].max() == 1


def test_read_pose_treats_nan_as_missing(stored_pose, tmp_path):
    is_present = stored_pose.keypoints[..., 2:] > 0
    assert not is_present.all()
    np.save(tmp_path / "a.npy", np.where(is_present, stored_pose.keypoints, np.nan).astype(float))
    np.testing.assert_array_equal(read_pose(tmp_path / "a.npy").keypoints, stored_pose.keypoints * is_present)


def save_npz(path, **overrides):
    with np.load(STORED / "pose-1.npz") as arrays:
        np.savez(path, **dict(arrays) | overrides)


class MarkerPayload:
    """Unpickling it creates the file `marker` beside `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path.with_name("marker"),)


# Each file's writer, and the expected error message.
INVALID_FILES = {
    "body.npy": (lambda path: np.save(path, np.ones((9, 17, 3))), r"shape \(frames, 133, 3\), or .*, got \(9, 17, 3\)"),
    "no_frames.npy": (lambda path: np.save(path, np.ones((0, 133, 3))), "shape"),
    "objects.npy": (lambda path: np.save(path, np.array([MarkerPayload(path)])), "not a NumPy array"),
    "pickle.npy": (lambda path: path.write_bytes(pickle.dumps(MarkerPayload(path))), "not a NumPy array"),
    "objects.npz": (lambda path: np.savez(path, keypoints=np.array([MarkerPayload(path)])), "not a pose file"),
    "unrelated.npz": (lambda path: np.savez(path, x=[1]), "not a pose file"),
    "dataset.npz": (lambda path: np.savez(path, keypoints=[1], gloss=["a"]), "slrpipe evaluate"),
    "newer.npz": (lambda path: save_npz(path, format_version=2), "newer slrpipe"),
    "reversed.npz": (lambda path: save_npz(path, times=-np.arange(31)), "strictly increasing"),
    "long.npz": (lambda path: save_npz(path, times=3600 * np.arange(31)), "past the limit"),
    "unrelated.json": (lambda path: path.write_text('{"title": 1}'), "not MMPose's"),
    "nested.json": (lambda path: path.write_text("[" * 100_000), "not MMPose's"),
    "body.json": (lambda path: path.write_text('[{"instances": [{"keypoints": [[1, 2]]}]}]'), "133 whole-body"),
    "text.pose": (lambda path: path.write_text("hello, world"), "not a pose-format file"),
}


@pytest.mark.parametrize("file_name", INVALID_FILES)
def test_read_pose_rejects_invalid_file_without_unpickling(file_name, tmp_path):
    write_file, message_pattern = INVALID_FILES[file_name]
    write_file(tmp_path / file_name)
    with pytest.raises(InputError, match=f"{file_name}: .*{message_pattern}"):
        read_pose(tmp_path / file_name)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("format", WRITTEN_FORMATS)
def test_read_pose_rejects_file_truncated_at_random_offsets(format, stored_pose, tmp_path):
    write_pose(stored_pose, path := tmp_path / f"a.{format}")
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(len(content), size=30):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_pose(path)


def test_oversized_inputs_are_rejected_within_memory_and_cpu_limits(tmp_path):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    for name in ("large.npy", "large.json", "large.pose", "large.safetensors"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(OVERSIZED_BYTES)
    with zipfile.ZipFile(tmp_path / "large.npz", "w") as archive:
        archive.writestr("keypoints.npy", b"")
        archive.filelist[0].file_size = OVERSIZED_BYTES
    (tmp_path / "large.y4m").write_text("YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n")
    names = ["large.npy", "large.json", "large.pose", "large.npz", "large.y4m"]
    process_options = {"cwd": tmp_path, "preexec_fn": set_resource_limits}
    arguments = ["recognize", *names, "--json", "--device", "cpu", "--checkpoint"]
    rows = run_cli(*arguments, TINY_CHECKPOINT, exit_code=1, **process_options).rows
    assert ["past the limit" in row["error"] for row in rows] == [True] * len(names)
    assert "past the limit" in run_cli_expecting_error(*arguments, "large.safetensors", **process_options)
