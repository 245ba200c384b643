"""Read the tensors of a `torch.save`d file without executing code from it."""

import warnings
from pathlib import Path
from typing import Any, BinaryIO

import torch

from slrpipe.errors import InputError, wrap_parse_errors
from slrpipe.utils.limits import MAX_CHECKPOINT_BYTES, require_file, require_size, require_zip_size
from slrpipe.utils.torch_legacy import LegacyReader, TensorRecord

ZIP_SIGNATURE = b"PK\x03\x04"


class Placeholder:
    """Replaces the classes that a training run pickled beside its weights: logs, arrays, settings."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_state_dict(path: Path) -> dict[str, torch.Tensor]:
    """Return the weights in a file of either of torch's formats, on the CPU, or raise `InputError`."""
    require_file(path, MAX_CHECKPOINT_BYTES)
    with wrap_parse_errors("a PyTorch checkpoint of plain tensors"), path.open("rb") as file:
        # `zipfile.is_zipfile` searches the end of a file, where raw weights can match by chance.
        if file.peek().startswith(ZIP_SIGNATURE):
            tensors = _select_weights(_load_zip_format(path, file), torch.Tensor)
        else:
            reader = LegacyReader(file)
            records = _select_weights(reader.content, TensorRecord)
            tensors = {name: reader.read_tensor(record) for name, record in records.items()}
        require_size(sum(tensor.nbytes for tensor in tensors.values()), MAX_CHECKPOINT_BYTES)  # a stride can be 0
    if not tensors:
        raise InputError("the file holds no weights")
    return tensors


def _select_weights[T](content: Any, tensor_type: type[T]) -> dict[str, T]:
    state = content.get("weights", content.get("state_dict", content))  # DSTA-SLR's key, then MMPose's
    return {name.removeprefix("module."): value for name, value in state.items() if isinstance(value, tensor_type)}


def _load_zip_format(path: Path, file: BinaryIO) -> Any:
    require_zip_size(path, MAX_CHECKPOINT_BYTES)
    placeholders: list[Any] = [
        (type("Placeholder", (Placeholder,), {}), name)
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)
    ]
    # torch warns of every pickle protocol but its own, and reads a path by its suffix.
    with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(placeholders):
        return torch.load(file, map_location="cpu", weights_only=True)
