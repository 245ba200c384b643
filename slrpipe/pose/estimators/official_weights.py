"""Locate the weights of `hrnet` and `mmpose`, and download OpenMMLab's official HRNet weights on first use."""

import http.client
import ssl
import urllib.request
from collections.abc import Iterator
from pathlib import Path

lazy import truststore

from slrpipe.errors import SlrpipeError
from slrpipe.utils.environment import get_cache_directory
from slrpipe.utils.files import compute_sha256, lock_directory, write_atomically
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

BASE_URL = "https://download.openmmlab.com/mmpose/top_down/hrnet/"
# The eight hex digits in each file name are a prefix of the file's SHA-256.
OFFICIAL_WEIGHTS = {
    "w48": "hrnet_w48_coco_wholebody_384x288_dark-f5726563_20200918.pth",
    "w48-sam-slr": "hrnet_w48_coco_wholebody_384x288-6e061c6a_20200922.pth",
    "w32": "hrnet_w32_coco_wholebody_256x192_dark-469327ef_20200922.pth",
}
DEFAULT_WEIGHTS = "w48"
SOCKET_TIMEOUT_SECONDS = 30


def get_weights_path(path_or_name: str | None) -> Path:
    """Return the cached file for a key of `OFFICIAL_WEIGHTS`, downloading it if absent. Any other value is a path."""
    file_name = OFFICIAL_WEIGHTS.get(path_or_name or DEFAULT_WEIGHTS)
    if file_name is None:
        return Path(str(path_or_name))
    path = get_cache_directory("hrnet") / file_name
    if not path.exists():  # checked before locking, since a read-only cache cannot be locked
        with lock_directory(path.parent):
            if not path.exists():
                _download_weights(path)
    return path


def _download_weights(path: Path) -> None:
    """`torch.hub.download_url_to_file` is not used, since it has no timeout."""
    url, sha256_prefix = BASE_URL + path.name, path.name.rpartition("-")[2][:8]
    hint = "download it on another machine and pass the file as `PoseOptions.weights` (--pose-weights)"
    logger.warning("Downloading %s to %s", url, path.parent)
    with write_atomically(path) as temporary_path:
        with temporary_path.open("wb") as file:
            file.writelines(_iterate_download(url, hint))
        if not compute_sha256(temporary_path).startswith(sha256_prefix):
            raise SlrpipeError(f"the download of {url} has the wrong checksum: retry, or {hint}")


def _iterate_download(url: str, hint: str) -> Iterator[bytes]:
    """Yield the response in chunks, so that an error in writing them is not reported as a network error."""
    # The operating system's certificates, since python.org's macOS build of Python has none of its own.
    ssl_context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        with urllib.request.urlopen(url, timeout=SOCKET_TIMEOUT_SECONDS, context=ssl_context) as response:
            while chunk := response.read(1 << 20):
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise SlrpipeError(f"could not download {url} ({error}): {hint}") from error
