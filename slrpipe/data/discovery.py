"""Find the videos and pose files under the paths that a user names."""

import os
from collections import Counter, deque
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slrpipe.errors import SlrpipeError
from slrpipe.pose.io.files import POSE_SUFFIXES
from slrpipe.utils.logs import get_logger

logger = get_logger(__name__)

type Paths = str | Path | Iterable[str | Path]

_VIDEO_SUFFIXES = """
.3g2 .3gp .asf .avi .dif .divx .dv .f4v .flv .gif .h264 .hevc .m1v .m2t .m2ts .m2v .m4v .mkv .mod .mov .mp4 .mpe
.mpeg .mpg .mts .mxf .ogm .ogv .qt .rm .rmvb .swf .tod .ts .vob .webm .wmv .y4m
"""
VIDEO_SUFFIXES = set(_VIDEO_SUFFIXES.split())
INPUT_SUFFIXES = VIDEO_SUFFIXES | POSE_SUFFIXES
MMPOSE_JSON_KEYS = (b'"frame_id"', b'"meta_info"', b'"instance_info"', b'"keypoints"')


@dataclass
class Inputs:
    paths: list[str] = field(default_factory=list)  # a string takes a quarter of a Path's memory
    skipped_suffixes: Counter[str] = field(default_factory=Counter)  # of the other files, excluding hidden ones
    aliases: list[str] = field(default_factory=list)  # other paths of the files in `paths`
    excluded_links: list[str] = field(default_factory=list)

    @property
    def skipped_count(self) -> int:
        return self.skipped_suffixes.total()


def convert_to_paths(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def find_inputs(paths: Paths, *, include_pose_files: bool = True) -> Inputs:
    """List the named files, and the inputs under the named directories in sorted order. Each file is listed once.

    A missing path or an unreadable directory stays in the list, so that it gets its own error.
    """
    named_paths = [str(path) for path in convert_to_paths(paths)]
    inputs = walk_paths(named_paths, INPUT_SUFFIXES if include_pose_files else VIDEO_SUFFIXES)
    if not inputs.paths:
        raise SlrpipeError(f"{', '.join(named_paths)}: no videos{' or pose files' * include_pose_files} found")
    if links := [path for path in inputs.aliases if os.path.islink(path)]:
        logger.warning("Skipped %d symbolic links to files that are already listed, such as %s", len(links), links[0])
    return inputs


def walk_paths(
    named_paths: Sequence[str], suffixes: Container[str] = INPUT_SUFFIXES, excluded_targets: Container[str] = ()
) -> Inputs:
    """Visit each real directory once. Symbolic links are followed last, so a file is listed under its own name.

    Args:
        named_paths: Directories to traverse, and files to list whatever their suffix.
        suffixes: The lower-case suffixes of the files to list from directories.
        excluded_targets: The real paths of directories to which links are not followed.
    """
    inputs = Inputs()
    visited_paths: set[str] = set()
    paths_by_root: list[list[str]] = [[] for _ in named_paths]
    pending = deque(zip(named_paths, paths_by_root, strict=True))
    while pending:
        start_path, listed_paths = pending.popleft()
        stack = [(start_path, os.path.realpath(start_path))]
        while stack:
            path, real_path = stack.pop()
            is_directory = os.path.isdir(path)
            if real_path in visited_paths:
                inputs.aliases += [] if is_directory else [path]
                continue
            visited_paths.add(real_path)
            if not is_directory or (names := list_directory(path)) is None:
                listed_paths.append(path)
                continue
            for name in names:
                child_path = os.path.join(path, name)
                if not os.path.isdir(child_path) and not is_input_file(child_path, suffixes):
                    inputs.skipped_suffixes[get_suffix(name)] += 1
                elif not os.path.islink(child_path):
                    stack.append((child_path, os.path.join(real_path, name)))
                elif os.path.realpath(child_path) in excluded_targets:
                    inputs.excluded_links.append(child_path)
                else:
                    pending.append((child_path, listed_paths))
    for listed_paths in paths_by_root:
        inputs.paths += sorted(listed_paths, key=lambda path: path.replace(os.sep, "\0"))  # component by component
    return inputs


def list_directory(directory: str) -> list[str] | None:
    """Return the sorted names that are not hidden, or None if `directory` is unreadable."""
    try:
        return sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except OSError:
        return None


def get_suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def get_clip_stem(path: str) -> str:
    """Return the file's name without a pose suffix and a video suffix: `st. louis` for `st. louis.mp4.npz`."""
    name = os.path.basename(path)
    for suffixes in (POSE_SUFFIXES, VIDEO_SUFFIXES):
        if get_suffix(name) in suffixes:
            name = os.path.splitext(name)[0]
    return name


def is_input_file(path: str, suffixes: Container[str] = INPUT_SUFFIXES) -> bool:
    suffix = get_suffix(path)
    return suffix in suffixes and (suffix != ".json" or _may_contain_keypoints(path))


def _may_contain_keypoints(path: str) -> bool:
    """Distinguish MMPose's predictions from the JSON metadata that often accompanies videos."""
    if not os.path.isfile(path):  # opening a named pipe would block
        return True
    try:
        with open(path, "rb") as file:
            head = file.read(256)
    except OSError:
        return True
    return any(key in head for key in MMPOSE_JSON_KEYS)
