"""The spans, classes and boxes of annotation files and manifests."""

import json

import numpy as np
import pytest

from helpers.videos import write_video
from slrpipe import InputError, Pose
from slrpipe.data import sources
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.spans import Span
from slrpipe.pose.io.files import write_pose
from slrpipe.pose.tracking import SignerBox

FPS = 30
DURATION_SECONDS = 6


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """A directory with `abc.mp4` and, under another ID and a title with a dot, pose files of the same duration."""
    directory = tmp_path_factory.mktemp("videos")
    times = np.arange(FPS * DURATION_SECONDS) / FPS
    write_video(directory / "abc.mp4", np.zeros((len(times), 16, 16, 3), np.uint8), times=times)
    for name in ("00123.mp4.npz", "St. Louis.mp4.npz"):
        write_pose(Pose(np.zeros((len(times), 133, 3), np.float32), times), directory / name)
    return directory


@pytest.fixture
def read_example(videos, tmp_path):
    def read_content(content):
        path = tmp_path / ("a.csv" if isinstance(content, str) else "a.json")
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        [example] = select_examples(DatasetSpec(path, "test", videos, ["book"]))
        return example

    return read_content


@pytest.fixture
def load_times(tiny_recognizer, monkeypatch):
    """A function from an example to the times of the frames that reach the estimator, or that a pose file gives."""

    def record_frames(frames, *_):
        times = np.array([frame.time for frame in frames])
        return Pose(np.zeros((len(times), 133, 3), np.float32), times)

    monkeypatch.setattr(sources, "estimate_signer_pose", record_frames)
    return lambda example: tiny_recognizer.loader.load_source_pose(example.source).times


def build_wlasl(video_id, first_frame, last_frame, **fields):
    clip = {"video_id": video_id, "frame_start": first_frame, "frame_end": last_frame, "split": "Test", **fields}
    return [{"gloss": "book", "instances": [clip]}]


def build_msasl(title, start, end, **fields):
    entry = {"text": "book", "clean_text": "books", "file": title, "url": "example.org/watch?v=x", "fps": 50}
    return [{**entry, "start": 50 * start, "end": 50 * end, "start_time": start, "end_time": end, **fields}]


@pytest.mark.parametrize(
    ("content", "expected_span"),
    [
        (build_wlasl("abc", 101, 125), (4, 5)),
        (build_wlasl(123, "101", 125.0), (4, 5)),
        (build_wlasl("abc", 101, -1), (4, 6)),
        (build_wlasl("abc", 101, 152), (4, 6)),
        (build_wlasl("abc", 101, 9999), (4, 6)),
        (build_wlasl("abc", 2001, 2180), (0, 6)),  # these four videos are already trimmed
        (build_wlasl("abc", 26, 175), (0, 6)),
        (build_wlasl(123, 26, 175), (0, 6)),
        (build_wlasl("abc", 2001, -1), (0, 6)),
        ({"abc": {"subset": "TEST", "action": [0.0, "1", 125]}}, (0, 5)),
        (build_msasl("abc", 4, 5), (4, 5)),
        (build_msasl("St. Louis", 4, 5), (4, 5)),
        ("path,gloss,start,end\nabc.mp4,book,4,5\n", (4, 5)),
        ("path,gloss,start,end\n00123.mp4.npz,book,4,\n", (4, 6)),
        ("path,gloss,start,end\nabc.mp4,book,,6.5\n", (0, 6)),
    ],
)
def test_annotation_selects_its_span_in_seconds(content, expected_span, read_example, load_times):
    example = read_example(content)
    times = load_times(example)
    assert example.gloss == "book"
    assert times[0] == pytest.approx(expected_span[0])
    assert expected_span[1] - 0.11 < times[-1] < expected_span[1]


@pytest.mark.parametrize(
    "content",
    [
        "path,gloss,start,end\nabc.mp4,book,100,106\n",
        "path,gloss,start,end\nabc.mp4,book,0,150\n",
        "path,gloss,start\n00123.mp4.npz,book,7\n",
        build_wlasl("abc", 2001, 2025),  # too short for the video to be its trimmed clip
    ],
)
def test_span_outside_video_is_an_error_for_its_clip(content, read_example, load_times):
    example = read_example(content)
    with pytest.raises(InputError, match="outside the video, which lasts 6"):
        load_times(example)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Start (s);End (s)", "61,5;63,250"),
        ("start_time;end_time;start;end", "61.5;63.25;1845;1897"),
        ("begin;stop", "1:01.5;00:01:03,250"),
        ("start;end", "61.5 s;63.25s"),
        ("start_ms;end_ms", "61500;63250"),
        ("start;end", "\uff16\uff11\uff0e\uff15;6.325E+01"),
        ("start;duration", "61.5;1.75"),
    ],
)
def test_manifest_times_as_people_write_them(header, cells, read_example):
    assert read_example(f"path;gloss;{header}\nabc.mp4;book;{cells}\n").source.span == Span(61.5, 63.25)


def test_empty_span_in_annotations_is_an_error_for_its_clip(read_example, load_times):
    example = read_example(build_msasl("abc", 2, 2))
    with pytest.raises(InputError, match="start < end"):
        load_times(example)


def test_boxes_are_converted_to_left_top_right_bottom(read_example):
    msasl_entries = build_msasl("abc", 0, 1, box=[0.1, 0.5, 1, 0.9], width=640.0, height=320.0)
    assert read_example(msasl_entries).source.box == SignerBox((0.5, 0.1, 0.9, 1), is_normalized=True, aspect_ratio=2)
    wlasl_entries = build_wlasl("abc", 1, -1, bbox=[5, 1, 9, 10])
    assert read_example(wlasl_entries).source.box == SignerBox((5, 1, 9, 10), is_normalized=False)
