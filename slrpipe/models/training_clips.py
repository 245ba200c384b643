"""A checkpoint's record of the clips that it was trained on."""

import base64
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from slrpipe.data.fingerprints import FINGERPRINT_BYTES, Fingerprint
from slrpipe.models.config import Settings


def _validate_hashes(text: str) -> str:
    if len(base64.b64decode(text, validate=True)) % FINGERPRINT_BYTES:
        raise ValueError(f"expected hashes of {FINGERPRINT_BYTES} bytes each")
    return text


type Hashes = Annotated[str, AfterValidator(_validate_hashes)]  # sorted, concatenated and encoded in base64


class TrainingClips(Settings):
    content: Hashes = Field(default="", repr=False)
    wlasl_ids: Hashes = Field(default="", repr=False)
    complete: bool = True  # False if an ancestor of the checkpoint has no record

    @property
    def clip_count(self) -> int:
        return len(_decode_hashes(self.content))

    def add_fingerprints(self, fingerprints: Sequence[Fingerprint]) -> Self:
        """Return a copy that also has `fingerprints`."""
        content = _decode_hashes(self.content) | {fingerprint.content for fingerprint in fingerprints}
        wlasl_ids = _decode_hashes(self.wlasl_ids) | {fingerprint.wlasl_id for fingerprint in fingerprints}
        return self.model_copy(update={"content": _encode_hashes(content), "wlasl_ids": _encode_hashes(wlasl_ids)})

    def match_fingerprints(self, fingerprints: Sequence[Fingerprint]) -> list[bool | None]:
        """Return whether each clip was trained on. A clip that an incomplete record lacks gives None."""
        content, wlasl_ids = _decode_hashes(self.content), _decode_hashes(self.wlasl_ids)
        no_match = False if self.complete else None
        return [clip.content in content or clip.wlasl_id in wlasl_ids or no_match for clip in fingerprints]


def _encode_hashes(hashes: Iterable[bytes | None]) -> str:
    return base64.b64encode(b"".join(sorted(filter(None, hashes)))).decode()


def _decode_hashes(text: str) -> set[bytes]:
    data = base64.b64decode(text)
    return {data[start : start + FINGERPRINT_BYTES] for start in range(0, len(data), FINGERPRINT_BYTES)}
