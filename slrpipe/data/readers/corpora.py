"""Corpora: ELAN files whose tiers label the signs of the recordings that they link."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from slrpipe.data.discovery import walk_paths
from slrpipe.data.examples import SPLIT_ALIASES, Example
from slrpipe.data.glosses import clean_gloss
from slrpipe.data.readers.elan import ELAN_SUFFIX, ElanDocument, build_tier_error
from slrpipe.data.readers.elan_media import Media, MediaFinder, MediaNotFoundError
from slrpipe.data.sources import Source
from slrpipe.data.spans import Span, format_clip_name
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

SIGNER_TIER_PATTERN = re.compile(r"(.+)-signer([1-9][0-9]{0,3})")  # as `spot` names the tiers of later signers


def list_elan_files(directory: Path) -> list[Path]:
    return [Path(path) for path in walk_paths([str(directory)], {ELAN_SUFFIX}).paths if Path(path) != directory]


class CorpusReader:
    """Reads the tiers `tier_names` of one data set's files. `validate` then checks them as a whole.

    Args:
        tier_names: A file need not have all of them.
        videos: As for `MediaFinder`.
        signer: The number of the person who signs every tier, or None to infer it.
    """

    def __init__(self, tier_names: Sequence[str], videos: str | Path | None, signer: int | None) -> None:
        self._tier_names, self._signer = list(dict.fromkeys(tier_names)), signer
        self._finder, self._has_one_video = MediaFinder(videos), bool(videos and Path(videos).is_file())
        self._available_names: dict[str, None] = {}  # an ordered set
        self._matched_names: set[str] = set()
        self._skipped_paths: list[Path] = []
        self._media_errors: dict[Path, MediaNotFoundError] = {}
        self._has_media = False
        self.paths: list[Path] = []

    def read_file(self, path: Path, root: Path | None = None) -> Iterator[Example]:
        """Yield an example for each annotation that is not empty. A directory just below `root` may name a split."""
        with prefix_errors_with_source(path):
            document = ElanDocument.read(path)
            self.paths.append(path)
            self._available_names |= dict.fromkeys(document.tier_names)
            tier_names = list(filter(document.has_tier, self._tier_names))
            self._matched_names.update(tier_names)
            if not tier_names:
                self._skipped_paths.append(path)
                return
            media = self._find_media(document)
            split = SPLIT_ALIASES.get(path.relative_to(root).parts[0].lower(), "") if root else ""
            for name in tier_names:
                tier = document.read_tier(name, media.time_origin)
                signer = self._signer or _get_signer_number(tier.name, document.tier_names)
                annotations = [annotation for annotation in tier.annotations if annotation.value]
                if empty_count := len(tier.annotations) - len(annotations):
                    logger.warning("%s: %d annotations of %r are empty, and are skipped", path, empty_count, name)
                for annotation in annotations:
                    span, gloss = Span(annotation.start, annotation.end), clean_gloss(annotation.value)
                    source = Source(media.path.absolute(), span, signer=signer, tier=tier.name)
                    yield Example(format_clip_name(media.path, span), gloss, source, split, tier.participant)

    def validate(self) -> None:
        """Raise `InputError` if no file has one of the tiers, or if no recording was found."""
        if not self.paths:
            return
        with prefix_errors_with_source(f"{self.paths[0]}{' and the other files' * (len(self.paths) > 1)}"):
            if not self._tier_names:
                raise build_tier_error(None, self._available_names)
            for name in self._tier_names:
                if name not in self._matched_names:
                    raise build_tier_error(name, self._available_names)
        for path, error in self._media_errors.items():
            if not self._has_media:
                raise InputError(f"{path}: {error}")
            logger.warning("%s: %s", path, error)
        if paths := self._skipped_paths:
            logger.warning("%d files have no tier of that name, and are skipped, such as %s", len(paths), paths[0])

    def _find_media(self, document: ElanDocument) -> Media:
        """A missing recording gets a path that does not exist, so that its clips are counted as failures."""
        if self._has_one_video and self._has_media:
            raise InputError("`videos` is one file, but the data has several .eaf files: pass a directory")
        try:
            media = self._finder.find_media(document)
        except MediaNotFoundError as error:
            self._media_errors[document.path] = error
            return Media(document.path.with_suffix(".mp4"), 0.0)
        self._has_media = True
        return media


def _get_signer_number(tier_name: str, tier_names: Sequence[str]) -> int | None:
    if match := SIGNER_TIER_PATTERN.fullmatch(tier_name):
        return int(match[2])
    matches = filter(None, map(SIGNER_TIER_PATTERN.fullmatch, tier_names))
    return 1 if any(match[1] == tier_name for match in matches) else None
