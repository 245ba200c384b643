"""Load the estimator that `PoseOptions` names, size its worker pool, and run it over a clip."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from slrpipe.errors import SlrpipeError, summarize_error
from slrpipe.pose.estimators.base import CONCURRENT_CLIPS_PER_GPU_WORKER, Estimator
from slrpipe.pose.options import PoseOptions
from slrpipe.pose.tracking import FrameDetections, SignerBox, collect_detections, select_signer
from slrpipe.pose.wholebody import Pose
from slrpipe.utils.accelerators import is_cpu_device, list_devices, require_torch
from slrpipe.utils.environment import get_cache_directory
from slrpipe.utils.heartbeat import send_heartbeat
lazy from slrpipe.pose.estimators.blaze.estimator import BlazeEstimator
lazy from slrpipe.pose.estimators.hrnet.estimator import HRNetEstimator
lazy from slrpipe.pose.estimators.mmpose import MMPoseEstimator
lazy from slrpipe.video.reader import Frame

WORKERS_PER_GPU = 2
_load_lock = threading.Lock()


class EstimatorSpec(NamedTuple):
    load: Callable[[PoseOptions], Estimator]
    supports_gpu: bool
    clips_per_gpu_worker: int = 1


class WorkerPlan(NamedTuple):
    worker_count: int | None  # None: one worker per CPU core
    clips_per_worker: int  # the clips that a worker processes concurrently


# The lambdas defer each import until that estimator is loaded. hrnet and mmpose import torch, which takes a second.
ESTIMATOR_SPECS = {
    "blaze": EstimatorSpec(lambda options: BlazeEstimator(options), supports_gpu=False),
    "hrnet": EstimatorSpec(
        lambda options: HRNetEstimator(options), supports_gpu=True, clips_per_gpu_worker=CONCURRENT_CLIPS_PER_GPU_WORKER
    ),
    "mmpose": EstimatorSpec(lambda options: MMPoseEstimator(options), supports_gpu=True),
}


def plan_workers(options: PoseOptions) -> WorkerPlan:
    """Return the default pool size for resolved `options`. torch is imported only if a GPU might be used."""
    spec = ESTIMATOR_SPECS[options.name]
    if not spec.supports_gpu or is_cpu_device(options.device):
        return WorkerPlan(worker_count=None, clips_per_worker=1)
    uses_all_gpus = options.device in ("auto", "cuda")
    gpu_count = sum(device != "cpu" for device in list_devices()) if uses_all_gpus else 1
    return WorkerPlan(WORKERS_PER_GPU * gpu_count, spec.clips_per_gpu_worker)


@lru_cache(maxsize=2)
def load_estimator(options: PoseOptions) -> Estimator:
    """Return the estimator for resolved `options`. It is cached per process, so that a worker loads it only once."""
    if (spec := ESTIMATOR_SPECS[options.name]).supports_gpu:
        require_torch(f"the pose estimator {options.name}")
    return spec.load(options)


def track_people(frames: Iterable[Frame], options: PoseOptions) -> Iterator[FrameDetections]:
    """Yield the detections of every frame of one clip, and send a heartbeat for each."""
    send_heartbeat(waiting=True)  # loading may download weights
    try:
        with _load_lock:
            estimator = load_estimator(options)
    except OSError as error:  # not an `InputError`, since the video did not cause it
        raise SlrpipeError(_describe_load_failure(error, options.name)) from error
    send_heartbeat()
    for detections in estimator.track(frames):
        send_heartbeat()
        yield detections


def _describe_load_failure(error: OSError, estimator_name: str) -> str:
    cause = error.strerror or summarize_error(error)
    if not isinstance(error.filename, str | Path):
        return f"the estimator {estimator_name} cannot be loaded: {cause}"
    path, cache_directory = Path(error.filename).absolute(), get_cache_directory("").absolute()
    # Creating the cache can fail at one of its parents.
    is_cache_path = path.is_relative_to(cache_directory) or cache_directory.is_relative_to(path)
    return f"{error.filename}: {cause}" + (": set SLRPIPE_CACHE to a writable directory" if is_cache_path else "")


def estimate_signer_pose(frames: Iterable[Frame], options: PoseOptions, box: SignerBox | None = None) -> Pose:
    """Return the signer's keypoints in every frame of one clip. `box` selects the signer among several people."""
    return select_signer(collect_detections(track_people(frames, options)), options.name, box)
