"""Locate and verify MediaPipe's four networks (Apache-2.0), which are extracted from Google's wheel on first use."""

import shutil
import tempfile
from pathlib import Path

from slrpipe.errors import SlrpipeError
from slrpipe.utils.environment import get_blaze_weights_override, get_cache_directory
from slrpipe.utils.files import compute_sha256, lock_directory, write_atomically
from slrpipe.utils.logs import get_logger
lazy from slrpipe.pose.estimators.blaze.download import PIP_DOWNLOAD_ARGUMENTS, unpack_wheel

logger = get_logger(__name__)

CHECKSUMS = {
    "pose_detection.tflite": "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    "pose_landmark_full.tflite": "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    "hand_recrop.tflite": "67d996ce96f9d36fe17d2693022c6da93168026ab2f028f9e2365398d8ac7d5d",
    "hand_landmark_full.tflite": "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
}


def get_weights_directory(override: str | None = None) -> Path:
    """Return a directory of the verified networks: `override`, `SLRPIPE_BLAZE_WEIGHTS`, or else the cache.

    Only the cache is populated by a download.
    """
    override = override or get_blaze_weights_override()
    directory = Path(override) if override else get_cache_directory("blaze")
    if not _list_invalid_files(directory):
        return directory
    if not override:
        with lock_directory(directory):
            if _list_invalid_files(directory):
                _download_weights(directory)
    if file_names := _list_invalid_files(directory):
        raise SlrpipeError(f"{directory}: missing, or not as in mediapipe 0.10.21: {', '.join(file_names)}")
    return directory


def _list_invalid_files(directory: Path) -> list[str]:
    return [
        file_name
        for file_name, checksum in CHECKSUMS.items()
        if not (directory / file_name).is_file() or compute_sha256(directory / file_name) != checksum
    ]


def _download_weights(directory: Path) -> None:
    logger.warning("Downloading the pose networks (mediapipe 0.10.21, 34 MiB) to %s", directory)
    with tempfile.TemporaryDirectory() as wheel_directory:
        try:
            unpack_wheel(Path(wheel_directory))
        except SlrpipeError as error:
            raise SlrpipeError(
                f"could not download the pose networks ({error}). To supply them manually, run "
                f"`pip {PIP_DOWNLOAD_ARGUMENTS}` on another machine, unzip {', '.join(CHECKSUMS)} from the wheel into "
                "one directory, and pass it as `PoseOptions.weights` (--pose-weights) or SLRPIPE_BLAZE_WEIGHTS"
            ) from error
        for path in Path(wheel_directory).rglob("*.tflite"):
            if path.name in CHECKSUMS:
                with write_atomically(directory / path.name) as temporary_path:
                    shutil.copyfile(path, temporary_path)
