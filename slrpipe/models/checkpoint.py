"""A model as one self-describing safetensors file. Reading it does not import torch."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, cast

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field, model_validator

from slrpipe.errors import InputError, SlrpipeError, treat_errors_as_fatal, wrap_parse_errors
from slrpipe.models.config import (
    STREAMS,
    Fraction01,
    Fusion,
    NetworkConfig,
    Settings,
    Stream,
    Window,
    wrap_validation_errors,
)
from slrpipe.models.synonyms import SynonymGroups
from slrpipe.models.training_clips import TrainingClips
from slrpipe.preprocessing.paper import WINDOW_FRAME_COUNT
from slrpipe.preprocessing.profiles import ProfileName
from slrpipe.utils.limits import MAX_CHECKPOINT_BYTES, require_file

MISFIT_MESSAGE = "the checkpoint's weights do not fit the network that it describes"
FORMAT_VERSION = 7
FIRST_FULL_CHECKSUM_VERSION = 5  # the checksum of earlier versions covers only the tensors' bytes
# The migration table: the fields of `NetworkConfig` that each format version added, and the value with which the
# networks of earlier versions were trained. It keeps old checkpoints independent of `NetworkConfig`'s defaults.
NETWORK_FIELDS_ADDED: dict[int, dict[str, object]] = {
    2: {"cosine_scale": 20.0, "bypass": 0},
    3: {"bypass_layers": 3, "detectors": 0, "dynamics": False},
    4: {"distances": False},
}

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# `checkpoints/` is inside the package when installed from a wheel, and beside it in a checkout.
_CHECKPOINTS_PARENT = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "checkpoints").is_dir() else _PACKAGE_DIRECTORY.parent
BUNDLED_CHECKPOINT = _CHECKPOINTS_PARENT / "checkpoints" / "wlasl2000.safetensors"

type SimilarGlosses = dict[str, dict[str, Fraction01]]  # for each gloss, the weight of each similarly signed gloss
type Weights = dict[str, np.ndarray]


class CheckpointMetadata(Settings):
    """The header's `description`. A calibration field that it omits has a default that leaves the scores unchanged."""

    glosses: Annotated[tuple[str, ...], Field(min_length=1)]
    network: NetworkConfig
    profile: ProfileName
    window: Window = WINDOW_FRAME_COUNT
    estimator: str  # the default pose estimator
    fusion: Fusion = "scores"
    temperature: Annotated[float, Field(gt=0)] = 1.0
    stream_weights: dict[Stream, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)  # 1 if omitted
    lookalikes: SimilarGlosses = Field(default_factory=dict)
    synonyms: SynonymGroups = ()
    threshold: float | None = None  # the minimum sign score of a `confident` result; None if uncalibrated
    min_similarity: Annotated[float, Field(ge=-1, le=1)] | None = None  # the minimum cosine of its top gloss, if any
    # The weight in clips of each classifier row that `teach` computed. It omits the rows that are only trained.
    prototype_weights: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    origin: str = ""  # the provenance, which `slrpipe info` prints
    training_clips: TrainingClips | None = None  # None if unknown

    @model_validator(mode="after")
    def _validate_min_similarity(self) -> Self:
        if self.min_similarity is not None and not self.network.embedding:
            raise ValueError("min_similarity requires a cosine classifier, but network.embedding is 0")
        return self


@dataclass(frozen=True)
class Checkpoint:
    metadata: CheckpointMetadata
    streams: dict[Stream, Weights]

    @property
    def stream_weights(self) -> list[float]:
        return [self.metadata.stream_weights.get(stream, 1.0) for stream in self.streams]

    def get_tensors(self) -> Weights:
        """Return every stream's tensors, named `STREAM/PARAMETER`."""
        return {f"{stream}/{name}": tensor for stream in self.streams for name, tensor in self.streams[stream].items()}

    def get_tensor(self, key: str, shape: tuple[int, ...]) -> np.ndarray:
        """Return the tensor `STREAM/PARAMETER`, or raise `SlrpipeError` unless it has `shape`."""
        stream, _, name = key.partition("/")
        tensor = self.streams[cast(Stream, stream)].get(name)
        if tensor is None or tensor.shape != shape:
            raise SlrpipeError(f"{MISFIT_MESSAGE}: expected a tensor {key} of shape {shape}")
        return tensor

    def save(self, path: Path) -> None:
        tensors = {key: tensor.copy() for key, tensor in self.get_tensors().items()}
        header = {"slrpipe": str(FORMAT_VERSION), "description": self.metadata.model_dump_json()}
        path.write_bytes(safetensors.numpy.save(tensors, header | {"crc32": _compute_checksum(header, tensors)}))


def get_checkpoint_path(path: str | Path | None) -> Path:
    return BUNDLED_CHECKPOINT if path is None else Path(path)


def get_inherited_training_clips(parent: Checkpoint | None) -> TrainingClips:
    """Return the record that a checkpoint starts with if it is derived from `parent`, or trained from scratch."""
    return (parent and parent.metadata.training_clips) or TrainingClips(complete=parent is None)


def read_metadata(path: Path) -> CheckpointMetadata:
    """Read only the header, without verifying the checksum."""
    return _read_header(path)[0]


def read_checkpoint(path: Path) -> Checkpoint:
    metadata, header = _read_header(path)
    with treat_errors_as_fatal(path), wrap_parse_errors("a slrpipe checkpoint"):
        tensors = safetensors.numpy.load_file(path)
        if _compute_checksum(header, tensors) != header["crc32"] or not tensors:
            raise InputError("damaged: its weights and metadata don't match their checksum")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise InputError("its weights are not all finite numbers")
        streams: dict[str, Weights] = {}
        for key, tensor in tensors.items():
            stream, _, name = key.partition("/")
            streams.setdefault(stream, {})[name] = tensor
        if unknown_streams := streams.keys() - set(STREAMS):
            raise InputError(f"it holds an unknown stream, {min(unknown_streams)!r}")
        return Checkpoint(metadata, {stream: streams[stream] for stream in STREAMS if stream in streams})


def _read_header(path: Path) -> tuple[CheckpointMetadata, dict[str, str]]:
    """Return the metadata, migrated to `FORMAT_VERSION`, and the header that it was parsed from."""
    with treat_errors_as_fatal(path):
        require_file(path, MAX_CHECKPOINT_BYTES)
        with wrap_parse_errors("a slrpipe checkpoint; a DSTA-SLR .pt file needs `slrpipe import` first"):
            with safetensors.safe_open(path, "numpy") as file:
                header = file.metadata() or {}
            if (version := int(header["slrpipe"])) > FORMAT_VERSION:
                raise InputError(f"checkpoint format {version} needs a newer slrpipe")
            with wrap_validation_errors():
                metadata = CheckpointMetadata.model_validate_json(header["description"])
            return _migrate_metadata(metadata, version), header


def _migrate_metadata(metadata: CheckpointMetadata, version: int) -> CheckpointMetadata:
    missing_fields = {
        name: value
        for added_version, fields in NETWORK_FIELDS_ADDED.items()
        for name, value in fields.items()
        if version < added_version and name not in metadata.network.model_fields_set
    }
    return metadata.model_copy(update={"network": metadata.network.model_copy(update=missing_fields)})


def _compute_checksum(header: dict[str, str], tensors: Weights) -> str:
    """Return the CRC-32 of the version, the description, and each tensor's name, dtype, shape and bytes."""
    crc = 0
    if int(header["slrpipe"]) >= FIRST_FULL_CHECKSUM_VERSION:
        layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in sorted(tensors)]
        crc = zlib.crc32(json.dumps([header["slrpipe"], header["description"], layout]).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].tobytes(), crc)
    return f"{crc:08x}"
