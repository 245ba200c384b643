"""Load the pose of any kind of input. Worker processes run this, so it does not import torch."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from slrpipe.data.spans import Span, read_span_frames, select_span_frames
from slrpipe.errors import InputError
from slrpipe.pose.estimators.factory import estimate_signer_pose
from slrpipe.pose.io.files import convert_array_to_pose, is_pose_file, read_pose_file, write_pose
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.tracking import SignerBox, convert_pose_to_detections, select_signer
from slrpipe.pose.wholebody import Pose
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.preprocessor import (
    preprocess_clip,
    preprocess_standardized_clip,
    standardize_required_frames,
)
from slrpipe.preprocessing.profiles import Profile
from slrpipe.preprocessing.single_sign import may_show_unpaused_signs
from slrpipe.utils.environment import get_cache_directory
from slrpipe.utils.file_sources import FileSource, make_seekable
from slrpipe.utils.files import get_file_signature, write_atomically
from slrpipe.utils.limits import require_file
lazy from slrpipe.video.reader import Frame, convert_images_to_frames, read_frames

# A file's path or content, a pose, an array of keypoints, or RGB frames.
type Clip = str | Path | bytes | BinaryIO | Pose | np.ndarray | Iterable[np.ndarray]


@dataclass(frozen=True)
class Source:
    """A video or pose file, or the part of it that an annotation names."""

    path: Path
    span: Span | None = None
    box: SignerBox | None = None
    fps: float | None = None  # overrides the frame rate of a pose file
    signer: int | None = None  # the annotated person's number, as `spot` counts them
    tier: str = ""  # the name of an ELAN tier, all of whose spans show one person


class LoadedClip(NamedTuple):
    joints: Joints
    person_count: int
    sequence_pose: Pose | None  # the signer's pose, if it may show several signs without a pause


@dataclass(frozen=True)
class ClipLoader:
    """Loads poses with one estimator, for one preprocessing profile. It is sent to worker processes."""

    pose_options: PoseOptions
    profile: Profile
    use_cache: bool = False  # store each video's keypoints, for data sets that are read repeatedly

    def load_pose(self, clip: Clip, fps: float | None) -> Pose:
        """Return the keypoints that `clip` holds, or estimate them."""
        clip = buffer_clip(clip)
        return load_stored_pose(clip, fps) or estimate_signer_pose(
            self.open_required_frames(clip, fps), self.pose_options
        )

    def load_source_pose(self, source: Source) -> Pose:
        if is_pose_file(source.path):
            pose = read_pose_file(source.path, source.fps)
            pose = select_span_frames(pose, source.span) if source.span else pose
            if source.box:  # the file's signer need not be the annotated one
                pose = select_signer(list(convert_pose_to_detections(pose)), pose.estimator, source.box)
            return pose
        return self._load_cached_pose(source) if self.use_cache else self._estimate_source_pose(source)

    def load_joints(self, source: Source) -> Joints:
        """Load and preprocess `source`. This is a worker's task."""
        return preprocess_clip(self.load_source_pose(source), self.profile).joints

    def load_clip(self, source: Source) -> LoadedClip:
        """Like `load_joints`, with what else recognition needs."""
        return self.preprocess_pose(self.load_source_pose(source))

    def preprocess_pose(self, pose: Pose) -> LoadedClip:
        signer_pose = pose.split_people()[0]
        standardized = standardize_required_frames(signer_pose, self.profile)
        joints = preprocess_standardized_clip(standardized, self.profile).joints
        return LoadedClip(joints, pose.person_count, signer_pose if may_show_unpaused_signs(standardized) else None)

    def is_frame_required(self, frame: Frame) -> bool:
        return frame.is_sampled or self.profile.needs_every_frame

    def filter_required_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        return (frame for frame in frames if self.is_frame_required(frame))

    def open_required_frames(self, clip: Clip, fps: float | None) -> Iterator[Frame]:
        return self.filter_required_frames(open_frames(clip, fps, sampled_only=not self.profile.needs_every_frame))

    def _estimate_source_pose(self, source: Source) -> Pose:
        if source.span:
            frames = self.filter_required_frames(read_span_frames(source.path, source.span))
        else:
            frames = self.open_required_frames(source.path, None)
        return estimate_signer_pose(frames, self.pose_options, source.box)

    def _load_cached_pose(self, source: Source) -> Pose:
        require_file(source.path)
        identity = source.path.resolve(), get_file_signature(source.path), source.span, source.box
        settings = self.profile.needs_every_frame, self.pose_options.compute_fingerprint()
        key = hashlib.sha256(ascii((identity, settings)).encode()).hexdigest()
        cache_path = get_cache_directory("poses") / f"{key[:32]}.npz"
        with suppress(InputError):
            return read_pose_file(cache_path)
        pose = self._estimate_source_pose(source)
        with suppress(OSError), write_atomically(cache_path) as temporary_path:  # a read-only cache costs only time
            write_pose(pose, temporary_path)
        return pose


def get_clip_path(clip: object) -> str:
    """Return the path of `clip` as the user spelt it, or "" if it is in memory."""
    return os.fspath(clip) if isinstance(clip, str | os.PathLike) else ""


def buffer_clip(clip: Clip) -> Clip:
    """Return a file's content as a seekable file object, as the functions below expect, or else `clip` unchanged."""
    if isinstance(clip, bytes | bytearray | memoryview):
        return io.BytesIO(clip)
    return make_seekable(cast(BinaryIO, clip)) if hasattr(clip, "read") else clip


def get_file_source(clip: Clip) -> FileSource | None:
    if isinstance(clip, str | os.PathLike):
        return Path(clip)
    return cast(BinaryIO, clip) if hasattr(clip, "read") else None


def load_stored_pose(clip: Clip, fps: float | None) -> Pose | None:
    """Return the keypoints that `clip` holds, or None if it holds images."""
    if (source := get_file_source(clip)) is not None:
        return read_pose_file(source, fps) if is_pose_file(source) else None
    if isinstance(clip, np.ndarray) and clip.ndim in (2, 3) and clip.dtype != np.uint8:
        return convert_array_to_pose(clip, fps)
    return clip if isinstance(clip, Pose) else None


def open_frames(clip: Clip, fps: float | None, *, sampled_only: bool = False) -> Iterator[Frame]:
    """With `sampled_only`, a video's other frames are omitted, and are not decoded where the codec allows it."""
    if (source := get_file_source(clip)) is not None:
        return read_frames(source, sampled_only=sampled_only)
    if not isinstance(clip, Iterable):
        raise InputError(f"expected a video or RGB frames, got {type(clip).__name__}", "invalid_input")
    return convert_images_to_frames(cast(Iterable[np.ndarray], clip), fps)
