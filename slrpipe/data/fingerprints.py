"""Short hashes that identify a clip under any path, without pose estimation."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slrpipe.data.discovery import get_clip_stem
from slrpipe.data.examples import Example
from slrpipe.data.glosses import normalize_gloss
from slrpipe.data.sources import Source
from slrpipe.errors import InputError
from slrpipe.pose.io.files import is_pose_file, read_pose_file
from slrpipe.utils.files import compute_sha256
lazy from slrpipe.data.loading import LabelledDataset  # reading a checkpoint imports this module

FINGERPRINT_BYTES = 5  # a clip matches one of 100,000 others with a probability of 1e-7
WLASL_ID_PATTERN = re.compile(r"[0-9]{5}")
MIN_WLASL_ID = "00100"  # a lower number is a zero-padded counter


class Fingerprint(NamedTuple):
    content: bytes | None  # of a video's bytes or a clip's keypoints, and the span; None if the clip is unusable
    wlasl_id: bytes | None  # of the ID and the gloss, which other encodings and pose files of the recording share


def compute_fingerprints(dataset: LabelledDataset) -> list[Fingerprint]:
    """Return the fingerprint of each of `dataset.listed_examples`."""
    compute_file_digest = cache(_compute_file_digest)  # a video may have many spans

    def hash_content(example: Example) -> bytes | None:
        if not isinstance(source := example.source, Source):
            return _hash_values(_compute_array_digest(source.joints))
        bounds = (f"{source.span.start:.3f}", f"{source.span.end:.3f}") if source.span else ()
        digest = compute_file_digest(source.path)
        signer = [str(source.signer)] if source.signer and source.signer > 1 else []
        return _hash_values(digest, *bounds, *signer) if digest else None

    content_hashes = [*map(hash_content, dataset.examples), *[None] * len(dataset.failures)]
    return [Fingerprint(*pair) for pair in zip(content_hashes, _hash_wlasl_ids(dataset.listed_examples), strict=True)]


def _hash_wlasl_ids(examples: Sequence[Example]) -> Iterator[bytes | None]:
    """Five-digit names are not WLASL's IDs if they count from a low number, or repeat under several glosses."""
    keys = [(_get_video_id(example), normalize_gloss(example.gloss)) for example in examples]
    gloss_counts = Counter(video_id for video_id, _ in set(keys) if WLASL_ID_PATTERN.fullmatch(video_id))
    are_counters = min(gloss_counts, default="") < MIN_WLASL_ID
    for video_id, gloss in keys:
        yield _hash_values(video_id, gloss) if gloss_counts[video_id] == 1 and not are_counters else None


def _get_video_id(example: Example) -> str:
    if not isinstance(source := example.source, Source):
        return example.video_id
    is_partial = source.span and not source.span.may_be_trimmed  # the name does not identify a manifest's span
    return "" if is_partial else get_clip_stem(str(source.path))


def _compute_file_digest(path: Path) -> str | None:
    with suppress(InputError, OSError):  # the file may have been removed since it was loaded
        return _compute_array_digest(read_pose_file(path).keypoints) if is_pose_file(path) else compute_sha256(path)
    return None


def _compute_array_digest(keypoints: np.ndarray) -> str:
    return hashlib.sha256(keypoints.astype("<f4").tobytes()).hexdigest()


def _hash_values(*values: str) -> bytes:
    return hashlib.sha256(json.dumps(values).encode()).digest()[:FINGERPRINT_BYTES]
