"""A training run's working directory, from which an interrupted run resumes."""

import hashlib
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from slrpipe.data.loading import LabelledDataset
from slrpipe.errors import SlrpipeError, treat_errors_as_fatal, wrap_os_errors, wrap_parse_errors
from slrpipe.models.checkpoint import CheckpointMetadata
from slrpipe.models.config import Stream
from slrpipe.preprocessing.normalization import Joints
from slrpipe.training.recipe import Recipe
from slrpipe.utils.files import compute_sha256, hold_lock, write_atomically

# Either file identifies a directory as a run's.
LOCK_FILE_NAME = "slrpipe-run.lock"
MANIFEST_FILE_NAME = "slrpipe-run.json"
LEGACY_FILE_NAMES = {"journal", "train.npy"}  # together, they identify a run of 0.4.0 or earlier


class EpochMetrics(NamedTuple):
    """A row of the curves file. Accuracies are in percent."""

    stream: Stream
    epoch: int
    learning_rate: float
    loss: float
    train_top1: float
    val_top1: float | None


@dataclass(frozen=True)
class StreamState:
    curve: list[EpochMetrics]  # one for each completed epoch
    network: dict[str, Tensor]
    optimizers: list[dict[str, Any]]


@dataclass(frozen=True)
class TrainingRun:
    """What a run trains, and the directory of its preprocessed clips and its streams' states. Workers receive it."""

    directory: Path
    recipe: Recipe
    metadata: CheckpointMetadata
    parent_path: Path | None  # the checkpoint to fine-tune

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Create the directory and hold its lock. Raise `SlrpipeError` if it is locked, or is not a resumable run's."""
        with wrap_os_errors(self.directory):
            file_names = {path.name for path in self.directory.iterdir()} if self.directory.exists() else set()
        if file_names and file_names.isdisjoint({LOCK_FILE_NAME, MANIFEST_FILE_NAME}):
            if file_names >= LEGACY_FILE_NAMES:
                raise SlrpipeError(
                    f"{self.directory}: a run of slrpipe 0.4.0 or earlier cannot be resumed: "
                    "finish it with that version, or remove it"
                )
            raise SlrpipeError(
                f"{self.directory}: already exists, and is not a training run's directory: move it or change `out`"
            )
        with hold_lock(self.directory / LOCK_FILE_NAME, self.directory):
            yield

    def record_fingerprint(self, training_set: LabelledDataset, validation_set: LabelledDataset | None) -> None:
        """Record the run's settings and data. Raise `SlrpipeError` if an interrupted run's differ."""
        path = self.directory / MANIFEST_FILE_NAME
        manifest = {"fingerprint": self._compute_fingerprint(training_set, validation_set)}
        if not path.exists():
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(manifest))
        with treat_errors_as_fatal(path), wrap_parse_errors("a training run's manifest"):
            recorded_manifest = json.loads(path.read_bytes())
        if recorded_manifest != manifest:
            raise SlrpipeError(
                f"{self.directory}: it holds a run on other data or settings: repeat that command, or remove it"
            )

    def write_split(self, split: str, dataset: LabelledDataset) -> None:
        _write_array(self.directory / f"{split}.npy", dataset.clips)
        _write_array(self.directory / f"{split}-labels.npy", list(dataset.get_labels(self.metadata.glosses)))

    def has_split(self, split: str) -> bool:
        return (self.directory / f"{split}.npy").exists()

    def read_split(self, split: str) -> tuple[Joints, np.ndarray]:
        """Return the clips, memory-mapped so that the workers share one copy, and their labels."""
        clips = np.load(self.directory / f"{split}.npy", mmap_mode="r")
        return clips, np.load(self.directory / f"{split}-labels.npy")

    def write_state(self, stream: Stream, state: StreamState) -> None:
        contents = vars(state) | {"curve": list(map(tuple, state.curve))}  # `weights_only` loads no named tuple
        buffer = io.BytesIO()  # torch reports a failed write as a RuntimeError without its cause
        torch.save(contents, buffer)
        with write_atomically(self.directory / f"{stream}.pt") as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())

    def read_state(self, stream: Stream) -> StreamState:
        """Return the stream's last saved state, which is empty before the first save."""
        path = self.directory / f"{stream}.pt"
        if not path.exists():
            return StreamState([], {}, [])
        with treat_errors_as_fatal(path), wrap_parse_errors("a training run's state"):
            contents = torch.load(path, "cpu", weights_only=True)
        curve = [EpochMetrics(*row) for row in contents["curve"]]
        return StreamState(curve, contents["network"], contents["optimizers"])

    def _compute_fingerprint(self, training_set: LabelledDataset, validation_set: LabelledDataset | None) -> str:
        parent_checksum = compute_sha256(self.parent_path) if self.parent_path else ""
        settings = self.recipe.model_dump_json() + self.metadata.model_dump_json() + parent_checksum
        digest = hashlib.sha256(settings.encode())
        for dataset in filter(None, (training_set, validation_set)):
            digest.update(str(len(dataset.clips)).encode())
            for clip, example in zip(dataset.clips, dataset.examples, strict=True):
                digest.update(clip.tobytes() + json.dumps(example.gloss).encode())
        return digest.hexdigest()


def _write_array(path: Path, rows: Sequence[np.ndarray]) -> None:
    """Write the stacked `rows` as .npy. `np.save` uses C stdio, even for a file object, and can miss an error."""
    header = {"descr": rows[0].dtype.str, "fortran_order": False, "shape": (len(rows), *rows[0].shape)}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(row.astype(rows[0].dtype, copy=False).tobytes() for row in rows)
