"""Open the pool that `ExecutionOptions` selects."""

from slrpipe.parallel.local_executor import LocalExecutor
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import WorkerPool, count_usable_cores


def open_pool(
    execution: ExecutionOptions, *, default_worker_count: int | None = None, chunk_size: int = 1
) -> WorkerPool:
    """Return a pool, to be used as a context manager.

    Args:
        execution: Selects a Dask cluster, or a number of local worker processes.
        default_worker_count: Applies if `execution.workers` is None. None selects one worker per usable core.
        chunk_size: The number of items that a local worker processes concurrently. A cluster's workers take one.
    """
    if execution.scheduler:
        from slrpipe.parallel.dask_executor import DaskExecutor  # requires the `cluster` extra

        return WorkerPool(DaskExecutor(execution.scheduler))
    return WorkerPool(LocalExecutor(execution.workers or default_worker_count or count_usable_cores()), chunk_size)
