"""The embeddings of a recording's windows, and their cache on disk."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import safetensors
import safetensors.numpy

from slrpipe.errors import ErrorCode, InputError
from slrpipe.utils.environment import get_cache_directory
from slrpipe.utils.files import get_file_signature, write_atomically
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

CACHED_ERROR_CODES = ("no_person", "not_upright")  # they take a whole read to find, and a retry gives the same
INT8_MAX = 127
BLOCK_WINDOW_COUNT = 256  # converted to float32 at a time, so that they stay in a core's cache


class WindowIndex(NamedTuple):
    """N windows. An embedding is `codes * scales` in 8 bits, which are faster to read and convert than float16."""

    signers: np.ndarray  # (N,)
    bounds: np.ndarray  # (N, 2): start and end, in seconds
    codes: np.ndarray  # (N, streams, features) of int8
    scales: np.ndarray  # (N, streams)
    code_norms: np.ndarray  # (N, streams)

    @classmethod
    def create(cls, signers: np.ndarray, bounds: np.ndarray, embeddings: np.ndarray) -> WindowIndex:
        """Quantise `embeddings` (N, streams, features), and omit the windows whose embeddings are not finite."""
        embeddings = embeddings[is_finite := np.isfinite(embeddings).all((1, 2))]
        scales = (abs(embeddings).max(2) / INT8_MAX).clip(min=1e-20)
        codes = np.rint(embeddings / scales[..., None])
        code_norms = np.linalg.norm(codes, axis=2).clip(min=1)
        return cls(signers[is_finite], bounds[is_finite], codes.astype(np.int8), scales, code_norms)

    def get_embeddings(self, rows: int | slice = slice(None)) -> np.ndarray:
        return self.codes[rows] * self.scales[rows, :, None]

    def compute_similarities(self, query: np.ndarray) -> np.ndarray:
        """Return each window's mean cosine (N,) to the unit vectors `query` (streams, features)."""
        products = np.empty_like(self.scales)
        for start in range(0, len(products), BLOCK_WINDOW_COUNT):
            block = slice(start, start + BLOCK_WINDOW_COUNT)
            products[block] = np.vecdot(self.codes[block].astype(np.float32), query)
        return (products / self.code_norms).mean(1)


class IndexCache:
    """One file for each input and `settings`. It is replaced when the input's size or modification time changes."""

    def __init__(self, settings: str) -> None:
        self._directory, self._is_writable = get_cache_directory("embeddings") / settings, True

    def read_entry(self, path: str) -> WindowIndex | InputError | None:
        with (
            suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(self._get_cache_path(path), "numpy") as file,
        ):
            if (header := file.metadata() or {}).get("signature") != read_signature(path):
                return None
            if "error" in header:
                return InputError(header["error"], cast(ErrorCode, header["code"]))
            return WindowIndex(*map(file.get_tensor, WindowIndex._fields))
        return None

    def write_entry(self, path: str, signature: str, entry: WindowIndex | InputError) -> None:
        """`signature` is the file's from before it was read, in case it was still growing."""
        tensors, header = {}, {"signature": signature}
        if isinstance(entry, WindowIndex):
            tensors = {name: np.ascontiguousarray(array) for name, array in entry._asdict().items()}
        elif entry.code in CACHED_ERROR_CODES:
            header |= {"error": str(entry), "code": entry.code}
        else:
            return
        try:
            with write_atomically(self._get_cache_path(path)) as temporary_path:
                temporary_path.write_bytes(safetensors.numpy.save(tensors, header))
        except OSError as error:
            if self._is_writable:
                logger.warning("%s: embeddings are not cached: set SLRPIPE_CACHE to a writable directory", error)
            self._is_writable = False

    def _get_cache_path(self, path: str) -> Path:
        return self._directory / f"{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]}.safetensors"


def read_signature(path: str) -> str:
    with suppress(OSError):
        return get_file_signature(Path(path))
    return ""
