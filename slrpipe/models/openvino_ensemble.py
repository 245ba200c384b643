"""A checkpoint's networks as one OpenVINO graph, on the CPU and without torch."""

import threading
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from slrpipe.models.checkpoint import Checkpoint
from slrpipe.models.classifier import WEIGHT_KEY
from slrpipe.models.templates import CORRELATION_NAME, EMBEDDINGS_NAME, bind_weights, get_template_path
from slrpipe.parallel.pool import count_usable_cores
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.profiles import get_profile
from slrpipe.utils.openvino_runtime import CompiledNetwork, load_openvino

# Each concurrent request has its own copy of the graph, which takes about as long to load as ten clips to run.
MIN_PARALLEL_CLIP_COUNT = 32
MAX_CONCURRENCY = 8


class OpenVinoEnsemble:
    """Runs one clip at a time, since a batch is barely faster, and so a clip's result is independent of the others."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._template = checkpoint, get_template_path(checkpoint).read_bytes()
        self._networks: dict[tuple[str, int], CompiledNetwork] = {}
        self._lock = threading.Lock()
        self._load_network(EMBEDDINGS_NAME, 1)

    def compute_embeddings(self, clips: Sequence[Joints]) -> np.ndarray:
        concurrency = min(count_usable_cores(), MAX_CONCURRENCY) if len(clips) >= MIN_PARALLEL_CLIP_COUNT else 1
        network = self._load_network(EMBEDDINGS_NAME, concurrency)
        if concurrency == 1:
            return np.concatenate([_run_clip(network, clip) for clip in clips])
        with ThreadPoolExecutor(concurrency) as threads:
            return np.concatenate(list(threads.map(lambda clip: _run_clip(network, clip), clips)))

    def compute_correlation_graphs(self, clip: Joints) -> np.ndarray:
        return _run_clip(self._load_network(CORRELATION_NAME, 1), clip)

    def _load_network(self, output_name: str, concurrency: int) -> CompiledNetwork:
        def build_model() -> Any:
            graph = bind_weights(self._template, self._checkpoint, output_name)
            model = load_openvino()[1].read_model(graph.SerializeToString())
            model.reshape([1, *get_profile(self._checkpoint.metadata.profile).clip_shape])
            return model

        with self._lock:
            if (output_name, concurrency) not in self._networks:
                self._networks[output_name, concurrency] = CompiledNetwork(
                    output_name,
                    self._checksum,
                    build_model,
                    full_precision=True,
                    concurrency=concurrency,
                    # Generating fused kernels doubles the loading time, and they are no faster on tensors this small.
                    extra_settings={"SNIPPETS_MODE": "DISABLE"},
                )
            return self._networks[output_name, concurrency]

    @cached_property
    def _checksum(self) -> int:
        crc = zlib.crc32(self._template)
        for name, tensor in sorted(self._checkpoint.get_tensors().items()):
            if not name.endswith(WEIGHT_KEY):
                crc = zlib.crc32(tensor.tobytes(), zlib.crc32(f"{name} {tensor.dtype} {tensor.shape}".encode(), crc))
        return crc


def _run_clip(network: CompiledNetwork, clip: Joints) -> np.ndarray:
    request = network.get_request()
    return request.infer([clip[None].astype(np.float32)])[0]
