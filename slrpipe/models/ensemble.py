"""A checkpoint's networks, one for each stream, in torch."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from slrpipe.errors import MAX_SUMMARY_LENGTH, SlrpipeError
from slrpipe.models.checkpoint import MISFIT_MESSAGE, Checkpoint, CheckpointMetadata, Weights
from slrpipe.models.config import Stream
from slrpipe.models.dsta import DSTA
from slrpipe.models.profiles import get_feature_profile
from slrpipe.preprocessing.normalization import Joints
from slrpipe.utils.devices import AdaptiveBatcher, resolve_device, wrap_out_of_memory_errors

CPU_BATCH_SIZE = 16  # its activations about fit a core's cache
MAX_GPU_BATCH_SIZE = 256

_THREAD_COUNT_LOCK = threading.Lock()


def build_network(metadata: CheckpointMetadata, stream: Stream) -> DSTA:
    """Return a randomly initialised network of the architecture that `metadata` describes."""
    channels = get_feature_profile(metadata.profile).count_channels(stream, metadata.network)
    return DSTA(channels.base, len(metadata.glosses), metadata.network, channels.dynamics, channels.distances)


def export_weights(network: DSTA, dtype: torch.dtype = torch.float32) -> Weights:
    """Return the state with its matrices as `dtype`. Vectors are small, and their variances need float32's range."""
    return {
        name: (tensor.to(dtype) if tensor.ndim > 1 else tensor).cpu().numpy()
        for name, tensor in network.state_dict().items()
    }


def load_weights(network: DSTA, weights: Weights) -> None:
    try:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError as error:
        detail = str(error).strip().splitlines()[-1].strip()[:MAX_SUMMARY_LENGTH]
        raise SlrpipeError(f"{MISFIT_MESSAGE}: {detail}") from error


def average_over_views(
    forward: Callable[[Tensor], Tensor],
    clips: Joints,
    stream: Stream,
    metadata: CheckpointMetadata,
    device: torch.device,
) -> Tensor:
    """Return the mean output (N, ...) of `forward` over the inference views of preprocessed clips (N, T, V, C)."""
    views = get_feature_profile(metadata.profile).compute_inference_views(clips, stream, metadata, device)
    return forward(views.flatten(0, 1)).unflatten(0, views.shape[:2]).mean(0)


class StreamEnsemble:
    """The `Ensemble` that runs any architecture, on any device."""

    def __init__(self, checkpoint: Checkpoint, device: str = "auto") -> None:
        self.metadata = checkpoint.metadata
        self.device = resolve_device(device)
        with torch.random.fork_rng(devices=[]):  # initialisation would advance the caller's generator
            self.networks = {stream: build_network(self.metadata, stream) for stream in checkpoint.streams}
        for stream, network in self.networks.items():
            load_weights(network, checkpoint.streams[stream])
            with wrap_out_of_memory_errors("set `device` to cpu"):
                network.to(self.device).eval()
        self._profile = get_feature_profile(self.metadata.profile)
        self._batcher = AdaptiveBatcher(1 if self.device.type == "cpu" else MAX_GPU_BATCH_SIZE)

    def compute_embeddings(self, clips: Sequence[Joints]) -> np.ndarray:
        return self._map_batches(clips).numpy()

    @torch.no_grad()
    def compute_correlation_graphs(self, clip: Joints) -> np.ndarray:
        stream, network = next(iter(self.networks.items()))
        with wrap_out_of_memory_errors("set `device` to cpu"):
            views = self._profile.compute_inference_views(np.stack([clip]), stream, self.metadata, self.device)
            return network.compute_correlation_graphs(views.flatten(0, 1)).cpu().numpy()

    @torch.no_grad()
    def _run_streams(self, batch: Sequence[Joints]) -> Tensor:
        clips = np.stack(batch)
        outputs = [
            average_over_views(network.compute_embeddings, clips, stream, self.metadata, self.device)
            for stream, network in self.networks.items()
        ]
        return torch.stack(outputs, 1).cpu()

    def _map_batches(self, clips: Sequence[Joints]) -> Tensor:
        if self.device.type != "cpu" or not self._profile.allows_parallel_batches:
            return self._batcher.map(self._run_streams, clips)
        # One thread for each batch. Intra-op threads synchronise after every small layer, which is slow under load.
        batches = (clips[start : start + CPU_BATCH_SIZE] for start in range(0, len(clips), CPU_BATCH_SIZE))
        with _THREAD_COUNT_LOCK:
            thread_count = torch.get_num_threads()
        with ThreadPoolExecutor(thread_count, initializer=_disable_intra_op_threads) as executor:
            return torch.cat(list(executor.map(self._run_streams, batches)))


def _disable_intra_op_threads() -> None:
    """Limit the calling thread, which must be new, to one intra-op thread.

    `torch.set_num_threads` sets both the caller's count and the default that a thread adopts on its first use of torch,
    so a temporary thread restores the default.
    """
    with _THREAD_COUNT_LOCK:
        default_count = torch.get_num_threads()
        torch.set_num_threads(1)
        restoring_thread = threading.Thread(target=torch.set_num_threads, args=(default_count,))
        restoring_thread.start()
        restoring_thread.join()
