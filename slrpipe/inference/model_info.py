"""Describe a checkpoint, the devices and the cache."""

from pathlib import Path
from typing import Any

from slrpipe.models.checkpoint import get_checkpoint_path, read_checkpoint
from slrpipe.utils.accelerators import list_devices
from slrpipe.utils.environment import get_cache_directory
from slrpipe.version import VERSION


def info(checkpoint: str | Path | None = None) -> dict[str, Any]:
    """Describe a checkpoint and this machine.

    Args:
        checkpoint: A `.safetensors` file. The default is the bundled model.

    Returns:
        The checkpoint's metadata without `lookalikes` and `prototype_weights`, and the keys `version`, `checkpoint`,
        `streams`, `weights`, `devices`, `cache`, `cached_models` and `cached_poses`.
        `training_clips` counts distinct clips, or is None if unknown.

    Raises:
        SlrpipeError: The checkpoint is unreadable.
    """
    path = get_checkpoint_path(checkpoint)
    contents = read_checkpoint(path)
    record = contents.metadata.training_clips
    return {
        "version": VERSION,
        "checkpoint": str(path),
        "streams": list(contents.streams),
        "weights": sum(tensor.size for weights in contents.streams.values() for tensor in weights.values()),
        **contents.metadata.model_dump(mode="json", exclude={"lookalikes", "prototype_weights", "training_clips"}),
        "training_clips": record.clip_count if record and record.complete else None,
        "devices": list_devices(),
        "cache": str(get_cache_directory()),
        "cached_models": [str(path) for path in _list_cached_files("blaze") + _list_cached_files("hrnet")],
        "cached_poses": len(_list_cached_files("poses")),
    }


def _list_cached_files(name: str) -> list[Path]:
    return sorted(get_cache_directory(name).glob("[!.]*"))
