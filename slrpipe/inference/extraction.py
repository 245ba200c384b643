"""Estimate the pose in every frame of videos, and write pose files as a resumable job."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from slrpipe.data.discovery import find_inputs
from slrpipe.data.sources import Clip, buffer_clip, get_clip_path, open_frames
from slrpipe.data.workers import open_pose_pool
from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source
from slrpipe.inference.jobs import DirectoryJob
from slrpipe.inference.results import Summary
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.pose.estimators.factory import estimate_signer_pose
from slrpipe.pose.io.files import WRITTEN_FORMATS, can_store_other_people, write_pose
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.wholebody import NO_PERSON_MESSAGE, Pose
from slrpipe.preprocessing.paper import convert_to_authors_frame
from slrpipe.utils.logs import get_logger
from slrpipe.utils.progress import iterate_with_progress
from slrpipe.video.sampling import DEFAULT_FPS

logger = get_logger(__name__)

DEFAULT_ESTIMATOR = "blaze"


def estimate_pose(
    video: Clip, pose: str | PoseOptions | None = None, *, fps: float = DEFAULT_FPS, device: str = "auto"
) -> Pose:
    """Estimate the signer's keypoints in every frame, in this process.

    Args:
        video: A video file or its content, or RGB frames (H, W, 3) of `uint8`.
        pose: The pose estimator's name or options. The default is `blaze`.
        fps: The frame rate of RGB frames.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The pose of the person whose hands move most, with any other people as its `other_keypoints`.

    Raises:
        InputError: The video is unreadable, or shows no person.
    """
    with prefix_errors_with_source(get_clip_path(video) or "the clip"):
        return _estimate_every_frame(PoseOptions.resolve(pose, DEFAULT_ESTIMATOR, device), buffer_clip(video), fps)


def extract(
    source: str | Path,
    out: str | Path,
    *,
    format: str = "npz",
    pose: str | PoseOptions | None = None,
    authors_frame: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    on_error: Callable[[str, str], object] = lambda *_: None,
) -> Summary:
    """Write the pose of `source/a/b.mp4` to `out/a/b.mp4.npz`. The same call resumes an interrupted run.

    Args:
        source: A video, or a directory of videos.
        out: The output directory.
        format: `npz`, `npy` or `pose`.
        pose: The pose estimator's name or options. The default is `blaze`.
        authors_frame: Mirror and scale to 512x512 pixels, as in the DSTA-SLR authors' data.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        workers: The number of worker processes. The default is one for each core, or two for each GPU.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        progress: Show a progress bar on stderr.
        on_error: Called with the path and the error message of each video that fails.

    Returns:
        The counts of the run, and the error of each video that failed.

    Raises:
        SlrpipeError: `source` holds no video, `format` is unknown, or another run is writing to `out`.
    """
    output_directory, options = Path(out), PoseOptions.resolve(pose, DEFAULT_ESTIMATOR, device)
    execution = ExecutionOptions(workers, scheduler)
    _require_writable_format(format)
    inputs = find_inputs(source, include_pose_files=False)

    def estimate_poses(videos: list[str]) -> Iterator[Pose | InputError]:
        estimate = partial(_estimate_every_frame, options)
        outcomes = chain.from_iterable(pool.map_ordered(estimate, (Path(video).absolute() for video in videos)))
        return iterate_with_progress("Extracting", outcomes, len(videos), show=progress)

    with open_pose_pool(options, execution) as pool:
        job = DirectoryJob(
            output_directory,
            suffix=f".{format}",
            content_name="pose",
            settings=f"{options.compute_fingerprint()} {authors_frame}",
            compute_outputs=estimate_poses,
            write_output=partial(_write_video_pose, authors_frame=authors_frame),
        )
        return job.run([Path(source)], inputs, lambda video, error: on_error(video, str(error)))


def _require_writable_format(format: str) -> None:
    if format not in WRITTEN_FORMATS:
        raise SlrpipeError(f"unknown format {format!r}: choose {', '.join(WRITTEN_FORMATS)}")
    if format == "pose":
        import slrpipe.pose.io.poseformat  # noqa: F401 (a missing extra fails now, not after the first video)


def _estimate_every_frame(options: PoseOptions, video: Clip, fps: float = DEFAULT_FPS) -> Pose:
    pose = estimate_signer_pose(open_frames(video, fps), options)
    if not pose.keypoints[..., 2].any():
        raise InputError(NO_PERSON_MESSAGE, "no_person")
    return pose


def _write_video_pose(path: Path, pose: Pose, video: str, *, authors_frame: bool) -> None:
    write_pose(convert_to_authors_frame(pose.split_people()[0]) if authors_frame else pose, path)
    if pose.person_count > 1:
        content = "everyone, with the signer whose hands move most in `keypoints` and the rest in `other_keypoints`"
        if authors_frame or not can_store_other_people(pose, path.suffix):
            content = "only the signer whose hands move most: a plain .npz file, of up to 2 GiB, holds everyone"
        logger.warning("%s: %d people are in view. Its pose file holds %s", video, pose.person_count, content)
