"""Device selection, on a simulated machine."""

import pytest

from slrpipe import SlrpipeError
from slrpipe.utils import devices
from slrpipe.utils.devices import resolve_device


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(devices, "list_available_devices", lambda: ["cpu", "cuda:0", "cuda:1"])


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("name", "worker_index", "expected_device"),
    [
        ("auto", 0, "cuda:0"),
        ("auto", 1, "cuda:1"),
        ("auto", 2, "cuda:0"),
        ("cuda", 3, "cuda:1"),
        ("cuda:0", 1, "cuda:0"),
        ("cpu", 1, "cpu"),
    ],
)
def test_workers_get_gpus_round_robin_unless_one_is_named(name, worker_index, expected_device, monkeypatch):
    monkeypatch.setattr(devices, "get_worker_index", lambda: worker_index)
    assert str(resolve_device(name)) == expected_device


def test_auto_selects_cpu_without_cuda(monkeypatch):
    monkeypatch.setattr(devices, "list_available_devices", lambda: ["cpu", "mps"])
    assert str(resolve_device("auto")) == "cpu"


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(("name", "expected_message"), [("gpu", "unknown device"), ("cuda:2", "is not available")])
def test_invalid_device_is_rejected(name, expected_message):
    with pytest.raises(SlrpipeError, match=expected_message):
        resolve_device(name)
