"""OpenVINO and the exported graph agree with torch, which the bundled architecture does not need."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

import slrpipe
from helpers.paths import EXAMPLES, STORED, TINY_CHECKPOINT
from helpers.sign_datasets import generate_normalized_clips
from slrpipe.models import openvino_ensemble
from slrpipe.models.checkpoint import Checkpoint, read_checkpoint
from slrpipe.models.classifier import Classifier
from slrpipe.models.config import STREAMS
from slrpipe.models.ensemble import StreamEnsemble, build_network, export_weights
from slrpipe.utils.openvino_runtime import load_openvino


@pytest.fixture(scope="module")
def clips(pose, recognizer):
    return [
        recognizer.loader.profile.preprocess_pose(pose).joints,
        *generate_normalized_clips(4, channel_count=6).numpy(),
    ]


def run_onnx_file(path, clips):
    model = load_openvino()[1].compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return model({"joints": np.stack(clips)})["scores"]


def test_template_agrees_with_torch(clips, recognizer):
    """If it fails after a change to the network, run `python -m slrpipe.models.tracing`."""
    actual, expected = recognizer.ensemble, StreamEnsemble(recognizer.checkpoint, "cpu")
    classify = Classifier(recognizer.checkpoint)
    actual_logits, expected_logits = (classify(ensemble.compute_embeddings(clips)) for ensemble in (actual, expected))
    np.testing.assert_allclose(actual_logits, expected_logits, atol=1e-4)
    actual_graphs, expected_graphs = (ensemble.compute_correlation_graphs(clips[0]) for ensemble in (actual, expected))
    np.testing.assert_allclose(actual_graphs, expected_graphs, atol=1e-4)


def test_architecture_of_earlier_bundled_models_has_a_template(clips, recognizer):
    """Users' checkpoints that were taught from those models run without torch."""
    network = recognizer.checkpoint.metadata.network.model_copy(update={"detectors": 608})
    metadata = recognizer.checkpoint.metadata.model_copy(update={"profile": "slrpipe", "network": network})
    checkpoint = Checkpoint(metadata, {stream: export_weights(build_network(metadata, stream)) for stream in STREAMS})
    clips = [clip[..., :4] for clip in clips]
    np.testing.assert_allclose(
        openvino_ensemble.OpenVinoEnsemble(checkpoint).compute_embeddings(clips),
        StreamEnsemble(checkpoint, "cpu").compute_embeddings(clips),
        atol=1e-5,
    )


def test_parallel_requests_give_serial_results(clips, recognizer, monkeypatch):
    expected = recognizer.ensemble.compute_embeddings(clips)
    monkeypatch.setattr(openvino_ensemble, "MIN_PARALLEL_CLIP_COUNT", 2)
    np.testing.assert_allclose(recognizer.ensemble.compute_embeddings(clips), expected, atol=1e-6)


def test_compile_cache_does_not_hide_other_weights(recognizer):
    streams, _ = recognizer.checkpoint.streams, recognizer.ensemble
    changed = replace(
        recognizer.checkpoint, streams=streams | {"bone": streams["bone"] | {"input_norm.bias": np.ones(2)}}
    )
    with pytest.raises(slrpipe.SlrpipeError, match=r"expected a tensor bone/input_norm\.bias"):
        openvino_ensemble.OpenVinoEnsemble(changed)


@pytest.mark.parametrize(("fusion", "vocabulary"), [("scores", None), ("logits", "wlasl100")])
def test_exported_graph_gives_same_scores(fusion, vocabulary, clips, recognizer, tmp_path):
    checkpoint = replace(
        recognizer.checkpoint, metadata=recognizer.checkpoint.metadata.model_copy(update={"fusion": fusion})
    )
    checkpoint.save(tmp_path / "a.safetensors")
    slrpipe.export(tmp_path / "a.onnx", tmp_path / "a.safetensors", vocabulary=vocabulary)
    expected = slrpipe.Recognizer(tmp_path / "a.safetensors", vocabulary=vocabulary)
    onnx.checker.check_model(model := onnx.load(tmp_path / "a.onnx"))
    assert json.loads({entry.key: entry.value for entry in model.metadata_props}["glosses"]) == expected.glosses
    np.testing.assert_allclose(
        run_onnx_file(tmp_path / "a.onnx", clips), expected.predict_scores(clips).scores, atol=1e-4
    )


def test_other_architecture_is_traced_for_export(clips, tmp_path):
    checkpoint = read_checkpoint(STORED / "checkpoint-1.safetensors")
    replace(checkpoint, streams=dict(list(checkpoint.streams.items())[:1])).save(path := tmp_path / "a.safetensors")
    slrpipe.export(tmp_path / "a.onnx", path)
    clips = [clip[..., :4] for clip in clips]
    expected = slrpipe.Recognizer(path).predict_scores(clips).scores
    np.testing.assert_allclose(run_onnx_file(tmp_path / "a.onnx", clips), expected, atol=1e-4)


def test_paper_profile_is_not_exported(tmp_path):
    with pytest.raises(slrpipe.SlrpipeError, match="the paper profile"):
        slrpipe.export(tmp_path / "a.onnx", STORED / "checkpoint-4-paper.safetensors")


WITHOUT_TORCH_SCRIPT = """
import sys
sys.modules["torch"] = None
from slrpipe import *
video, poses, tiny_checkpoint = sys.argv[1:]
teach(poses, "taught.safetensors")
recognizer = Recognizer("taught.safetensors")
assert evaluate(poses, recognizer).top1 == 100
assert len(list(spot(video, recognizer))) == 1
assert show(video, "a.png", recognizer, edges=True).predictions == recognizer.recognize(video).predictions
assert info()["devices"] == ["cpu"]
export("a.onnx", "taught.safetensors")
for call in (
    lambda: train(poses, "a.safetensors"),
    lambda: import_checkpoints("a.safetensors", "glosses.txt", joint="joint.pt"),
    lambda: estimate_pose(video, "hrnet"),
    lambda: estimate_pose(video, "mmpose"),
    lambda: Recognizer(device="cuda"),
    lambda: Recognizer(tiny_checkpoint).recognize(video),
):
    try:
        call()
    except SlrpipeError as error:
        print(error)
"""


def test_without_torch_inference_works_and_other_features_name_the_extra(poses, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH_SCRIPT, EXAMPLES[0], poses, TINY_CHECKPOINT]
    messages = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert len(messages) == 6
    assert all(message.endswith('run `pip install ".[torch]"`') for message in messages)


def test_installed_torch_is_not_imported_without_a_gpu(poses):
    script = (
        "import sys, slrpipe, slrpipe.utils.accelerators as accelerators; accelerators.GPU_DEVICE_FILES = ();"
        "list(slrpipe.Recognizer().recognize_all(sys.argv[1])); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, poses], check=True)
