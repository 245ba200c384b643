"""Clips given as `bytes` or file objects."""

import io
import json
import os
import tempfile
import threading

import numpy as np
import pytest

import slrpipe
from helpers.paths import EXAMPLES
from helpers.videos import decode_images, write_video
from slrpipe.pose.io.files import write_pose


def open_pipe(content):
    read_descriptor, write_descriptor = os.pipe()

    def write_content():
        with open(write_descriptor, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=write_content, daemon=True).start()
    return open(read_descriptor, "rb")


def open_at_end(content):
    """An upload that a framework has just written."""
    file = tempfile.SpooledTemporaryFile()  # noqa: SIM115
    file.write(content)
    return file


@pytest.mark.parametrize("convert", [bytes, bytearray, io.BytesIO, open_pipe, open_at_end])
def test_video_content_scores_as_its_path(tiny_recognizer, convert):
    result = tiny_recognizer.recognize(convert(EXAMPLES[0].read_bytes()))
    assert result.predictions == tiny_recognizer.recognize(EXAMPLES[0]).predictions
    assert result.path == ""


@pytest.mark.parametrize(("suffix", "codec"), [(".webm", "libvpx"), (".avi", "mpeg4"), (".ts", "libx264")])
def test_container_is_recognised_without_a_name(tiny_recognizer, suffix, codec, tmp_path):
    path = write_video(tmp_path / f"clip{suffix}", decode_images(EXAMPLES[0]), codec=codec)
    assert tiny_recognizer.recognize(path.read_bytes()).predictions == tiny_recognizer.recognize(path).predictions


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".pose", ".json"])
def test_pose_file_content_scores_as_its_path(tiny_recognizer, pose, suffix, tmp_path):
    path = tmp_path / f"clip{suffix}"
    if suffix == ".json":
        people = [
            {"keypoints": frame[:, :2].tolist(), "keypoint_scores": frame[:, 2].tolist()} for frame in pose.keypoints
        ]
        path.write_text(json.dumps([{"frame_id": index, "instances": [person]} for index, person in enumerate(people)]))
    else:
        write_pose(pose, path)
    assert tiny_recognizer.recognize(path.read_bytes()).predictions == tiny_recognizer.recognize(path).predictions


def test_other_calls_take_content(tiny_recognizer, pose, tmp_path):
    content = EXAMPLES[0].read_bytes()
    assert np.array_equal(slrpipe.estimate_pose(content).keypoints, slrpipe.estimate_pose(EXAMPLES[0]).keypoints)
    assert list(slrpipe.spot(content, tiny_recognizer)) == list(slrpipe.spot(EXAMPLES[0], tiny_recognizer))
    slrpipe.show(open_pipe(content), tmp_path / "content.png", tiny_recognizer)
    slrpipe.show(EXAMPLES[0], tmp_path / "path.png", tiny_recognizer)
    assert (tmp_path / "content.png").read_bytes() == (tmp_path / "path.png").read_bytes()


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile clip.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{directory}/clip.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_content_that_refers_to_another_file_is_rejected(tiny_recognizer, playlist, tmp_path, monkeypatch):
    write_video(tmp_path / "clip.ts", decode_images(EXAMPLES[0]))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(slrpipe.InputError) as raised:
        tiny_recognizer.recognize(playlist.format(directory=tmp_path).encode())
    assert raised.value.code == "unreadable"


def test_array_header_cannot_claim_more_memory_than_its_content(tiny_recognizer):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**10, 133, 3)})
    with pytest.raises(slrpipe.InputError):
        tiny_recognizer.recognize(file)


def test_pickled_array_is_not_loaded(tiny_recognizer):
    np.save(file := io.BytesIO(), np.array([{}], object))
    with pytest.raises(slrpipe.InputError, match="NumPy array"):
        tiny_recognizer.recognize(file)


def test_text_file_object_is_rejected(tiny_recognizer):
    with pytest.raises(slrpipe.InputError, match="text mode"):
        tiny_recognizer.recognize(io.StringIO("[]"))
