"""Data sets that store an array for each clip: keypoint sets, and the DSTA-SLR authors' arrays."""

import pickle
import pickletools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from slrpipe.data.examples import Example
from slrpipe.data.glosses import get_class_names, normalize_gloss
from slrpipe.data.signers import parse_signer_id
from slrpipe.data.values import parse_integer, parse_text
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.pose.io.files import read_arrays
from slrpipe.pose.wholebody import KEYPOINT_COUNT
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.preprocessing.skeleton import V
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file
from slrpipe.utils.restricted_pickle import MAX_OPCODE_COUNT

MAX_NAME_LENGTH = 256  # a pickle can reuse one long string for every clip
# The opcodes of lists, tuples, strings and numbers. None imports, calls or hashes anything.
_PLAIN_OPCODES = """
PROTO FRAME STOP MARK MEMOIZE PUT BINPUT LONG_BINPUT GET BINGET LONG_BINGET EMPTY_LIST LIST APPEND APPENDS EMPTY_TUPLE
TUPLE TUPLE1 TUPLE2 TUPLE3 INT BININT BININT1 BININT2 LONG LONG1 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE
BINUNICODE SHORT_BINUNICODE BINBYTES SHORT_BINBYTES
"""
PLAIN_OPCODES = set(_PLAIN_OPCODES.split())


def read_keypoint_set(path: Path, class_names: Sequence[str] | None) -> Iterator[Example]:
    arrays = read_arrays(path)
    keypoints = arrays["keypoints"]
    if keypoints.shape[2:] not in ((V, 3), (KEYPOINT_COUNT, 3)) or not keypoints.shape[1]:
        raise InputError(f"expected keypoints of shape (clips, frames, 27 or 133, 3), got {keypoints.shape}")
    video_ids = arrays.get("video_id", np.arange(len(keypoints)))
    labels, signer_ids = arrays["gloss"], arrays.get("signer_id", np.full(len(keypoints), ""))
    for name, values in (("gloss", labels), ("signer_id", signer_ids)):
        if values.shape != (len(keypoints),):
            raise InputError(f"expected `{name}` of shape ({len(keypoints)},), got {values.shape}")
    glosses = get_class_names(labels.tolist(), class_names) if labels.dtype.kind in "iu" else labels.astype(str)
    signer_ids = signer_ids.astype(str) if signer_ids.dtype.kind == "S" else signer_ids
    for joints, gloss, video_id, signer_id in zip(keypoints, glosses, video_ids, signer_ids.tolist(), strict=True):
        yield Example(
            f"{path.name}:{video_id}",
            normalize_gloss(gloss),
            StoredJoints(joints, is_authors_format=False),
            signer_id=parse_signer_id(signer_id),
            video_id=str(video_id) if "video_id" in arrays else "",
        )


def read_authors_arrays(path: Path, class_names: Sequence[str] | None) -> Iterator[Example]:
    if "_data_joint." not in path.name:
        raise InputError("expected a name like train_data_joint.npy, with train_label.pkl beside it")
    clips = np.lib.format.open_memmap(path, "r")
    if clips.ndim != 5 or (clips.shape[1], clips.shape[3]) != (3, V):
        raise InputError(f"expected an array of shape (clips, 3, frames, 27, 1), got {clips.shape}")
    label_path = path.with_name(f"{path.name.partition('_data_joint')[0]}_label.pkl")
    with prefix_errors_with_source(label_path.name):
        require_file(label_path, MAX_TEXT_BYTES)
        names, labels = _load_plain_pickle(label_path.read_bytes())
        if not len(labels) == len(names) == len(clips):
            raise InputError(f"it has {len(names)} names and {len(labels)} labels for {len(clips)} clips")
        glosses = get_class_names([parse_integer(label, "label") for label in labels], class_names)
        names = [_format_name(name) for name in names]
    for clip, name, gloss in zip(clips, names, glosses, strict=True):
        stored = StoredJoints(clip[..., 0].transpose(1, 2, 0), is_authors_format=True)
        yield Example(f"{path.name}:{name}", gloss, stored)


def _format_name(name: object) -> str:
    return str(name[:MAX_NAME_LENGTH]) if isinstance(name, str | bytes) else parse_text(name, "name")


def _load_plain_pickle(data: bytes) -> Any:
    """Unpickle `data` after checking every opcode. `RestrictedUnpickler` lacks protocol 0, Python 2's default."""
    for opcode_index, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if opcode.name not in PLAIN_OPCODES:
            raise InputError(f"it references an object (opcode {opcode.name}), but only names and labels are read")
        # The unpickler allocates its memo up to the largest index.
        if max(opcode_index, argument if opcode.name.endswith("PUT") and argument else 0) > MAX_OPCODE_COUNT:
            raise InputError(f"it is past the limit of {MAX_OPCODE_COUNT:,} opcodes")
    return pickle.loads(data, encoding="latin1")
