"""A worker pool that is sized for a pose estimator."""

from slrpipe.parallel.factory import open_pool
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import WorkerPool
from slrpipe.pose.estimators.factory import plan_workers
from slrpipe.pose.options import PoseOptions


def open_pose_pool(pose_options: PoseOptions, execution: ExecutionOptions) -> WorkerPool:
    if execution.scheduler:  # the cluster decides the number of workers, and its devices are not this machine's
        return open_pool(execution)
    plan = plan_workers(pose_options)
    return open_pool(execution, default_worker_count=plan.worker_count, chunk_size=plan.clips_per_worker)
