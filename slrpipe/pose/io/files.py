"""Read and write pose files by suffix: slrpipe's .npz, a bare .npy array, MMPose's .json and pose-format's .pose."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slrpipe.errors import InputError, prefix_errors_with_source, wrap_parse_errors
from slrpipe.pose.io.holistic import HOLISTIC_SHAPES, convert_holistic_landmarks
from slrpipe.pose.io.mmpose_json import parse_mmpose_json
from slrpipe.pose.scores import normalize_scores
from slrpipe.pose.tracking import FrameDetections, assign_track_ids, select_signer
from slrpipe.pose.wholebody import KEYPOINT_COUNT, Keypoints, Pose, merge_people
from slrpipe.utils.file_sources import FileSource, read_source, require_source
from slrpipe.utils.limits import MAX_POSE_BYTES, MAX_TEXT_BYTES, require_duration, require_zip_size
from slrpipe.video.sampling import resolve_fps

FORMAT_VERSION = 1
WRITTEN_FORMATS = ("npz", "npy", "pose")
SIGNATURE_PATTERNS = {
    ".npz": rb"PK\x03\x04",
    ".npy": rb"\x93NUMPY",
    ".json": rb"(\xef\xbb\xbf)?\s*[\[{]",
    ".pose": rb"\xcd\xcc[\xcc\x4c][\x3d\x3e]",  # its version, 0.1 or 0.2, as a float32
}
POSE_SUFFIXES = set(SIGNATURE_PATTERNS)


def is_pose_file(source: FileSource) -> bool:
    return _get_format_suffix(source) in POSE_SUFFIXES


def _get_format_suffix(source: FileSource) -> str:
    """Return a path's suffix, or the suffix that a file object's signature implies."""
    if isinstance(source, Path):
        return source.suffix.lower()
    head = read_source(source, 64)
    return next((suffix for suffix, pattern in SIGNATURE_PATTERNS.items() if re.match(pattern, head)), "")


def read_pose(path: str | Path, *, fps: float | None = None) -> Pose:
    """Read a pose file, in the format that its suffix names.

    Args:
        path: An `.npz` file that `extract` wrote, an `.npy` array of COCO-WholeBody or MediaPipe Holistic points,
            MMPose's `.json` predictions, or a pose-format `.pose` file.
        fps: The frame rate, in place of the file's own. `.npy` and `.json` files have none, and default to 25.

    Returns:
        The signer's pose. Of several people, the signer is the one whose hands move most, and the rest are
        its `other_keypoints`.

    Raises:
        InputError: The file is missing, damaged, in another format, or past the size or duration limit.
        SlrpipeError: `path` is a `.pose` file, and the extra `pose` is not installed.
    """
    with prefix_errors_with_source(path):
        return read_pose_file(Path(path), fps)


def read_pose_file(source: FileSource, fps: float | None = None) -> Pose:
    """Like `read_pose`, but error messages omit the path. `fps` overrides the file's timing."""
    suffix = _get_format_suffix(source)
    require_source(source, MAX_TEXT_BYTES if suffix == ".json" else MAX_POSE_BYTES)
    if suffix == ".npz":
        with wrap_parse_errors("a pose file that slrpipe wrote"):
            pose = _parse_npz_arrays(read_arrays(source))
        if fps is not None:
            pose = replace(pose, times=_compute_times(len(pose.times), fps))
    elif suffix == ".npy":
        with wrap_parse_errors("a NumPy array of keypoints"):
            array = (
                np.lib.format.open_memmap(source, "r") if isinstance(source, Path) else np.lib.format.read_array(source)
            )
            pose = convert_array_to_pose(array, fps)
    elif suffix == ".json":
        with wrap_parse_errors("MMPose's predictions"):
            pose = _convert_people_to_pose(parse_mmpose_json(read_source(source)), fps)
    elif suffix == ".pose":
        from slrpipe.pose.io.poseformat import parse_pose_format  # requires an optional dependency

        with wrap_parse_errors("a pose-format file"):
            pose = _convert_people_to_pose(*parse_pose_format(read_source(source), fps))
    else:
        raise InputError(f"expected a pose file whose name ends in {' or '.join(sorted(POSE_SUFFIXES))}")
    require_duration(pose.times[-1] - pose.times[0])
    return pose


def write_pose(pose: Pose, path: Path) -> None:
    """Write `pose` in the format that the suffix of `path` names, one of `WRITTEN_FORMATS`."""
    if path.suffix == ".npz":
        arrays = {"keypoints": pose.keypoints, "times": pose.times, "size": pose.size, "estimator": pose.estimator}
        if pose.other_keypoints is not None and can_store_other_people(pose, path.suffix):
            arrays["other_keypoints"] = pose.other_keypoints
        np.savez_compressed(path, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)  # type: ignore[arg-type]
    elif path.suffix == ".npy":
        buffer = io.BytesIO()  # given a real file, NumPy writes through C stdio and can miss a failed flush
        np.save(buffer, pose.keypoints)
        path.write_bytes(buffer.getbuffer())
    else:
        from slrpipe.pose.io.poseformat import write_pose_format  # requires an optional dependency

        write_pose_format(pose, path)


def can_store_other_people(pose: Pose, suffix: str) -> bool:
    """Return whether a file of this format holds every person of `pose`, and stays within the limit for reading it."""
    return suffix == ".npz" and pose.person_count * pose.keypoints.nbytes < 0.99 * MAX_POSE_BYTES


def read_arrays(source: FileSource) -> dict[str, np.ndarray]:
    """Read an .npz file without unpickling, if its uncompressed size is at most `MAX_POSE_BYTES`."""
    require_zip_size(source, MAX_POSE_BYTES)
    with np.lib.npyio.NpzFile(source, allow_pickle=False) as arrays:  # type: ignore[arg-type] # it takes a path too
        return dict(arrays)


def convert_array_to_pose(keypoints: np.ndarray, fps: float | None = None) -> Pose:
    if keypoints.shape[1:] not in ((KEYPOINT_COUNT, 3), *HOLISTIC_SHAPES):
        holistic_shapes = ", ".join(f"(frames, {', '.join(map(str, shape))})" for shape in HOLISTIC_SHAPES)
        raise InputError(
            f"expected keypoints of shape (frames, {KEYPOINT_COUNT}, 3), or MediaPipe Holistic's {holistic_shapes}, "
            f"got {keypoints.shape}"
        )
    times = _compute_times(len(keypoints), fps)
    if keypoints.shape[1:] in HOLISTIC_SHAPES:
        keypoints = convert_holistic_landmarks(keypoints)
    return Pose(normalize_scores(zero_nonfinite_keypoints(keypoints)), times)


def _compute_times(frame_count: int, fps: float | None) -> NDArray[np.float64]:
    fps = resolve_fps(fps)
    require_duration((frame_count - 1) / fps)  # before a memory-mapped file is read
    return np.arange(frame_count) / fps


def zero_nonfinite_keypoints(keypoints: np.ndarray | list[np.ndarray]) -> Keypoints:
    """Return a float32 copy with zeros for each point that is not finite: other tools mark missing points with NaN."""
    keypoints = np.array(keypoints, np.float32)
    keypoints[~np.isfinite(keypoints).all(-1)] = 0
    return keypoints


def _parse_npz_arrays(arrays: dict[str, np.ndarray]) -> Pose:
    if "gloss" in arrays:
        raise InputError("expected one clip, got a data set: pass it to `slrpipe evaluate` or `slrpipe train`")
    if (version := int(arrays["format_version"])) > FORMAT_VERSION:
        raise InputError(f"pose format {version} needs a newer slrpipe")
    width, height = map(int, arrays["size"])
    # Files from slrpipe 0.4.0 can hold the unscaled logits of RTMW at 256x192.
    people = [arrays["keypoints"], *(arrays["other_keypoints"].swapaxes(0, 1) if "other_keypoints" in arrays else ())]
    create_pose = partial(
        Pose, times=arrays["times"].astype(float), size=(width, height), estimator=str(arrays["estimator"])
    )
    return merge_people([create_pose(normalize_scores(zero_nonfinite_keypoints(keypoints))) for keypoints in people])


def _convert_people_to_pose(
    frames: Sequence[Sequence[np.ndarray]] | np.ndarray, fps: float | None, size: tuple[int, int] = (0, 0)
) -> Pose:
    """Select the signer from `frames`, each of which lists its people's keypoints (133, 3) in any order."""
    all_keypoints = zero_nonfinite_keypoints([person for people in frames for person in people])
    normalized_keypoints = iter(normalize_scores(all_keypoints.reshape(-1, KEYPOINT_COUNT, 3)))
    tracked_frames = assign_track_ids([next(normalized_keypoints) for _ in people] for people in frames)
    times = _compute_times(len(frames), fps).tolist()
    detections = [FrameDetections(time, size, people) for time, people in zip(times, tracked_frames, strict=True)]
    return select_signer(detections, estimator="")
