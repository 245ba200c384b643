"""Recognition end to end. Only the first test depends on the bundled model's predictions."""

import pickle
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLE_GLOSSES, EXAMPLES, ROOT, STORED, TINY_CHECKPOINT
from helpers.results import get_scores
from helpers.videos import decode_images
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.ensemble import StreamEnsemble


def test_examples_get_their_glosses_and_same_scores_from_pose_files(poses, recognizer):
    result = run_cli("recognize", ROOT / "examples", "--json", "--topk", 3)
    assert result.glosses == EXAMPLE_GLOSSES == ["book", "family", "forget"]
    assert [row["path"] for row in result.rows] == list(map(str, EXAMPLES))
    for row, example in zip(result.rows, EXAMPLES, strict=True):
        scores = [prediction["score"] for prediction in row["predictions"]]
        expected = recognizer.recognize(poses / f"{example.name}.npz", topk=3)
        assert scores == sorted(scores, reverse=True)
        assert scores == pytest.approx(list(get_scores(expected).values()), abs=1e-5)
        assert row["confident"] is expected.confident


def test_scores_do_not_depend_on_batch(poses, recognizer):
    results = list(recognizer.recognize_all(poses, workers=1))
    assert len(results) == len(EXAMPLES)
    for result in results:
        assert get_scores(recognizer.recognize(result.path)) == pytest.approx(get_scores(result), abs=1e-5)


def test_frames_keypoints_and_poses_are_accepted(tiny_recognizer, pose):
    expected, images = get_scores(tiny_recognizer.recognize(EXAMPLES[0])), decode_images(EXAMPLES[0])
    for clip in (iter(images), np.stack(images), pose, pose.keypoints):
        assert get_scores(tiny_recognizer.recognize(clip, fps=25)) == pytest.approx(expected, abs=0.005)
    with pytest.raises(slrpipe.InputError, match="expected RGB frames"):
        tiny_recognizer.recognize([np.zeros((4, 4))])


@pytest.mark.parametrize(("threshold", "expected"), [(None, None), (0.9, True), (0.999, False)])
def test_confident_follows_checkpoint_threshold(threshold, expected, pose, tmp_path):
    checkpoint = read_checkpoint(TINY_CHECKPOINT)
    metadata = checkpoint.metadata.model_copy(update={"threshold": threshold})
    replace(checkpoint, metadata=metadata).save(tmp_path / "a.safetensors")
    assert slrpipe.Recognizer(tmp_path / "a.safetensors").recognize(pose).confident is expected


def test_concurrent_first_calls_load_one_ensemble_and_keep_thread_count(monkeypatch, request):
    original_count, ensembles, barrier = torch.get_num_threads(), [], threading.Barrier(4, timeout=60)
    request.addfinalizer(lambda: torch.set_num_threads(original_count))
    torch.set_num_threads(2)
    recognizer, run_streams = slrpipe.Recognizer(TINY_CHECKPOINT, device="cpu"), StreamEnsemble._run_streams

    def run_streams_concurrently(ensemble, *arguments):
        barrier.wait()
        ensembles.append(ensemble)
        assert torch.get_num_threads() == 1
        return run_streams(ensemble, *arguments)

    monkeypatch.setattr(StreamEnsemble, "_run_streams", run_streams_concurrently)
    with ThreadPoolExecutor(barrier.parties) as executor:
        results = list(executor.map(recognizer.recognize, [STORED / "pose-1.npz"] * barrier.parties))
    assert len(set(results)) == len(set(ensembles)) == 1
    with ThreadPoolExecutor(1) as executor:  # a new thread adopts the process's default
        assert executor.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_recognize_raises_if_scores_are_not_finite(tiny_recognizer, monkeypatch):
    monkeypatch.setattr(StreamEnsemble, "compute_embeddings", lambda *arguments: np.full((1, 2, 16), np.nan))
    with pytest.raises(slrpipe.InputError, match=r"pose-1\.npz: its keypoints are too far out of range"):
        tiny_recognizer.recognize(STORED / "pose-1.npz")


def test_vocabulary_restricts_ranking(pose):
    scores = get_scores(slrpipe.Recognizer(vocabulary="wlasl100").recognize(pose, topk=5000))
    assert set(scores) == set(slrpipe.info()["glosses"][:100])
    assert sum(scores.values()) == pytest.approx(1, abs=1e-4)
    recognizer = slrpipe.Recognizer(TINY_CHECKPOINT, vocabulary=["Forget", "book"])
    assert list(get_scores(recognizer.recognize(pose))) == ["book", "forget"]


def test_unknown_gloss_is_rejected_with_nearest_spellings(tmp_path):
    (tmp_path / "words.txt").write_text("book\nfamly\n")
    with pytest.raises(slrpipe.InputError, match=r"words\.txt: the model has no gloss 'famly' \(nearest: family"):
        slrpipe.Recognizer(TINY_CHECKPOINT, vocabulary=tmp_path / "words.txt")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_scores_match_cpu_scores(pose):
    on_gpu, on_cpu = (get_scores(slrpipe.Recognizer(device=device).recognize(pose)) for device in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=5e-3)


def save_with_tensor(path, name, tensor):
    """Save the tiny checkpoint's joint stream with one tensor replaced, or removed if `tensor` is None."""
    checkpoint = read_checkpoint(TINY_CHECKPOINT)
    weights = {key: value for key, value in (checkpoint.streams["joint"] | {name: tensor}).items() if value is not None}
    replace(checkpoint, streams={"joint": weights}).save(path)


CHECKPOINT_BYTES = TINY_CHECKPOINT.read_bytes()
CORRUPT_CHECKPOINT_WRITERS = {
    "no such file": lambda path: None,
    "not a slrpipe checkpoint": lambda path: path.write_bytes(CHECKPOINT_BYTES[: len(CHECKPOINT_BYTES) // 2]),
    "checksum": lambda path: path.write_bytes(CHECKPOINT_BYTES[:-1] + bytes([CHECKPOINT_BYTES[-1] ^ 1])),
    "slrpipe import": lambda path: torch.save({"weights": {}}, path),
    "no 'slrpipe'": lambda path: safetensors.numpy.save_file({"x": np.ones(2)}, path),
    "newer slrpipe": lambda path: safetensors.numpy.save_file({"x": np.ones(2)}, path, {"slrpipe": "99"}),
    "classifier.weight": lambda path: save_with_tensor(path, "classifier.weight", None),
    "finite": lambda path: save_with_tensor(path, "input_norm.bias", np.array([np.nan])),
}


@pytest.mark.parametrize("message", CORRUPT_CHECKPOINT_WRITERS)
def test_corrupt_or_missing_checkpoint_gives_no_ranking(message, pose, tmp_path_factory):
    CORRUPT_CHECKPOINT_WRITERS[message](path := tmp_path_factory.mktemp("corrupt") / "a.safetensors")
    with pytest.raises(slrpipe.SlrpipeError, match=message):
        slrpipe.Recognizer(path).recognize(pose)


def test_workers_are_reused_until_closed(poses, monkeypatch):
    processes, start_process = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **kwargs: processes.append(start_process(*args, **kwargs)) or processes[-1]
    )
    with slrpipe.Recognizer(TINY_CHECKPOINT) as recognizer:
        assert list(recognizer.recognize_all(poses, workers=1)) == list(recognizer.recognize_all(poses, workers=1))
        assert pickle.loads(pickle.dumps(recognizer)).glosses == recognizer.glosses
        assert [process.poll() for process in processes] == [None]
    assert processes[0].poll() is not None
