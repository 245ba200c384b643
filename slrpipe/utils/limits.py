"""Limits on the size of inputs, which are checked before the data is loaded."""

import math
from pathlib import Path
from typing import BinaryIO
lazy import zipfile

from slrpipe.errors import InputError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_DURATION_SECONDS = 6 * 3600
MAX_FPS = 1000
MAX_POSE_BYTES = 2 << 30
MAX_CHECKPOINT_BYTES = 2 << 30
MAX_BUFFERED_BYTES = 2 << 30  # of a file object that is not seekable
MAX_TEXT_BYTES = 256 << 20

MISSING_FILE_MESSAGE = "no such file"


def require_file(path: Path, max_bytes: float = math.inf) -> None:
    """Raise `InputError` unless `path` is a non-empty regular file of at most `max_bytes`."""
    if not path.exists():
        raise InputError(MISSING_FILE_MESSAGE)
    if not path.is_file():
        raise InputError("not an ordinary file")
    require_content_size(path.stat().st_size, max_bytes)


def require_content_size(byte_count: int, max_bytes: float) -> None:
    if byte_count == 0:
        raise InputError("the file is empty")
    require_size(byte_count, max_bytes)


def require_zip_size(path: Path | BinaryIO, max_bytes: float) -> None:
    """Raise `InputError` if the archive's members exceed `max_bytes` uncompressed. `BadZipFile` propagates."""
    with zipfile.ZipFile(path) as archive:
        require_size(sum(member.file_size for member in archive.infolist()), max_bytes)


def require_size(byte_count: int, max_bytes: float) -> None:
    if byte_count > max_bytes:
        raise InputError(
            f"{byte_count / 2**20:,.0f} MiB of data is past the limit of {max_bytes / 2**20:,.0f} MiB", "too_large"
        )


def require_duration(seconds: float) -> None:
    if seconds > MAX_DURATION_SECONDS:
        raise InputError(
            f"{seconds / 3600:,.1f} hours is past the limit of {MAX_DURATION_SECONDS // 3600}", "too_large"
        )
