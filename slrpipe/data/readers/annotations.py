"""The JSON annotations of WLASL and MS-ASL."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from slrpipe.data.discovery import get_clip_stem, walk_paths
from slrpipe.data.examples import SPLIT_ALIASES, Example, normalize_split
from slrpipe.data.glosses import correct_wlasl_misspelling, get_class_names, normalize_gloss
from slrpipe.data.signers import parse_signer_id
from slrpipe.data.sources import Source
from slrpipe.data.spans import Span, build_span, format_clip_name
from slrpipe.data.values import parse_integer, parse_json, parse_number, parse_text
from slrpipe.errors import InputError, prefix_errors_with_source
from slrpipe.pose.tracking import SignerBox
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

WLASL_FPS = 25  # the rate at which its annotations count frames, whatever the video's
WLASL_ID_LENGTH = 5
YOUTUBE_ID_PATTERN = re.compile(r"(?:v=|youtu\.be/)([\w-]+)")


class Annotation(NamedTuple):
    video_ids: list[str]  # the names that the video may have, in order of precedence
    gloss: str
    split: str
    span: Span | None
    box: SignerBox | None = None
    title: str = ""  # a name of lower precedence, which may contain dots
    signer_id: str = ""


def read_annotations(path: Path, video_directory: Path, class_names: Sequence[str] | None) -> Iterator[Example]:
    entries = parse_json(path.read_bytes())
    if isinstance(entries, dict):
        annotations = list(_parse_nslt(entries, class_names))
    elif not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("expected WLASL's or MS-ASL's annotations, which are a list of objects")
    elif any("instances" in entry for entry in entries):
        annotations = list(_parse_wlasl(entries))
    else:
        annotations = list(_parse_msasl(entries, SPLIT_ALIASES.get(path.stem.lower().rpartition("_")[2], "")))
    for annotation, video in zip(annotations, _find_videos(annotations, video_directory), strict=True):
        source = Source(video.absolute(), annotation.span, annotation.box)
        name = format_clip_name(video, annotation.span if annotation.span and annotation.span.start else None)
        yield Example(name, annotation.gloss, source, annotation.split, annotation.signer_id)


def _find_videos(annotations: Sequence[Annotation], video_directory: Path) -> list[Path]:
    """Return each annotation's file, which need not exist. A pose file takes precedence over its video."""
    if not video_directory.is_dir():
        raise InputError(f"{video_directory} is not a directory: pass the one that holds the videos as `videos`")
    inputs = walk_paths([str(video_directory)])
    if not inputs.paths:
        raise InputError(f"{video_directory}: no videos or pose files found")
    paths_by_stem, paths_by_prefix = defaultdict(list), defaultdict(list)
    for path in sorted(inputs.paths + inputs.aliases):
        paths_by_stem[get_clip_stem(path)].append(path)
        paths_by_prefix[os.path.basename(path).partition(".")[0]].append(path)  # as in yt-dlp's `ID.f137.mp4`
    videos, ambiguous_videos = [], []
    for annotation in annotations:
        names = [*annotation.video_ids, annotation.title]
        candidates = [*map(paths_by_stem.get, names), *map(paths_by_prefix.get, annotation.video_ids)]
        paths = next(filter(None, candidates), [os.path.join(video_directory, f"{names[0]}.mp4")])
        videos.append(Path(paths[-1]))
        if os.path.dirname(paths[0]) != os.path.dirname(paths[-1]):
            ambiguous_videos.append((paths[-1], paths[0]))
    if ambiguous_videos:
        message = "%d annotations match files in several directories. For one, %s is used, and not %s"
        logger.warning(message, len(ambiguous_videos), *ambiguous_videos[0])
    return videos


def _parse_nslt(entries: dict[str, Any], class_names: Sequence[str] | None) -> Iterator[Annotation]:
    """Parse WLASL's nslt_N.json."""
    labels, annotations = [], []
    for video_id, entry in entries.items():
        with prefix_errors_with_source(f"entry {video_id[:40]!r}"):
            label, first_frame, last_frame = _get_list(entry, "action", 3)
            labels.append(parse_integer(label, "action"))
            split = normalize_split(parse_text(entry.get("subset"), "subset"))
            annotations.append(Annotation([video_id], "", split, _convert_wlasl_frames(first_frame, last_frame)))
    for annotation, gloss in zip(annotations, get_class_names(labels, class_names), strict=True):
        yield annotation._replace(gloss=normalize_gloss(gloss))


def _parse_wlasl(entries: list[dict[str, Any]]) -> Iterator[Annotation]:
    """Parse WLASL_v0.3.json."""
    glosses = []
    for index, entry in enumerate(entries):
        with prefix_errors_with_source(f"entry {index + 1}"):
            glosses.append(normalize_gloss(parse_text(entry.get("gloss"), "gloss")))
    for gloss, entry in zip(correct_wlasl_misspelling(glosses), entries, strict=True):
        with prefix_errors_with_source(f"gloss {gloss[:40]!r}"):
            for index, clip in enumerate(_get_list(entry, "instances")):
                with prefix_errors_with_source(f"instance {index + 1}"):
                    yield _parse_wlasl_instance(clip, gloss)


def _parse_wlasl_instance(clip: Any, gloss: str) -> Annotation:
    if not isinstance(clip, dict):
        raise InputError("expected an object")
    video_id = parse_text(clip.get("video_id"), "video_id")
    bounds = _parse_bounds(clip, "bbox")
    return Annotation(
        [video_id, video_id.zfill(WLASL_ID_LENGTH)],  # an ID that is saved as a number loses its leading zeros
        gloss,
        normalize_split(parse_text(clip.get("split"), "split")),
        _convert_wlasl_frames(clip.get("frame_start"), clip.get("frame_end")),
        SignerBox(bounds, is_normalized=False) if bounds else None,
        signer_id=parse_signer_id(clip.get("signer_id")),
    )


def _convert_wlasl_frames(first_frame: object, last_frame: object) -> Span | None:
    """Frames count from 1, and both ends are included. A `last_frame` below 1 is the end of the video."""
    start = max(parse_integer(first_frame, "frame_start") - 1, 0) / WLASL_FPS
    return build_span(start, (parse_integer(last_frame, "frame_end") or -1) / WLASL_FPS, may_be_trimmed=True)


def _parse_msasl(entries: list[dict[str, Any]], split: str) -> Iterator[Annotation]:
    """Parse MSASL_train.json, whose videos are saved under their YouTube ID or their title."""
    for index, entry in enumerate(entries):
        with prefix_errors_with_source(f"entry {index + 1}"):
            # `clean_text` is the word before synonyms are merged into one class.
            gloss = normalize_gloss(parse_text(entry.get("text", entry.get("clean_text")), "text"))
            title = parse_text(entry["file"], "file") if entry.get("file") else ""
            video_ids = YOUTUBE_ID_PATTERN.findall(parse_text(entry.get("url") or title, "url"))
            if not video_ids and not title:
                raise InputError("expected a YouTube address in `url`, or a title in `file`")
            span, box = _parse_msasl_span(entry), _parse_msasl_box(entry)
            yield Annotation(video_ids, gloss, split, span, box, title, parse_signer_id(entry.get("signer_id")))


def _parse_msasl_span(entry: dict[str, Any]) -> Span | None:
    if "start_time" in entry or "end_time" in entry or "fps" not in entry:
        start, end = (parse_number(entry.get(key), key) for key in ("start_time", "end_time"))
    elif (fps := parse_number(entry["fps"], "fps")) > 0:
        start, end = (parse_number(entry.get(key), key) / fps for key in ("start", "end"))
    else:
        raise InputError(f"expected `fps` above zero, got {fps:g}")
    return build_span(start, end, may_be_trimmed=True)


def _parse_msasl_box(entry: dict[str, Any]) -> SignerBox | None:
    if not (bounds := _parse_bounds(entry, "box")):
        return None
    top, left, bottom, right = bounds
    width, height = (parse_number(entry.get(key) or 0, key) for key in ("width", "height"))
    return SignerBox((left, top, right, bottom), is_normalized=True, aspect_ratio=width / height if height else 0.0)


def _parse_bounds(entry: dict[str, Any], key: str) -> tuple[float, ...]:
    """Return the four numbers of a box, or none if it is absent or has no area."""
    if not entry.get(key):
        return ()
    bounds = tuple(parse_number(value, key) for value in _get_list(entry, key, 4))
    return bounds if bounds[0] < bounds[2] and bounds[1] < bounds[3] else ()


def _get_list(entry: Any, key: str, length: int | None = None) -> list[Any]:
    values = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(values, list) or length not in (None, len(values)):
        raise InputError(f"expected a list{f' of {length} numbers' if length else ''} for `{key}`")
    return values
