"""`extract`: one pose file per video, resumption, and protection of existing files."""

import resource
import shutil
from functools import partial

import numpy as np

import slrpipe
from helpers.cli import run_cli_expecting_error
from helpers.paths import EXAMPLES
from helpers.videos import decode_images, write_video
from slrpipe.preprocessing.paper import convert_to_authors_frame


def write_short_video(path, example_index):
    return write_video(path, decode_images(EXAMPLES[example_index])[20:23], container="mp4")


def test_extract_writes_one_file_per_video_and_overwrites_only_own_output(tmp_path):
    for name, example_index in {"in/a.mp4": 0, "in/a.webm": 1, "in/sub/a.mp4": 2, "other/a.mp4": 1}.items():
        write_short_video(tmp_path / name, example_index)
    output_directory = tmp_path / "poses"
    extract = partial(slrpipe.extract, out=output_directory, workers=1)
    assert extract(tmp_path / "in").completed_count == 3
    contents = {str(path.relative_to(output_directory)): path.read_bytes() for path in output_directory.rglob("*.npz")}
    assert sorted(contents) == ["a.mp4.npz", "a.webm.npz", "sub/a.mp4.npz"]
    assert len(set(contents.values())) == 3

    assert "the pose of another video" in extract(tmp_path / "other").errors[str(tmp_path / "other/a.mp4")]

    (output_directory / "a.webm.npz").write_text("user data")
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/sub/a.mp4")
    summary = extract(tmp_path / "in")
    assert (summary.completed_count, summary.reused_count) == (1, 1)
    assert list(summary.errors) == [str(tmp_path / "in/a.webm")]
    assert (output_directory / "a.webm.npz").read_text() == "user data"
    assert (output_directory / "a.mp4.npz").read_bytes() == contents["a.mp4.npz"]
    assert (output_directory / "sub/a.mp4.npz").read_bytes() == contents["a.mp4.npz"]


def test_extract_leaves_no_partial_file_when_disk_is_full(tmp_path):
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (60_000, 60_000))
    output_name = f"{EXAMPLES[0].name}.npy"
    arguments = ["extract", EXAMPLES[0], "--out", tmp_path, "--format", "npy"]
    assert output_name in run_cli_expecting_error(*arguments, preexec_fn=limit_file_size)
    assert [path.name for path in tmp_path.iterdir()] == [".slrpipe"]
    slrpipe.extract(EXAMPLES[0], tmp_path, format="npy")
    assert len(slrpipe.read_pose(tmp_path / output_name).times) == len(decode_images(EXAMPLES[0]))


def test_extract_with_authors_frame_stores_converted_pose(tmp_path):
    video_path = write_short_video(tmp_path / "a.mp4", 0)
    slrpipe.extract(video_path, tmp_path / "poses", authors_frame=True)
    stored_pose = slrpipe.read_pose(tmp_path / "poses/a.mp4.npz")
    assert (stored_pose.size, stored_pose.estimator) == ((512, 512), "")
    expected_pose = convert_to_authors_frame(slrpipe.estimate_pose(video_path))
    np.testing.assert_allclose(stored_pose.keypoints, expected_pose.keypoints, atol=0.5)
