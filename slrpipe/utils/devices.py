"""Select a torch device, and handle its out-of-memory errors."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from slrpipe.errors import SlrpipeError
from slrpipe.utils.worker_index import get_worker_index


def resolve_device(name: str) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. `auto` and `cuda` assign the GPUs to workers round-robin."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise SlrpipeError(f"unknown device {name!r}: choose auto, cpu, cuda, cuda:N or mps")
    available_devices = list_available_devices()
    gpus = [device for device in available_devices if device.startswith("cuda")]
    if name in ("auto", "cuda") and gpus:
        name = gpus[get_worker_index() % len(gpus)]
    elif name == "auto":
        name = "cpu"
    if name not in available_devices:
        raise SlrpipeError(f"device {name} is not available: this machine has {', '.join(available_devices)}")
    return torch.device(name)


def list_available_devices() -> list[str]:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return ["cpu", *gpus, *(["mps"] if torch.backends.mps.is_available() else [])]


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the device supports bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def wrap_out_of_memory_errors(hint: str) -> Iterator[None]:
    """Convert an out-of-memory error to a `SlrpipeError` whose message ends with `hint`."""
    try:
        yield
    except RuntimeError as error:
        if _is_out_of_memory(error):
            raise SlrpipeError(f"the GPU has too little free memory: {hint}") from None
        raise


def _is_out_of_memory(error: RuntimeError) -> bool:
    """MPS, cuBLAS and cuDNN raise a plain RuntimeError. torch skips each cuDNN engine whose workspace does not fit."""
    pattern = "out of memory|ALLOC.*_FAILED|unable to find an engine"
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search(pattern, str(error)))


class AdaptiveBatcher:
    """Maps a function over batches of at most `size` items, and halves `size` after each out-of-memory error."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map[Item](self, function: Callable[[Sequence[Item]], torch.Tensor], items: Sequence[Item]) -> torch.Tensor:
        results, start = [], 0
        while start < len(items):
            batch = items[start : start + self.size]
            with wrap_out_of_memory_errors("set `device` to cpu"):
                try:
                    results.append(function(batch))
                    start += len(batch)
                except RuntimeError as error:
                    if len(batch) == 1 or not _is_out_of_memory(error):
                        raise
                    self.size = len(batch) // 2
        return torch.cat(results)
