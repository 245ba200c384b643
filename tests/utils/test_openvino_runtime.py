"""The initialisation of OpenVINO, and the precision that the networks are compiled for."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

from slrpipe.utils import openvino_runtime as runtime


def test_binding_sets_up_numpy_before_first_inference():
    """That setup deadlocks if two threads reach it. It runs once per process, and calls `NumpyVersion`."""
    script = """
import numpy.lib
from unittest.mock import Mock
from slrpipe.utils.openvino_runtime import load_openvino
numpy.lib.NumpyVersion = spy = Mock(wraps=numpy.lib.NumpyVersion)
load_openvino()
print(spy.called)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "True"


@pytest.mark.parametrize(
    ("default_precision", "full_precision", "expected_precision"),
    [("f16", False, "f32"), ("f32", False, "f32"), ("bf16", False, "bf16"), ("bf16", True, "f32")],
)
def test_networks_compile_to_bfloat16_or_float32(
    default_precision, full_precision, expected_precision, monkeypatch, tmp_path
):
    openvino, core = runtime.load_openvino()[0], Mock()
    core.get_property.side_effect = lambda _, name: {
        "INFERENCE_PRECISION_HINT": getattr(openvino.Type, default_precision)
    }.get(name)
    core.compile_model.return_value.export_model.return_value.getvalue.return_value = b""
    monkeypatch.setattr(runtime, "load_openvino", lambda: (openvino, core))
    monkeypatch.setattr(runtime, "get_cache_directory", lambda name: tmp_path)
    runtime.CompiledNetwork("a", None, Mock(), full_precision=full_precision)
    settings = core.compile_model.call_args.args[2]
    assert settings.get("INFERENCE_PRECISION_HINT", default_precision) == expected_precision
