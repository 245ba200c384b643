"""Read the format of `torch.save` from before torch 1.6, in which MMPose publishes its weights.

torch reads it only with an unrestricted unpickler. A file holds five pickles: a magic number, a format version, system
information, the content, and a list of storage keys. Each storage follows in that order, as an element count and its
raw bytes, both little-endian.
"""

import os
import pickle
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import torch

from slrpipe.utils.restricted_pickle import Global, RestrictedUnpickler

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
FORMAT_VERSION = 1001
STORAGE_DTYPES = {
    "torch.BoolStorage": torch.bool,
    "torch.ByteStorage": torch.uint8,
    "torch.CharStorage": torch.int8,
    "torch.ShortStorage": torch.int16,
    "torch.IntStorage": torch.int32,
    "torch.LongStorage": torch.int64,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.ComplexFloatStorage": torch.complex64,
    "torch.ComplexDoubleStorage": torch.complex128,
    "torch.storage.UntypedStorage": torch.uint8,
}
DTYPES = {str(value): value for value in vars(torch).values() if type(value) is torch.dtype}


class StorageRecord(NamedTuple):
    key: str
    dtype: torch.dtype
    element_count: int


class TensorRecord(NamedTuple):
    storage: StorageRecord
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class LegacyReader:
    """Parses and validates `file`. In `content`, each tensor is a `TensorRecord`, to be passed to `read_tensor`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._storages: dict[str, StorageRecord] = {}
        self._positions: dict[str, int] = {}
        self._buffers: dict[str, torch.Tensor] = {}
        unpickler = RestrictedUnpickler(ALLOWED_FUNCTIONS, self._record_storage)
        if file.read(1) != pickle.PROTO:
            raise ValueError("neither a zip archive nor a pickle")
        file.seek(0)
        if unpickler.load(file) != MAGIC_NUMBER or unpickler.load(file) != FORMAT_VERSION:
            raise ValueError("unknown magic number or format version")
        _, self.content, keys = (unpickler.load(file) for _ in range(3))
        if not all(isinstance(key, str) for key in keys) or sorted(keys) != sorted(self._storages):
            raise ValueError("the storage keys do not match the tensors")
        file_size = os.fstat(file.fileno()).st_size
        for key in keys:
            storage = self._storages[key]
            element_count = int.from_bytes(file.read(8), "little")
            self._positions[key] = file.tell()
            if file.seek(storage.element_count * storage.dtype.itemsize, os.SEEK_CUR) > file_size:
                raise ValueError(f"the file is truncated at {file_size:,} bytes")
            if element_count != storage.element_count:
                raise ValueError(f"expected a storage of {storage.element_count} elements, got {element_count}")

    def read_tensor(self, record: TensorRecord) -> torch.Tensor:
        """Return the tensor, on the CPU. Tensors that were saved with one storage share it again."""
        storage = record.storage
        if storage.key not in self._buffers:
            buffer = torch.empty(storage.element_count * storage.dtype.itemsize, dtype=torch.uint8)
            self._file.seek(self._positions[storage.key])
            self._file.readinto(buffer.numpy())  # type: ignore[attr-defined]
            self._buffers[storage.key] = buffer
        # `as_strided` rejects a view that exceeds its storage.
        return self._buffers[storage.key].view(record.dtype).as_strided(record.shape, record.strides, record.offset)

    def _record_storage(self, identifier: Any) -> object:
        match identifier:
            case ("storage", Global(name), str(key), _, int(count), None) if name in STORAGE_DTYPES and count >= 0:
                return self._storages.setdefault(key, StorageRecord(key, STORAGE_DTYPES[name], count))
            case ("module", Global() as module_class, _, _):  # the class and the source code of an `nn.Module`
                return module_class
        raise ValueError("unsupported kind of storage")


def _record_tensor(*arguments: Any) -> TensorRecord:
    """Take the arguments of torch's `_rebuild_tensor_v2` or `_v3`. Only the latter has a dtype of its own."""
    match arguments:
        case StorageRecord() as storage, int(offset), tuple(shape), tuple(strides), _requires_grad, _hooks, *rest:
            match rest:
                case []:
                    return TensorRecord(storage, storage.dtype, offset, shape, strides)
                case [Global(name)] if name in DTYPES:
                    return TensorRecord(storage, DTYPES[name], offset, shape, strides)
    raise ValueError("unsupported kind of tensor")  # such as one with a conjugate flag


ALLOWED_FUNCTIONS: dict[str, Callable[..., object]] = {
    "torch._utils._rebuild_tensor_v2": _record_tensor,
    "torch._utils._rebuild_tensor_v3": _record_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
}
