"""The calls that an application makes on one long-lived recognizer."""

import csv
import json
import random
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLE_GLOSSES, EXAMPLES, ROOT, STORED, TINY_CHECKPOINT
from helpers.results import get_scores
from helpers.synthetic_signs import create_pose, create_rest, create_stroke
from helpers.videos import repeat_image, write_video
from slrpipe.errors import ErrorCode

STROKE = create_stroke((-0.6, 0.3), (0.2, -0.4))
OTHER_STROKE = create_stroke((0.5, -0.9), (-0.9, -0.2))


@pytest.fixture(scope="module")
def pose_paths(poses):
    return [poses / f"{example.name}.npz" for example in EXAMPLES]


def test_embedding_similarity_is_the_score_of_a_sign_taught_from_that_clip(recognizer, pose_paths, tmp_path):
    for gloss, path in zip(EXAMPLE_GLOSSES, pose_paths, strict=True):
        (tmp_path / "signs" / gloss).mkdir(parents=True)
        (tmp_path / "signs" / gloss / "clip.npz").write_bytes(path.read_bytes())
    slrpipe.teach(tmp_path / "signs", tmp_path / "taught.safetensors", workers=1)
    taught = slrpipe.Recognizer(tmp_path / "taught.safetensors")
    embeddings = np.stack([recognizer.embed(path) for path in pose_paths])
    assert embeddings.dtype == np.float32
    assert np.linalg.norm(embeddings, axis=1) == pytest.approx(1)
    scores = [[taught.verify(path, gloss).score for gloss in EXAMPLE_GLOSSES] for path in pose_paths]
    assert embeddings @ embeddings.T == pytest.approx(np.array(scores), abs=0.01)


def test_verify_accepts_only_the_sign_shown_whatever_the_vocabulary(recognizer, pose_paths):
    restricted = slrpipe.Recognizer(vocabulary=["drink"])
    for shown_gloss, path in zip(EXAMPLE_GLOSSES, pose_paths, strict=True):
        for gloss in (shown_gloss, "drink", "yellow"):
            verification = recognizer.verify(path, gloss)
            assert verification.accepted == (gloss == shown_gloss)
            assert restricted.verify(path, gloss.upper()) == verification
    assert not recognizer.verify(pose_paths[0], EXAMPLE_GLOSSES[0], threshold=0.999).accepted


def test_verify_scores_synonyms_as_one_sign(pose):
    recognizer = slrpipe.Recognizer(STORED / "checkpoint-6.safetensors")
    scores = {gloss: recognizer.verify(pose, gloss).score for gloss in recognizer.glosses}
    assert scores["aside"] == scores["middle"]
    assert len(set(scores.values())) == len(scores) - 1


def test_verify_needs_a_cosine_classifier(pose):
    recognizer = slrpipe.Recognizer(STORED / "checkpoint-4-paper.safetensors")
    with pytest.raises(slrpipe.SlrpipeError, match="cosine classifier"):
        recognizer.verify(pose, recognizer.glosses[0])


def test_vocabulary_of_a_call_equals_that_of_a_recognizer_and_does_not_persist(recognizer, pose, pose_paths):
    vocabulary, unrestricted = ["drink", "book"], recognizer.recognize(pose)
    expected = slrpipe.Recognizer(vocabulary=vocabulary).recognize(pose)
    assert recognizer.recognize(pose, vocabulary=vocabulary) == expected
    [result] = recognizer.recognize_all(pose_paths[0], vocabulary=vocabulary, workers=1)
    assert get_scores(result) == pytest.approx(get_scores(expected), abs=1e-5)
    assert recognizer.recognize(pose) == unrestricted
    assert slrpipe.Recognizer(vocabulary=["family"]).recognize(pose, vocabulary=vocabulary) == expected


@pytest.mark.parametrize(
    ("clip", "options", "code"),
    [
        (b"", {}, "unreadable"),
        ("missing.mp4", {}, "unreadable"),
        (create_pose(STROKE).keypoints, {"fps": 0.0001}, "too_large"),
        (create_pose(STROKE).keypoints, {"fps": -1}, "invalid_input"),
        (42, {}, "invalid_input"),
        (repeat_image(np.zeros((64, 64, 3), np.uint8), 0.2), {}, "no_person"),
        (create_pose(create_rest(2)), {}, "no_sign"),
        (create_pose(STROKE, create_rest(1.5), OTHER_STROKE), {}, "multiple_signs"),
        (create_pose(STROKE), {"vocabulary": ["no such gloss"]}, "unknown_gloss"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_has_its_code(tiny_recognizer, clip, options, code):
    with pytest.raises(slrpipe.InputError) as raised:
        tiny_recognizer.recognize(clip, **options)
    assert raised.value.code == code


def test_error_codes_reach_rows_from_workers(tiny_recognizer, pose_paths, tmp_path):
    (tmp_path / "a.mp4").touch()
    write_video(tmp_path / "b.mp4", repeat_image(np.zeros((64, 64, 3), np.uint8), 0.2))
    paths = [tmp_path / "a.mp4", tmp_path / "b.mp4", pose_paths[0]]
    options = "--checkpoint", TINY_CHECKPOINT, "--json", "--out", tmp_path / "labels.csv"
    rows = run_cli("recognize", *paths, *options, exit_code=1).rows
    assert [row.get("code") for row in rows] == ["unreadable", "no_person", None]
    assert [result.to_dict() for result in tiny_recognizer.recognize_all(paths)] == json.loads(json.dumps(rows))
    table = csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())
    assert [row["code"] for row in table] == ["unreadable", "no_person", ""]


def test_every_error_code_is_documented():
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [code for code in typing.get_args(ErrorCode.__value__) if f"| `{code}` |" not in manual] == []


@pytest.mark.parametrize("checkpoint", [None, TINY_CHECKPOINT], ids=["openvino", "torch"])
def test_threads_get_the_serial_results_and_change_no_global_state(checkpoint, pose_paths):
    clips = [*pose_paths * 10, *(example.read_bytes() for example in EXAMPLES[:2])]
    random.Random(0).shuffle(clips)

    def get_global_state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled(), random.getstate()

    state = get_global_state()
    with slrpipe.Recognizer(checkpoint) as shared, ThreadPoolExecutor(8) as executor:
        results = list(executor.map(shared.recognize, clips))
        assert results == list(map(shared.recognize, clips))
    assert get_global_state() == state
    assert shared.recognize(clips[0]) == results[0]  # a closed recognizer loads its networks again
