"""What can be known about torch and GPUs without importing torch, which takes over a second and is optional."""

import importlib.util
import os
import sys
lazy import ctypes.util

from slrpipe.errors import SlrpipeError, format_install_hint
lazy from slrpipe.utils.devices import list_available_devices, resolve_device

# NVIDIA's driver, that of Jetson boards, AMD's, and that of Windows under WSL.
GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/nvhost-ctrl-gpu", "/dev/nvgpu", "/dev/kfd", "/dev/dxg")


def is_torch_installed() -> bool:
    return importlib.util.find_spec("torch") is not None


def require_torch(feature: str) -> None:
    if not is_torch_installed():
        raise SlrpipeError(f"{feature} needs torch: {format_install_hint('torch')}")


def is_cpu_device(name: str) -> bool:
    """Return whether the device `name` resolves to the CPU, or raise `SlrpipeError` if it is unavailable."""
    if name == "cpu" or (name == "auto" and not _may_have_cuda()):
        return True
    require_torch(f"the device {name}")
    return resolve_device(name).type == "cpu"


def list_devices() -> list[str]:
    may_have_mps = sys.platform == "darwin" and is_torch_installed()
    return list_available_devices() if may_have_mps or _may_have_cuda() else ["cpu"]


def _may_have_cuda() -> bool:
    has_driver = ctypes.util.find_library("nvcuda") if os.name == "nt" else any(map(os.path.exists, GPU_DEVICE_FILES))
    return bool(has_driver) and is_torch_installed()
