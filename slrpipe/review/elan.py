"""Save the reviewed spans of a recording as an ELAN file."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slrpipe.errors import InputError
from slrpipe.inference.export import write_signs
from slrpipe.inference.results import Prediction, Sign
from slrpipe.review.corrections import CorrectionsFile


class ElanExport(NamedTuple):
    path: Path
    span_count: int
    shortened_count: int  # of the spans that overlapped the next one


def save_reviewed_spans(corrections: CorrectionsFile, recording: str) -> ElanExport:
    """Write a new `.eaf` file beside `corrections`.

    Raises:
        InputError: No span of `recording` has a reviewed gloss, or two of one signer have the same start.
        SlrpipeError: The file cannot be written.
    """
    signs = sorted(_list_reviewed_signs(corrections, recording), key=lambda sign: (sign.signer, sign.start))
    if not signs:
        raise InputError(f"no span of {Path(recording).name} has a reviewed gloss yet", "invalid_input")
    disjoint_signs = list(_remove_overlaps(signs))
    suffixes = (f"-{number}" if number > 1 else "" for number in itertools.count(1))
    paths = (corrections.path.with_name(f"{Path(recording).stem}.reviewed{suffix}.eaf") for suffix in suffixes)
    output_path = next(path for path in paths if not os.path.lexists(path))
    write_signs(disjoint_signs, output_path, recording)
    shortened_count = sum(sign != disjoint_sign for sign, disjoint_sign in zip(signs, disjoint_signs, strict=True))
    return ElanExport(output_path, len(signs), shortened_count)


def _list_reviewed_signs(corrections: CorrectionsFile, recording: str) -> Iterator[Sign]:
    for (path, _), decision in corrections.decisions.items():
        start, end = decision.start, decision.end
        if path == recording and decision.status != "not_a_sign" and start is not None and end is not None:
            yield Sign(
                start=start, end=end, signer=decision.signer or 1, predictions=(Prediction(decision.gloss, 1.0),)
            )


def _remove_overlaps(signs: Sequence[Sign]) -> Iterator[Sign]:
    """End each sign where its signer's next one starts, since the annotations of an ELAN tier cannot overlap."""
    for sign, next_sign in itertools.pairwise(signs):
        if (next_sign.signer, next_sign.start) == (sign.signer, sign.start):
            message = f"two spans of signer {sign.signer} start at {sign.start:g} s, which ELAN rejects: move one"
            raise InputError(message, "invalid_input")
        yield replace(sign, end=min(sign.end, next_sign.start)) if next_sign.signer == sign.signer else sign
    yield signs[-1]
