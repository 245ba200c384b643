"""Compare imported checkpoints with the stored outputs of the DSTA-SLR release itself."""

import runpy

import numpy as np
import pytest
import torch

import slrpipe
from helpers.cli import run_cli
from helpers.paths import SHARED, needs_shared
from helpers.results import compute_logits
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.config import STREAMS
from slrpipe.preprocessing import paper
from slrpipe.preprocessing.skeleton import WHOLEBODY_INDICES

pytestmark = needs_shared
REFERENCE_DIRECTORY = SHARED / "dsta-slr-reference"
SIGNS = ("soup", "football")
GLOSSES = [f"class {index}" for index in range(100)]


@pytest.fixture(scope="module")
def reference():
    return dict(np.load(REFERENCE_DIRECTORY / "expected.npz"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory, reference):
    """The release's files, and `all.safetensors`, which imports the same weights for all four streams."""
    directory = tmp_path_factory.mktemp("release")
    state = runpy.run_path(str(REFERENCE_DIRECTORY / "seeded_weights.py"))["state_dict"]()
    weights = {f"module.{name}": torch.from_numpy(array) for name, array in state.items()}
    contents = {"weights": weights, "best_acc": np.float64(0.8)}
    torch.save(contents, directory / "stream.pt")
    torch.save(contents, directory / "legacy.pt", _use_new_zipfile_serialization=False)
    (directory / "glosses.txt").write_text("\n".join(GLOSSES))
    for sign in SIGNS:
        np.save(directory / f"{sign}.npy", reference[f"wholebody_{sign}"])
    arguments = [argument for stream in STREAMS for argument in (f"--{stream.replace('_', '-')}", "stream.pt")]
    run_cli("import", *arguments, "--glosses", "glosses.txt", "--out", "all.safetensors", cwd=directory)
    return directory


def compute_reference_scores(reference, streams):
    weights = dict(zip(STREAMS, (1.7, 0.8, 0.5, 0.5), strict=True))
    logits = [reference[f"{stream}_logits"] for stream in streams]
    return torch.from_numpy(np.average(logits, 0, [weights[stream] for stream in streams])).softmax(1).numpy()


def test_inputs_and_logits_match_release(directory, reference):
    clips = [paper.loop_to_stored_length(reference[f"wholebody_{sign}"][:, WHOLEBODY_INDICES]) for sign in SIGNS]
    logits = compute_logits(read_checkpoint(directory / "all.safetensors"), clips)
    for index, stream in enumerate(STREAMS):
        expected_input = reference[f"{stream}_input"][..., 0].transpose(0, 2, 3, 1)
        actual_input = paper.compute_stream_input(np.stack(clips), stream)
        np.testing.assert_allclose(actual_input, expected_input, atol=1e-3, err_msg=stream)
        expected_logits = reference[f"{stream}_logits"]
        assert abs(logits[:, index] - expected_logits).max() < 1e-4 * abs(expected_logits).max(), stream


def test_cli_scores_are_softmax_of_weighted_logits(directory, reference):
    arguments = "--checkpoint", "all.safetensors", "--topk", len(GLOSSES), "--json"
    rows = run_cli("recognize", "soup.npy", "football.npy", *arguments, cwd=directory).rows
    for row, expected in zip(rows, compute_reference_scores(reference, STREAMS), strict=True):
        scores = {prediction["gloss"]: prediction["score"] for prediction in row["predictions"]}
        np.testing.assert_allclose([scores[gloss] for gloss in GLOSSES], expected, rtol=1e-3, atol=1e-7)
        assert row["confident"] is None


def test_single_stream_imports_from_legacy_serialization(directory, reference, tmp_path):
    slrpipe.import_checkpoints(tmp_path / "bone.safetensors", directory / "glosses.txt", bone=directory / "legacy.pt")
    result = slrpipe.Recognizer(tmp_path / "bone.safetensors").recognize(directory / "soup.npy", topk=len(GLOSSES))
    scores = {prediction.gloss: prediction.score for prediction in result.predictions}
    expected = compute_reference_scores(reference, ["bone"])[0]
    np.testing.assert_allclose([scores[gloss] for gloss in GLOSSES], expected, rtol=1e-3, atol=1e-7)


def test_evaluate_reads_release_arrays(directory, reference, tmp_path):
    top_indices = compute_reference_scores(reference, STREAMS).argmax(1)
    (tmp_path / "labels.txt").write_text(f"{GLOSSES[top_indices[0]]}\n{GLOSSES[top_indices[1] - 1]}\n")
    recognizer = slrpipe.Recognizer(directory / "all.safetensors")
    evaluation = slrpipe.evaluate(
        REFERENCE_DIRECTORY / "val_data_joint.npy", recognizer, glosses=tmp_path / "labels.txt"
    )
    assert (evaluation.clips, evaluation.top1) == (2, 50)
