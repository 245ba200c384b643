"""Render a clip with its skeleton, the frames that recognition used, and the ranking."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from slrpipe.data.sources import Clip, buffer_clip, get_clip_path, get_file_source, load_stored_pose, open_frames
from slrpipe.errors import SlrpipeError, prefix_errors_with_source
from slrpipe.inference.recognizer import Recognizer
from slrpipe.inference.results import Result
from slrpipe.pose.estimators.factory import estimate_signer_pose
from slrpipe.pose.wholebody import Pose
from slrpipe.preprocessing.conventions import standardize_pose
from slrpipe.preprocessing.normalization import NormalizedClip
from slrpipe.preprocessing.preprocessor import preprocess_clip
from slrpipe.preprocessing.profiles import Profile
from slrpipe.preprocessing.skeleton import MIRRORED_JOINTS
from slrpipe.utils.files import create_atomically, require_suffix
from slrpipe.utils.progress import iterate_with_progress
from slrpipe.video.reader import Frame, Image
from slrpipe.video.sampling import select_sampled_frames
from slrpipe.video.writer import write_png, write_video_file
from slrpipe.visualization.avatar import draw_avatar
from slrpipe.visualization.overlays import (
    BACKGROUND_COLOUR,
    VIEW_SIZE,
    Edge,
    append_timeline,
    draw_ranking_panel,
    draw_skeleton,
)
from slrpipe.visualization.viewport import fit_viewport

STRIP_FRAME_COUNT = 5
EDGE_FRACTION = 0.05


@dataclass(frozen=True)
class Scene:
    """Everything that is drawn for one clip."""

    pose: Pose
    frames: Iterator[Frame] | None  # None draws the avatar
    used_frames: np.ndarray  # indices
    edges: list[Edge]
    panel: Image


def show(
    clip: Clip,
    out: str | Path,
    recognizer: Recognizer | None = None,
    *,
    edges: bool = False,
    anonymous: bool = False,
    topk: int = 5,
    fps: float | None = None,
    progress: bool = False,
) -> Result:
    """Recognise a clip, and render its skeleton, the frames that were used, and the ranking.

    Args:
        clip: Any input of `Recognizer.recognize`. Keypoints without a video are drawn as an avatar.
        out: A new `.mp4` or `.gif` file, or a `.png` file for a strip of five frames.
        recognizer: The default is `Recognizer()`.
        edges: Add the strongest 5% of the first stream's graph-correlation edges.
        anonymous: Draw the avatar in place of the video.
        topk: The number of predictions.
        fps: The frame rate of keypoint arrays and RGB frames (default 25). It overrides a pose file's own rate.
        progress: Show a progress bar on stderr.

    Returns:
        The ranking.

    Raises:
        InputError: The clip is unreadable, or shows no person, no sign or several signs.
        SlrpipeError: `out` exists or has another suffix, or `edges` is set and the network has no graph correlation.
    """
    output_path, recognizer, path = Path(out), recognizer or Recognizer(), get_clip_path(clip)
    suffix = require_suffix(output_path, (".mp4", ".gif", ".png"))
    with create_atomically(output_path) as temporary_path:
        with prefix_errors_with_source(path or "the clip"):
            if isinstance(clip := buffer_clip(clip), Iterator) and get_file_source(clip) is None:
                clip = list(cast(Iterator[np.ndarray], clip))  # the frames are read twice
            stored_pose = load_stored_pose(clip, fps)
            pose = stored_pose or estimate_signer_pose(
                iterate_with_progress("Frames read", open_frames(clip, fps), None, show=progress),
                recognizer.loader.pose_options,
            )
            normalized = preprocess_clip(pose, recognizer.loader.profile)
        result = replace(recognizer.predict([normalized.joints], topk)[0], path=path)
        frames = None if stored_pose or anonymous else open_frames(clip, fps)
        scene = Scene(
            pose if frames else standardize_pose(pose),
            frames,
            used_frames=_get_used_frames(pose, normalized, recognizer.loader.profile),
            edges=_find_strongest_edges(recognizer, normalized) if edges else [],
            panel=draw_ranking_panel(result),
        )
        (_render_strip if suffix == ".png" else _render_video)(scene, temporary_path, progress)
    return result


def _render_strip(scene: Scene, path: Path, progress: bool) -> None:
    positions = np.linspace(0, len(scene.used_frames) - 1, STRIP_FRAME_COUNT + 2).round().astype(int)[1:-1]
    indices = set(scene.used_frames[positions].tolist())
    views = iterate_with_progress("Frames drawn", _draw_views(scene, indices), len(indices), show=progress)
    write_png(append_timeline(np.hstack([*views, scene.panel]), scene.pose.times, scene.used_frames, indices), path)


def _render_video(scene: Scene, path: Path, progress: bool) -> None:
    times = scene.pose.times
    views = iterate_with_progress("Frames drawn", _draw_views(scene, range(len(times))), len(times), show=progress)
    timed_images = (
        (times[index], append_timeline(np.hstack([view, scene.panel]), times, scene.used_frames, [index]))
        for index, view in enumerate(views)
    )
    write_video_file(timed_images, path)


def _draw_views(scene: Scene, indices: Collection[int]) -> Iterator[Image]:
    """Yield the frames at `indices`, cropped to a square around the signer, with the skeleton."""
    size = (VIEW_SIZE, VIEW_SIZE)
    corner, scale = viewport = fit_viewport(scene.pose.keypoints, size)
    for index, keypoints in enumerate(viewport.transform_keypoints(scene.pose.keypoints)):
        frame = next(scene.frames) if scene.frames else None
        if index not in indices:
            continue
        if frame is None:
            view = draw_avatar(keypoints, size)
        else:
            transform = np.column_stack([np.eye(2) * scale * frame.scale, -corner * scale])
            view = np.asarray(cv2.warpAffine(frame.image, transform, size, borderValue=BACKGROUND_COLOUR))
        yield draw_skeleton(view, keypoints, scene.edges)


def _get_used_frames(pose: Pose, clip: NormalizedClip, profile: Profile) -> np.ndarray:
    indices = np.arange(len(pose.times)) if profile.needs_every_frame else select_sampled_frames(pose.times)
    return indices[(pose.times[indices] >= clip.start) & (pose.times[indices] <= clip.end)]


def _find_strongest_edges(recognizer: Recognizer, clip: NormalizedClip) -> list[Edge]:
    """Rank all pairs of joints by their mean absolute weight over the first stream's blocks and graphs."""
    graphs = recognizer.ensemble.compute_correlation_graphs(clip.joints)
    if not len(graphs):
        raise SlrpipeError(f"{recognizer.checkpoint_path}: its network has no graph correlation, so `edges` has none")
    weights = np.abs(graphs).mean(0)  # (V, V)
    if clip.is_mirrored:
        weights = weights[MIRRORED_JOINTS][:, MIRRORED_JOINTS]
    rows, columns = np.triu_indices(len(weights), 1)
    order = np.argsort(-(weights + weights.T)[rows, columns])[: round(EDGE_FRACTION * len(rows))]
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
