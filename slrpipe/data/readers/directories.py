"""Data sets whose directory or file names are the glosses."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from slrpipe.data.discovery import get_clip_stem, get_suffix, is_input_file, list_directory, walk_paths
from slrpipe.data.examples import SPLIT_ALIASES, Example
from slrpipe.data.glosses import normalize_gloss
from slrpipe.data.sources import Source
from slrpipe.errors import InputError
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

DOCUMENT_SUFFIXES = {".csv", ".json", ".md", ".py", ".tsv", ".txt"}  # skipped without a message


def read_directory(root: Path) -> Iterator[Example]:
    """Read `GLOSS.mp4`, `GLOSS/CLIP.mp4` or `SPLIT/GLOSS/CLIP.mp4`."""
    if not (parts_by_path := {path: Path(path).relative_to(root).parts for path in _list_clips(root)}):
        raise InputError("no videos or pose files found")
    if all(len(parts) == 1 for parts in parts_by_path.values()):
        for path in parts_by_path:
            yield _build_example(path, get_clip_stem(path))
        return
    split_by_path = {
        path: parts[0] for path, parts in parts_by_path.items() if len(parts) > 2 and parts[0].lower() in SPLIT_ALIASES
    }
    # `test` and `train` are glosses too, so one such directory among many others is not a split.
    has_splits = len(set(split_by_path.values())) > 1 or 2 * len(split_by_path) > len(parts_by_path)
    for path, parts in parts_by_path.items():
        if len(parts) == 1 or (has_splits and path not in split_by_path):
            logger.warning("%s: skipped, since it is not in a gloss's directory", path)
        else:
            yield _build_example(path, parts[has_splits], SPLIT_ALIASES[parts[0].lower()] if has_splits else "")


def _build_example(path: str, name: str, split: str = "") -> Example:
    if not (gloss := normalize_gloss(name)):
        raise InputError(f"the gloss of {path!r} is blank: rename it")
    return Example(path, gloss, Source(Path(path).absolute()), split)


def _list_clips(root: Path) -> Iterator[str]:
    """Traverse each gloss's directory separately, so that a clip that is linked under two glosses keeps both."""
    entries = list(_list_gloss_entries(root))
    ancestors = {str(path) for path in (root.resolve(), *root.resolve().parents)}
    label_directories = ancestors | {
        os.path.realpath(path) for entry in entries if os.path.isdir(entry) for path in (entry, Path(entry).parent)
    }
    skipped_suffixes: Counter[str] = Counter()
    for entry in entries:
        if not os.path.isdir(entry):
            if is_input_file(entry):
                yield entry
            else:
                skipped_suffixes[get_suffix(entry)] += 1
        elif os.path.realpath(entry) not in ancestors:
            inputs = walk_paths([entry], excluded_targets=label_directories)
            yield from inputs.paths
            if inputs.excluded_links:
                links = inputs.excluded_links
                logger.warning("Skipped %d links to directories of other glosses, such as %s", len(links), links[0])
            if inputs.paths:
                skipped_suffixes += inputs.skipped_suffixes
            else:
                logger.warning("%s: no videos or pose files, %d other files skipped", entry, inputs.skipped_count)
    if suffixes := sorted(skipped_suffixes.keys() - DOCUMENT_SUFFIXES):
        file_count = sum(skipped_suffixes[suffix] for suffix in suffixes)
        logger.warning("%s: %d other files skipped (%s)", root, file_count, ", ".join(map(repr, suffixes)))


def _list_gloss_entries(root: Path) -> Iterator[str]:
    """Yield the paths that may be named after a gloss: the entries of `root`, or of its splits."""
    for name in sorted(name for name in os.listdir(root) if not name.startswith(".")):
        path = os.path.join(root, name)
        child_names = list_directory(path) if name.lower() in SPLIT_ALIASES else None
        yield from [os.path.join(path, child_name) for child_name in child_names] if child_names else [path]
