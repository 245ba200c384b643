"""The environment variables that slrpipe reads."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from slrpipe.errors import SlrpipeError

DEFAULT_STALL_TIMEOUT_SECONDS = 120.0


def get_cache_directory(name: str = "") -> Path:
    """Return the subdirectory `name` of `SLRPIPE_CACHE`, or of the platform's cache directory."""
    return Path(os.environ.get("SLRPIPE_CACHE") or platformdirs.user_cache_dir("slrpipe")) / name


def get_blaze_weights_override() -> str | None:
    """Return the directory in `SLRPIPE_BLAZE_WEIGHTS`, which replaces the download."""
    return os.environ.get("SLRPIPE_BLAZE_WEIGHTS")


def get_stall_timeout_seconds() -> float:
    """Return the longest interval between a worker's heartbeats, from `SLRPIPE_STALL_SECONDS`. It can be infinite."""
    value = os.environ.get("SLRPIPE_STALL_SECONDS") or DEFAULT_STALL_TIMEOUT_SECONDS
    with suppress(ValueError):
        if (seconds := float(value)) > 0:
            return seconds
    raise SlrpipeError(f"SLRPIPE_STALL_SECONDS: {value!r} is not a number greater than 0 (inf disables the timeout)")
