"""A checkpoint's last layer, which maps each stream's embedding to its logits."""

import numpy as np

from slrpipe.models.checkpoint import Checkpoint

WEIGHT_KEY, BIAS_KEY = "classifier.weight", "classifier.bias"


class Classifier:
    """It is applied outside the networks, so that checkpoints which differ only in their glosses share one graph."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        network, gloss_count = checkpoint.metadata.network, len(checkpoint.metadata.glosses)
        shape = gloss_count, network.feature_count
        rows = [checkpoint.get_tensor(f"{stream}/{WEIGHT_KEY}", shape) for stream in checkpoint.streams]
        self.weights = np.stack(rows, dtype=np.float32)  # (streams, glosses, features)
        self.biases = np.zeros(self.weights.shape[:2], np.float32)
        if network.embedding:  # a cosine classifier
            self.weights *= network.cosine_scale / _compute_norms(self.weights)
        else:
            self.biases[:] = [checkpoint.get_tensor(f"{stream}/{BIAS_KEY}", shape[:1]) for stream in checkpoint.streams]

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """Map (N, streams, features) to (N, streams, glosses)."""
        return (embeddings.swapaxes(0, 1) @ self.weights.mT).swapaxes(0, 1) + self.biases


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to unit length, in float32. A zero vector stays zero."""
    vectors = vectors.astype(np.float32)
    return vectors / _compute_norms(vectors)


def sum_by_label(embeddings: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Map (N, streams, features) to each class's sum (classes, streams, features)."""
    sums = np.zeros((class_count, *embeddings.shape[1:]), np.float32)
    np.add.at(sums, labels, embeddings)
    return sums


def _compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))[..., None].clip(min=1e-12)
