"""Find the recordings that an ELAN file links, and their offsets."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from slrpipe.data.discovery import INPUT_SUFFIXES, get_clip_stem, get_suffix, is_input_file, list_directory, walk_paths
from slrpipe.data.readers.elan import MILLISECONDS_PER_SECOND, ElanDocument
from slrpipe.data.values import parse_number
from slrpipe.errors import InputError
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

# The scheme of a local file's URL, and the slash before a Windows drive. A URL with a host keeps its two slashes.
FILE_SCHEME_PATTERN = re.compile(r"^file:(?://(?:localhost)?(?=/|\.|[a-z]:))?(?:/(?=[a-z]:))?", re.IGNORECASE)
REMOTE_URL_PATTERN = re.compile(r"//|[a-z][a-z0-9+.-]+://", re.IGNORECASE)

type MediaIndex = dict[str, list[Path]]  # the files with each name, and with each stem, by `_get_name_key`


class MediaNotFoundError(InputError):
    """None of the recordings that a file links exists."""


class MediaLink(NamedTuple):
    locations: list[str]  # the relative link, then the absolute one; each as written, then percent-decoded
    time_origin: float  # the recording's time at the annotations' time 0, in seconds

    @property
    def keys(self) -> list[str]:
        """The file's names, then its stems, which a pose file or another encoding of it shares."""
        names = [location.rpartition("/")[2] for location in self.locations]
        return [_get_name_key(name) for name in (*names, *map(get_clip_stem, names))]


class Media(NamedTuple):
    path: Path
    time_origin: float


def list_media_links(document: ElanDocument) -> list[MediaLink]:
    """Return the links to videos and pose files, with ELAN's master media first."""
    links = []
    for element in document.root.iterfind("HEADER/MEDIA_DESCRIPTOR"):
        urls = (element.get(name, "").strip().replace("\\", "/") for name in ("RELATIVE_MEDIA_URL", "MEDIA_URL"))
        locations = [FILE_SCHEME_PATTERN.sub("", url) for url in urls if url]
        is_video = element.get("MIME_TYPE", "").startswith("video/")
        if locations and (is_video or get_suffix(locations[0]) in INPUT_SUFFIXES):
            time_origin = parse_number(element.get("TIME_ORIGIN") or 0, "TIME_ORIGIN") / MILLISECONDS_PER_SECOND
            links.append(MediaLink([form for text in locations for form in (text, unquote(text))], time_origin))
    return links


def get_time_origin(document: ElanDocument, video: Path) -> float:
    """Return the offset in seconds of the link that names `video`, or else of the first link."""
    links = list_media_links(document)
    named_links = [
        link for link in links if any(video.resolve() == path.resolve() for path in _follow_link(link, document))
    ]
    for key in map(_get_name_key, (video.name, get_clip_stem(video.name))):
        named_links += [link for link in links if key in link.keys]
    if not named_links and len({link.time_origin for link in links}) > 1:
        logger.warning("%s: no link names %s, so the first link's offset is used", document.path, video)
    return next((link.time_origin for link in (*named_links, *links)), 0.0)


class MediaFinder:
    """Finds the recordings of many ELAN files, and lists each directory once. It never opens a URL.

    Args:
        videos: A directory to search first, with its subdirectories, or the recording itself.
    """

    def __init__(self, videos: str | Path | None = None) -> None:
        self._videos = Path(videos) if videos else None
        self._sibling_indices: dict[Path, MediaIndex] = {}

    def find_media(self, document: ElanDocument) -> Media:
        """Return the first linked recording that exists, or else one that is named like `document`."""
        if self._videos and not self._videos.is_dir():
            if not self._videos.exists():
                raise InputError(f"`videos`: {self._videos}: no such file or directory", "invalid_input")
            return Media(self._videos, get_time_origin(document, self._videos))
        links = list_media_links(document)
        found = [Media(path, link.time_origin) for link in links if (path := self._find_in_videos(link, document))]
        found = found or [
            Media(path, link.time_origin)
            for link in links
            if (
                path := next(_follow_link(link, document), None)
                or _find_in_index(link.keys, self._index_siblings(document))
            )
        ]
        if len(stems := {get_clip_stem(str(media.path)) for media in found}) > 1:
            message = "%s: %d linked recordings exist, and %s is used: choose another with `videos` (--videos)"
            logger.warning(message, document.path, len(stems), found[0].path)
        if found:
            return found[0]
        own_keys = [_get_name_key(document.path.stem)]
        if path := _find_in_index(own_keys, self._video_index) or _find_in_index(
            own_keys, self._index_siblings(document)
        ):
            return Media(path, get_time_origin(document, path))
        problem = f"its video {links[0].locations[-1]} was not found" if links else "it links no video"
        raise MediaNotFoundError(f"{problem}: set `videos` (--videos) to its directory or, if it is renamed, its path")

    def _find_in_videos(self, link: MediaLink, document: ElanDocument) -> Path | None:
        """The link itself distinguishes between files of one name in several subdirectories."""
        linked_paths = {path.resolve() for path in _follow_link(link, document)}
        paths = (path for key in link.keys for path in self._video_index.get(key, ()) if path.resolve() in linked_paths)
        return next(paths, None) or _find_in_index(link.keys, self._video_index)

    @cached_property
    def _video_index(self) -> MediaIndex:
        return _build_index(walk_paths([str(self._videos)]).paths if self._videos else [])

    def _index_siblings(self, document: ElanDocument) -> MediaIndex:
        if (directory := document.path.parent) not in self._sibling_indices:
            paths = (str(directory / name) for name in list_directory(str(directory)) or [])
            self._sibling_indices[directory] = _build_index(filter(is_input_file, paths))
        return self._sibling_indices[directory]


def _follow_link(link: MediaLink, document: ElanDocument) -> Iterator[Path]:
    """Yield the local files that `link` names."""
    paths = (document.path.parent / text for text in link.locations if not REMOTE_URL_PATTERN.match(text))
    return (path for path in paths if os.path.isfile(path))


def _get_name_key(name: str) -> str:
    """Corpora move between file systems that differ in case sensitivity and in the encoding of accents."""
    return unicodedata.normalize("NFC", name.lower())


def _build_index(paths: Iterable[str]) -> MediaIndex:
    index = defaultdict(list)
    for path in paths:
        for name in (os.path.basename(path), get_clip_stem(path)):
            index[_get_name_key(name)].append(Path(path))
    return index


def _find_in_index(keys: Iterable[str], index: MediaIndex) -> Path | None:
    """Return the file of the first key that has one. Raise `InputError` if several directories have it."""
    paths = next(filter(None, map(index.get, keys)), None)
    if paths and paths[0].parent != paths[-1].parent:
        raise InputError(f"its video may be {paths[0]} or {paths[-1]}: pass one directory as `videos` (--videos)")
    return paths[-1] if paths else None  # a pose file sorts after its video, and takes precedence
