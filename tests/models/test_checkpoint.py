import contextlib
import json

import numpy as np
import pytest
import safetensors

import slrpipe
from helpers.paths import STORED
from slrpipe.models import checkpoint
from slrpipe.models.checkpoint import NETWORK_FIELDS_ADDED, Checkpoint, read_checkpoint, read_metadata
from slrpipe.models.config import NetworkConfig


def test_stored_paper_checkpoint_reproduces_stored_result():
    expected = slrpipe.Result.from_json((STORED / "result-4-paper.jsonl").read_text())
    recognizer = slrpipe.Recognizer(STORED / "checkpoint-4-paper.safetensors")
    actual = recognizer.recognize(STORED / "pose-1.npz")
    assert recognizer.checkpoint.metadata.profile == "paper"
    assert {prediction.gloss: prediction.score for prediction in actual.predictions} == pytest.approx(
        {prediction.gloss: prediction.score for prediction in expected.predictions}, abs=1e-4
    )


@pytest.mark.parametrize("version", range(1, checkpoint.FORMAT_VERSION + 1))
def test_migration_table_lists_exactly_the_fields_missing_from_each_format(version):
    with safetensors.safe_open(STORED / f"checkpoint-{version}.safetensors", "numpy") as file:
        stored_fields = json.loads(file.metadata()["description"])["network"]
    added_later = {name for added, fields in NETWORK_FIELDS_ADDED.items() if added > version for name in fields}
    assert NetworkConfig.model_fields.keys() - stored_fields.keys() == added_later


@pytest.mark.parametrize(("version", "expected_scale"), [(1, 99.0), (2, 14.0)])
def test_missing_field_comes_from_migration_table_not_default(version, expected_scale, monkeypatch):
    monkeypatch.setitem(NETWORK_FIELDS_ADDED[2], "cosine_scale", 99.0)
    assert read_metadata(STORED / f"checkpoint-{version}.safetensors").network.cosine_scale == expected_scale


@pytest.mark.parametrize("name", ["1", "4", "4-paper"])
def test_earlier_formats_keep_their_fusion_and_window(name):
    metadata = read_metadata(STORED / f"checkpoint-{name}.safetensors")
    assert (metadata.fusion, metadata.window, metadata.min_similarity) == ("scores", 120, None)


@pytest.fixture
def small_checkpoint_path(tmp_path):
    weights = {"a.weight": np.arange(6, dtype=np.float16).reshape(2, 3), "a.bias": np.ones(2, np.float32)}
    path = tmp_path / "small.safetensors"
    Checkpoint(read_metadata(STORED / "checkpoint-5.safetensors"), {"joint": weights}).save(path)
    return path


def test_flipped_bit_gives_error_or_same_checkpoint(small_checkpoint_path):
    path, contents = small_checkpoint_path, small_checkpoint_path.read_bytes()
    expected = read_checkpoint(path)
    random_bits = np.random.default_rng(0).integers(8, size=len(contents))
    for offset, bit in enumerate(random_bits.tolist()):
        path.write_bytes(contents[:offset] + bytes([contents[offset] ^ 1 << bit]) + contents[offset + 1 :])
        with contextlib.suppress(slrpipe.SlrpipeError):
            actual = read_checkpoint(path)
            assert actual.metadata == expected.metadata
            np.testing.assert_equal(actual.streams, expected.streams)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"slrpipe":"7"', b'"slrpipe":"4"'),
        (b'"slrpipe":"7"', b'"slrpipe":"1"'),
        (b"book", b"cook"),
        (b"a.weight", b"a.weighu"),
        (b"[2,3]", b"[3,2]"),
        (b"F16", b"I16"),
    ],
    ids=["version 4", "version 1", "gloss", "name", "shape", "dtype"],
)
def test_checksum_covers_header(old, new, small_checkpoint_path):
    small_checkpoint_path.write_bytes(small_checkpoint_path.read_bytes().replace(old, new))
    with pytest.raises(slrpipe.SlrpipeError, match=r"small\.safetensors: damaged: .* checksum"):
        read_checkpoint(small_checkpoint_path)
