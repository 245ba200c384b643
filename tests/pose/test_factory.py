"""The worker plan of each estimator, and the modules that it imports."""

import subprocess
import sys

import pytest
import torch

from slrpipe import PoseOptions
from slrpipe.pose.estimators.factory import ESTIMATOR_SPECS, plan_workers
from slrpipe.pose.options import ESTIMATOR_NAMES


def test_every_estimator_name_has_a_spec():
    assert tuple(ESTIMATOR_SPECS) == ESTIMATOR_NAMES


@pytest.mark.parametrize(
    ("name", "device", "gpu_count", "expected"),
    [
        ("blaze", "cuda", 3, (None, 1)),
        ("hrnet", "auto", 0, (None, 1)),
        ("hrnet", "cpu", 3, (None, 1)),
        ("hrnet", "auto", 3, (6, 8)),
        ("hrnet", "cuda:1", 3, (2, 8)),
        ("mmpose", "cuda", 3, (6, 1)),
    ],
)
def test_plan_workers_sizes_pool_by_estimator_and_device(name, device, gpu_count, expected, monkeypatch):
    monkeypatch.setattr("slrpipe.utils.accelerators.GPU_DEVICE_FILES", [__file__])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert plan_workers(PoseOptions(name, device=device)) == expected


def test_cpu_planning_and_blaze_do_not_import_torch():
    script = """
import sys
from slrpipe.pose.estimators.factory import PoseOptions, load_estimator, plan_workers
plan_workers(PoseOptions("hrnet", device="cpu"))
plan_workers(PoseOptions("blaze"))
load_estimator(PoseOptions("blaze"))
print(*(name for name, module in sys.modules.items() if module))
"""
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "openvino" in module_names
    assert {"torch", "openvino.tools.ovc"}.isdisjoint(module_names)  # the latter sends telemetry
