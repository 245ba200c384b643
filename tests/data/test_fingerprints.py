import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import slrpipe
from helpers.paths import STORED
from slrpipe.data.datasets import DatasetSpec, select_examples
from slrpipe.data.examples import Example
from slrpipe.data.fingerprints import compute_fingerprints
from slrpipe.data.loading import LabelledDataset
from slrpipe.data.sources import Source
from slrpipe.data.spans import Span
from slrpipe.models.training_clips import TrainingClips
from slrpipe.pose.io.files import write_pose


def match_examples(training_examples, examples):
    record = TrainingClips().add_fingerprints(compute_fingerprints(LabelledDataset([], training_examples, [])))
    return record.match_fingerprints(compute_fingerprints(LabelledDataset([], examples, [])))


def build_example(path, gloss="book", span=None):
    return Example(str(path), gloss, Source(Path(path), span))


def test_video_matches_by_bytes_and_span_and_not_by_name(tmp_path):
    (tmp_path / "other").mkdir()
    for name, content in (("1.mp4", b"first"), ("renamed.mp4", b"first"), ("other/1.mp4", b"second")):
        (tmp_path / name).write_bytes(content)
    clips = [("renamed.mp4", Span(1, 2)), ("1.mp4", Span(2, 3)), ("1.mp4", None), ("other/1.mp4", Span(1, 2))]
    examples = [build_example(tmp_path / name, span=span) for name, span in clips]
    assert match_examples([build_example(tmp_path / "1.mp4", span=Span(1, 2))], examples) == [True, False, False, False]


def test_pose_file_matches_by_keypoints_in_any_format(tmp_path):
    pose = slrpipe.read_pose(STORED / "pose-1.npz")
    write_pose(pose, tmp_path / "same.npy")
    write_pose(pose[1:], tmp_path / "pose-1.npz")
    examples = [build_example(tmp_path / name) for name in ("same.npy", "pose-1.npz")]
    assert match_examples([build_example(STORED / "pose-1.npz")], examples) == [True, False]


@pytest.mark.parametrize(
    ("training_names", "name", "expected"),
    [
        (["book/07068.mp4"], "book/07068.webm.npz", True),
        (["book/07068.mp4"], "drink/07068.mp4", False),
        (["book/00001.mp4", "book/07068.mp4"], "book/07068.mp4", False),
        (["book/10001.mp4", "drink/10001.mp4"], "book/10001.mp4", False),
    ],
)
def test_wlasl_id_matches_with_its_gloss_unless_it_is_a_counter(training_names, name, expected):
    *training_examples, example = (build_example(path, Path(path).parent.name) for path in [*training_names, name])
    assert match_examples(training_examples, [example]) == [expected]


def test_keypoint_set_gives_signer_ids_and_matches_by_keypoints_and_video_id(tmp_path):
    keypoints = np.random.default_rng(0).random((2, 4, 27, 3)).astype(np.float16)
    np.savez(tmp_path / "a.npz", keypoints=keypoints, gloss=["book"] * 2, video_id=["07068", "x"], signer_id=[0, -1])
    np.savez(tmp_path / "b.npz", keypoints=np.float32([keypoints[1], keypoints[1] + 1]), gloss=["book"] * 2)
    first, second = (select_examples(DatasetSpec(tmp_path / name, "train")) for name in ("a.npz", "b.npz"))
    assert [example.signer_id for example in first + second] == ["0", "", "", ""]
    assert match_examples(first, [*second, build_example("07068.mp4")]) == [True, False, True]


def test_annotations_give_signer_ids(tmp_path):
    shutil.copy(STORED / "pose-1.npz", tmp_path / "07068.npz")
    instance = {"video_id": "07068", "split": "test", "frame_start": 1, "frame_end": -1, "signer_id": 0}
    msasl_entry = {"text": "book", "file": "07068", "start_time": 0, "end_time": 1, "signer_id": 12}
    for entry, expected in (({"gloss": "book", "instances": [instance]}, "0"), (msasl_entry, "12")):
        (tmp_path / "clips.json").write_text(json.dumps([entry]))
        [example] = select_examples(DatasetSpec(tmp_path / "clips.json", "test", tmp_path))
        assert example.signer_id == expected


def test_bundled_checkpoint_records_wlasl_train_clips(recognizer):
    examples = [build_example("07068.mp4"), build_example("07069.mp4", "drink")]
    fingerprints = compute_fingerprints(LabelledDataset([], examples, []))
    assert recognizer.checkpoint.metadata.training_clips.match_fingerprints(fingerprints) == [True, False]
