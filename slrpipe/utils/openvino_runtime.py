"""Load OpenVINO without its telemetry, and compile networks for the CPU through a disk cache."""

import functools
import hashlib
import sys
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from slrpipe.utils.environment import get_cache_directory
from slrpipe.utils.files import write_atomically
from slrpipe.version import VERSION

if TYPE_CHECKING:  # not a lazy import: at run time only `load_openvino` may import it
    from openvino import CompiledModel, Core, InferRequest, Model

CHECKSUM_BYTES = 4
_import_lock = threading.Lock()


def load_openvino() -> tuple[ModuleType, Core]:
    """Return the `openvino` module and this process's `Core`."""
    with _import_lock:  # `functools.cache` alone runs the function once for each concurrent caller
        return _import_openvino()


@functools.cache
def _import_openvino() -> tuple[ModuleType, Core]:
    # Importing OpenVINO's model converter sends a telemetry event. It is unused, and OpenVINO loads without it.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    # The binding builds its table of dtypes in a C++ static initialiser, which releases the GIL to set up NumPy.
    # A second thread then waits for that initialiser while it holds the GIL, a deadlock. So it runs before any thread.
    _ = openvino.Tensor(openvino.Type.u8, [1]).data
    return openvino, openvino.Core()


class CompiledNetwork:
    """A model that is compiled for the CPU. Compiling takes longer than a short clip, so the result is cached on disk.

    Args:
        name: The prefix of the cache file's name.
        identity: A value whose `repr` changes whenever the result of `build_model` might.
        build_model: Returns the model. It is called only on a cache miss.
        full_precision: Compute in float32, even if the CPU supports bfloat16.
        concurrency: The number of threads whose requests run in parallel, each on one core. Further ones wait.
        extra_settings: Other properties of OpenVINO's CPU plugin.
    """

    def __init__(
        self,
        name: str,
        identity: object,
        build_model: Callable[[], Model],
        *,
        full_precision: bool,
        concurrency: int = 1,
        extra_settings: Mapping[str, object] | None = None,
    ) -> None:
        openvino, core = load_openvino()
        settings = {
            "NUM_STREAMS": concurrency,
            "INFERENCE_NUM_THREADS": concurrency,
            "ENABLE_CPU_PINNING": False,
            **(extra_settings or {}),
        }
        # The default is bfloat16 on an x86 CPU that supports it. On ARM it is float16, in which no network is tested.
        if full_precision or core.get_property("CPU", "INFERENCE_PRECISION_HINT") != openvino.Type.bf16:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        cpu = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        cache_key = hashlib.sha256(ascii((VERSION, openvino.get_version(), cpu, identity, settings)).encode())
        cache_path = get_cache_directory("compiled") / f"{name}-{cache_key.hexdigest()[:16]}.blob"
        self.model = _load_cached_model(cache_path, build_model, settings)
        self._thread_state = threading.local()

    def get_request(self) -> InferRequest:
        """Return the calling thread's inference request."""
        if not hasattr(self._thread_state, "request"):
            self._thread_state.request = self.model.create_infer_request()
        return self._thread_state.request


def _load_cached_model(path: Path, build_model: Callable[[], Model], settings: dict[str, object]) -> CompiledModel:
    _, core = load_openvino()
    with suppress(OSError, RuntimeError), path.open("rb", buffering=0) as file:
        checksum, blob = file.read(CHECKSUM_BYTES), file.read()
        if _compute_checksum(blob) == checksum:
            return core.import_model(blob, "CPU", settings)
    compiled_model = core.compile_model(build_model(), "CPU", settings)
    with suppress(OSError), write_atomically(path) as temporary_path:  # a read-only cache costs only time
        blob = compiled_model.export_model().getvalue()
        with temporary_path.open("wb") as output:
            output.writelines([_compute_checksum(blob), blob])
    return compiled_model


def _compute_checksum(blob: bytes) -> bytes:
    return zlib.crc32(blob).to_bytes(CHECKSUM_BYTES)
