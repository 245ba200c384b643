"""A file's content, given by its path or as a seekable binary file object."""

import io
import math
import os
from pathlib import Path
from typing import BinaryIO

from slrpipe.errors import InputError
from slrpipe.utils.limits import MAX_BUFFERED_BYTES, require_content_size, require_file, require_size

type FileSource = Path | BinaryIO  # a file object is read from its start

READ_CHUNK_BYTES = 1 << 20


def make_seekable(file: BinaryIO) -> BinaryIO:
    """Return `file`, or a copy in memory of a pipe's or a request's remaining bytes."""
    if not isinstance(file.read(0), bytes):
        raise InputError("expected a binary file object, got one in text mode", "invalid_input")
    if hasattr(file, "seekable") and file.seekable():
        return file
    buffer = io.BytesIO()
    while chunk := file.read(READ_CHUNK_BYTES):
        buffer.write(chunk)
        require_size(buffer.tell(), MAX_BUFFERED_BYTES)
    return buffer


def require_source(source: FileSource, max_bytes: float = math.inf) -> None:
    """Like `require_file`. A file object is left at its start."""
    if isinstance(source, Path):
        require_file(source, max_bytes)
    else:
        source.seek(0, os.SEEK_END)
        require_content_size(source.tell(), max_bytes)
        source.seek(0)


def read_source(source: FileSource, byte_count: int = -1) -> bytes:
    """Return the first `byte_count` bytes, or all."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return file.read(byte_count)
    source.seek(0)
    return source.read(byte_count)
