"""Select the runtime of a checkpoint's networks: OpenVINO on the CPU if there is a template, and otherwise torch."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from slrpipe.models.checkpoint import Checkpoint
from slrpipe.models.openvino_ensemble import OpenVinoEnsemble
from slrpipe.models.templates import get_template_path
from slrpipe.preprocessing.normalization import Joints
from slrpipe.utils.accelerators import is_cpu_device, require_torch
lazy from slrpipe.models.ensemble import StreamEnsemble


class Ensemble(Protocol):
    """Every stream's network, up to its classifier."""

    def compute_embeddings(self, clips: Sequence[Joints]) -> np.ndarray:
        """Return (N, streams, features) for preprocessed clips."""

    def compute_correlation_graphs(self, clip: Joints) -> np.ndarray:
        """Return the first stream's graphs (graphs, V, V) of every block and view: none if it has no correlation."""


def load_ensemble(checkpoint: Checkpoint, device: str) -> Ensemble:
    if get_template_path(checkpoint).exists() and is_cpu_device(device):
        return OpenVinoEnsemble(checkpoint)
    require_torch("a checkpoint whose architecture is not the bundled model's")
    return StreamEnsemble(checkpoint, device)
