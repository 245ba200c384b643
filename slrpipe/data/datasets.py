"""List the labelled clips of a data set, whatever its format, and select a split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from slrpipe.data.discovery import Paths, convert_to_paths, walk_paths
from slrpipe.data.examples import SPLIT_ALIASES, Example, normalize_split, respell_examples
from slrpipe.data.readers.annotations import read_annotations
from slrpipe.data.readers.arrays import read_authors_arrays, read_keypoint_set
from slrpipe.data.readers.corpora import CorpusReader, list_elan_files
from slrpipe.data.readers.directories import read_directory
from slrpipe.data.readers.elan import ELAN_SUFFIX
from slrpipe.data.readers.manifests import read_manifest
from slrpipe.errors import InputError, prefix_errors_with_source, wrap_parse_errors
from slrpipe.preprocessing.profiles import StoredJoints
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

HASHED_HEAD_BYTES = 1 << 16
MAX_LISTED_DUPLICATE_COUNT = 3

type TierNames = str | Sequence[str]


@dataclass(frozen=True)
class DatasetSpec:
    """Which labelled clips to read."""

    paths: Paths
    split: str  # a split's name, or several joined by "+"
    videos: str | Path | None = None  # the directory of a manifest's or an annotation file's clips
    class_names: Sequence[str] | None = None  # the glosses of numeric labels
    tier: TierNames = ()  # of ELAN files
    signer: int | None = None  # the number of the person who signs those tiers


def select_examples(spec: DatasetSpec) -> list[Example]:
    """Return the examples in `spec.split` and those without a split, or all of them if the data has one split.

    Glosses that differ only in case get one spelling: the most frequent that is not in lower case.
    """
    paths = convert_to_paths(spec.paths)
    corpus = CorpusReader([spec.tier] if isinstance(spec.tier, str) else spec.tier, spec.videos, spec.signer)
    examples_by_path = [_list_examples(path, spec, corpus) for path in paths]
    corpus.validate()
    if paths and (spec.tier or spec.signer) and not corpus.paths:
        logger.warning("%s: `tier` and `signer` are not used, since the data has no .eaf files", paths[0])
    for path, examples in zip(paths, examples_by_path, strict=True):
        if not examples and (path not in corpus.paths or not any(examples_by_path)):
            raise InputError(f"{path}: it lists no clips")
    examples = _filter_by_split(list(chain.from_iterable(examples_by_path)), paths, spec)
    counts = Counter(example.gloss for example in examples if example.gloss != example.gloss.lower())
    examples = respell_examples(examples, [gloss for gloss, _ in reversed(counts.most_common())])
    _report_duplicates(examples)
    return examples


def _filter_by_split(examples: list[Example], paths: Sequence[Path], spec: DatasetSpec) -> list[Example]:
    requested_splits = set(map(normalize_split, spec.split.split("+")))
    clip_counts = Counter(example.split for example in examples if example.split)
    splits = set(clip_counts)
    if len(splits) < 2:
        if not splits <= requested_splits:
            logger.warning("Using the %s split, the only one that the data has", *splits)
        return examples
    if not requested_splits <= splits:
        raise InputError(f"{paths[0]}: no {spec.split} split: set `split` to one of {', '.join(sorted(splits))}")
    for split in sorted(splits - requested_splits - set(SPLIT_ALIASES)):
        logger.warning("The split %r is not train, val or test: %d of the clips left out", split, clip_counts[split])
    report_split_overlap([example for example in examples if example.split])
    return [example for example in examples if example.split in requested_splits or not example.split]


def report_split_overlap(examples: Sequence[Example]) -> None:
    """Log each group of examples that have the same content and are in different splits."""
    if len({example.split for example in examples}) < 2:
        return
    for group in _group_duplicates(examples):
        if len({example.split for example in group}) > 1:
            names = ", ".join(f"{example.name} ({example.split})" for example in group)
            logger.warning("The same clip is in two splits: %s", names)


def _report_duplicates(examples: Sequence[Example]) -> None:
    """Log one message, since published data sets list many clips under several synonyms."""
    if groups := _group_duplicates(examples):
        logger.warning(
            "%d of the clips are listed more than once, and each listing is used, which distorts accuracy. One is: %s",
            len(groups),
            ", ".join(f"{example.name} ({example.gloss})" for example in groups[0][:MAX_LISTED_DUPLICATE_COUNT]),
        )


def _group_duplicates(examples: Sequence[Example]) -> list[list[Example]]:
    """Return each group of two or more examples that have the same content."""
    groups: dict[Hashable, list[Example]] = defaultdict(list)
    compute_file_key = cache(_compute_file_key)  # a video may have many spans
    for example in examples:
        source = example.source
        if isinstance(source, StoredJoints):
            groups[hashlib.sha256(source.joints.tobytes()).digest()].append(example)
        elif file_key := compute_file_key(source.path):
            groups[file_key, source.span, source.box, source.signer].append(example)
    return [group for group in groups.values() if len(group) > 1]


def _compute_file_key(path: Path) -> Hashable | None:
    """Return None for a file that is unusable, which is reported when it is loaded."""
    with suppress(InputError, OSError):
        require_file(path)
        with path.open("rb") as file:
            return hashlib.sha256(file.read(HASHED_HEAD_BYTES)).digest(), path.stat().st_size
    return None


def _list_examples(path: Path, spec: DatasetSpec, corpus: CorpusReader) -> list[Example]:
    if not path.is_dir() and path.suffix.lower() == ELAN_SUFFIX:
        return list(corpus.read_file(path))
    if path.is_dir() and (elan_paths := list_elan_files(path)):
        if spec.tier or any(elan_path.parent == path for elan_path in elan_paths) or not walk_paths([str(path)]).paths:
            return [example for elan_path in elan_paths for example in corpus.read_file(elan_path, path)]
        logger.warning("%s: its directories are read as glosses. To read its .eaf files, set `tier` (--tier)", path)
    with prefix_errors_with_source(path):
        return list(_read_examples(path, spec))


def _read_examples(path: Path, spec: DatasetSpec) -> Iterator[Example]:
    if path.is_dir():
        yield from read_directory(path)
        return
    suffix = path.suffix.lower()
    require_file(path, MAX_TEXT_BYTES if suffix == ".json" else float("inf"))
    match suffix:
        case ".csv" | ".tsv" | ".txt":
            yield from read_manifest(path, Path(spec.videos or path.parent), spec.class_names)
        case ".json":
            with wrap_parse_errors("WLASL's or MS-ASL's annotations"):
                yield from read_annotations(path, Path(spec.videos or path.parent / "videos"), spec.class_names)
        case ".npz":
            with wrap_parse_errors("a keypoint set"):
                yield from read_keypoint_set(path, spec.class_names)
        case ".npy":
            with wrap_parse_errors("the authors' array with its label pickle"):
                yield from read_authors_arrays(path, spec.class_names)
        case _:
            raise InputError("expected a directory, or a .csv, .eaf, .json, .npz or *_data_joint.npy file")
