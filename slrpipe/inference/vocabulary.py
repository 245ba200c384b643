"""Restrict a model's glosses to a vocabulary."""

import difflib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from slrpipe.data.glosses import normalize_gloss, read_glosses, respell_glosses
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.models.checkpoint import BUNDLED_CHECKPOINT, read_metadata

type Vocabulary = str | Path | Sequence[str]  # a WLASL subset's name, a file, or the glosses themselves

WLASL_SUBSET_SIZES = {f"wlasl{size}": size for size in (100, 300, 1000, 2000)}  # the bundled model's first N glosses
MAX_LISTED_GLOSS_COUNT = 5


def select_class_indices(glosses: Sequence[str], vocabulary: Vocabulary | None) -> list[int]:
    """Return the indices in `glosses` of the glosses of `vocabulary`, in ascending order."""
    if vocabulary is None:
        return list(range(len(glosses)))
    requested_glosses = _read_vocabulary(vocabulary, glosses)
    with prefix_errors_with_source(vocabulary if isinstance(vocabulary, str | Path) else "vocabulary"):
        selected = set(require_known_glosses(requested_glosses, glosses))
    return [index for index, gloss in enumerate(glosses) if gloss in selected]


def require_known_glosses(requested_glosses: Sequence[str], glosses: Sequence[str]) -> list[str]:
    """Return `requested_glosses` as `glosses` spells them, or raise `InputError` with the nearest spellings."""
    if not requested_glosses:
        raise InputError("it lists no glosses")
    known = set(glosses)
    if known.issuperset(requested_glosses):  # the usual case, in which no gloss of the model needs normalising
        return list(requested_glosses)
    spellings = respell_glosses(requested_glosses, glosses)
    if missing := [gloss for gloss in dict.fromkeys(spellings) if gloss not in known]:
        hints = [
            f"{gloss!r} (nearest: {', '.join(_find_nearest_glosses(gloss, glosses)) or 'none'})"
            for gloss in missing[:MAX_LISTED_GLOSS_COUNT]
        ]
        remainder = f" and {len(missing) - len(hints)} more" if len(missing) > len(hints) else ""
        raise InputError(f"the model has no gloss {', '.join(hints)}{remainder}", "unknown_gloss")
    return spellings


def _find_nearest_glosses(gloss: str, glosses: Sequence[str]) -> list[str]:
    keys = difflib.get_close_matches(normalize_gloss(gloss), list(map(normalize_gloss, glosses)), 3, 0.4)
    return respell_glosses(keys, glosses)


def _read_vocabulary(vocabulary: Vocabulary, known_glosses: Sequence[str]) -> Sequence[str]:
    if not isinstance(vocabulary, str | Path):
        return [normalize_gloss(gloss) for gloss in vocabulary]
    if size := WLASL_SUBSET_SIZES.get(str(vocabulary).lower()):
        return _read_wlasl_glosses()[:size]
    if not Path(vocabulary).exists():
        raise InputError(f"{vocabulary}: no such file, and not one of {', '.join(WLASL_SUBSET_SIZES)}")
    return read_glosses(Path(vocabulary), frozenset(map(normalize_gloss, known_glosses)))


@cache
def _read_wlasl_glosses() -> Sequence[str]:
    return read_metadata(BUNDLED_CHECKPOINT).glosses
