"""Normalise glosses, read gloss lists, and name numeric labels."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from slrpipe.data.gloss_formats import GlossEntry, read_gloss_entries
from slrpipe.errors import InputError, prefix_errors_with_source

# WLASL's class list misspells `lose`. The gloss before it and its index identify that list.
WLASL_MISSPELLING_SLICE = slice(162, 164)


class ClassList(list[str]):
    """Glosses in class order. `first_id` is the number that their file gives the first."""

    def __init__(self, glosses: Iterable[str] = (), first_id: int = 0) -> None:
        super().__init__(glosses)
        self.first_id = first_id


def clean_gloss(gloss: str) -> str:
    """Convert to single spaces and composed accents (macOS decomposes those of file names)."""
    if re.search(r"[\ud800-\udfff]", gloss):  # surrogates represent a file name's undecodable bytes
        raise InputError(f"the gloss {gloss!r} is not valid UTF-8: rename it")
    return unicodedata.normalize("NFC", " ".join(gloss.split()))


def normalize_gloss(gloss: str) -> str:
    """Return the lower-case form, by which glosses are compared. Only those of ELAN files are stored in another."""
    return clean_gloss(gloss.lower())


def respell_glosses(glosses: Iterable[str], spellings: Iterable[str]) -> list[str]:
    """Replace each of `glosses` by the last of `spellings` that differs from it only in case, if there is one."""
    spelling_by_key = {normalize_gloss(spelling): spelling for spelling in spellings}
    return [spelling_by_key.get(normalize_gloss(gloss), gloss) for gloss in glosses]


def correct_wlasl_misspelling(glosses: list[str]) -> list[str]:
    """Replace `losear` if `glosses` is WLASL's list of classes, and return `glosses`."""
    if glosses[WLASL_MISSPELLING_SLICE] == ["list", "losear"]:
        glosses[WLASL_MISSPELLING_SLICE] = ["list", "lose"]
    return glosses


def read_class_list(path: Path) -> ClassList:
    """Read glosses in the order of a network's classes. A duplicate or a gap would shift them, and is rejected."""
    with prefix_errors_with_source(path):
        entries = read_gloss_entries(path, lambda _: False)
        if blank := next((entry for entry in entries if not entry.gloss), None):
            raise InputError(f"{blank.location} has no gloss")
        if problem := _find_numbering_error(entries):
            raise InputError(problem)
        glosses = _list_glosses(sorted(entries, key=_get_class_id))
        gloss, count = Counter(glosses).most_common(1)[0]
        if count > 1:
            raise InputError(f"{gloss!r} is listed {count} times: give each class a unique name")
        return ClassList(glosses, min(map(_get_class_id, entries)))


def read_glosses(path: Path, known_glosses: Container[str] = ()) -> list[str]:
    """Read glosses whose numbering does not matter. `known_glosses` resolves a line such as `1 dollar`."""
    with prefix_errors_with_source(path):
        entries = read_gloss_entries(path, lambda text: normalize_gloss(text) in known_glosses)
        return _list_glosses(entries if _find_numbering_error(entries) else sorted(entries, key=_get_class_id))


def get_class_names(labels: Sequence[int], class_names: Sequence[str] | None) -> list[str]:
    """Return the gloss of each of a data set's numeric labels. Without `class_names`, the number is the gloss."""
    if class_names is None or not labels:
        return list(map(str, labels))
    first_id = class_names.first_id if isinstance(class_names, ClassList) else 0
    if min(labels) < first_id:  # the list's numbers count its lines, and the labels are indices
        first_id = 0
    elif first_id and max(labels) < len(class_names):
        raise InputError(
            f"`glosses` is numbered from {first_id}, and the labels {min(labels)} to {max(labels)} could count from "
            f"0 or from {first_id}: number both from 0"
        )
    for label in (min(labels), max(labels)):
        if not 0 <= label - first_id < len(class_names):
            raise InputError(
                f"class {label} is not among the {len(class_names)} glosses: pass the right list as `glosses`"
            )
    return [class_names[label - first_id] for label in labels]


def _get_class_id(entry: GlossEntry) -> int:
    return entry.class_id or 0


def _find_numbering_error(entries: Sequence[GlossEntry]) -> str | None:
    unnumbered = [entry for entry in entries if entry.class_id is None]
    if unnumbered:
        return f"{unnumbered[0].location} has no class number" if len(unnumbered) < len(entries) else None
    for previous_id, class_id in itertools.pairwise(sorted(map(_get_class_id, entries))):
        if class_id != previous_id + 1:
            return f"class {class_id} follows class {previous_id}: each number must occur once"
    return None


def _list_glosses(entries: Iterable[GlossEntry]) -> list[str]:
    if not (glosses := [normalize_gloss(entry.gloss) for entry in entries if entry.gloss]):
        raise InputError("it lists no glosses")
    return correct_wlasl_misspelling(glosses)
