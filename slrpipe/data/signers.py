"""Divide labelled clips by the identity of their signer."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from slrpipe.data.examples import Example
from slrpipe.data.values import parse_text
from slrpipe.errors import InputError, SlrpipeError
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

type SignerIds = str | int | Sequence[str | int]  # a string may join several with commas

MAX_LISTED_SIGNER_COUNT = 20


def get_numeric_sort_key(name: str) -> tuple[float, str]:
    """Sort numeric names by value, before all others."""
    return float(name) if name.isdecimal() else math.inf, name


def parse_signer_id(value: object) -> str:
    """Return an annotation's signer ID as text, or "" if it is absent, NaN or -1."""
    with suppress(InputError):
        return "" if value == -1 else parse_text(value, "signer_id")
    return ""


def list_signer_ids(examples: Iterable[Example]) -> list[str]:
    return sorted({example.signer_id for example in examples if example.signer_id}, key=get_numeric_sort_key)


def hold_out_signers(examples: list[Example], val_signers: SignerIds) -> tuple[list[Example], list[Example]]:
    """Return the examples of the other signers, and those of `val_signers`."""
    if not (values := [val_signers] if isinstance(val_signers, str | int) else list(val_signers)):
        return examples, []
    if not (known_ids := list_signer_ids(examples)):
        raise SlrpipeError("`val_signers` needs signer IDs, but `data` has none: use a manifest with `signer_id`")
    held_out_ids = {
        part.strip() for value in map(str, values) for part in ([value] if value in known_ids else value.split(","))
    }
    if unknown_ids := held_out_ids.difference(known_ids):
        listing = reprlib.Repr(maxlist=MAX_LISTED_SIGNER_COUNT).repr(known_ids)
        raise SlrpipeError(f"`val_signers`: no training clip has the signer ID {min(unknown_ids)!r}, only {listing}")
    remaining = [example for example in examples if example.signer_id not in held_out_ids]
    if not remaining:
        raise SlrpipeError("`val_signers` holds out every signer, which leaves no training clip")
    if unidentified_count := sum(not example.signer_id for example in remaining):
        logger.warning("%d training clips have no signer ID, and may show one of `val_signers`", unidentified_count)
    return remaining, [example for example in examples if example.signer_id in held_out_ids]
