"""Run chunks on a Dask cluster, whose machines must have the files at the same absolute paths."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast

from slrpipe.errors import InputError, SlrpipeError, require_extra, summarize_error
from slrpipe.parallel.local_executor import LocalExecutor
from slrpipe.parallel.pool import ChunkFuture, count_usable_cores
from slrpipe.parallel.worker import Task
from slrpipe.utils.logs import get_logger

with require_extra("cluster"):
    import distributed
    from distributed.comm import get_address_host

logger = get_logger(__name__)

CONNECT_TIMEOUT_SECONDS = 10
WORKER_POLL_SECONDS = 10

_executor_lock = threading.Lock()  # `cache` can call its function in several threads at once


class DaskExecutor:
    def __init__(self, scheduler_address: str) -> None:
        self._scheduler_address, self._had_workers = scheduler_address, True
        try:
            self._client = distributed.Client(scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise SlrpipeError(f"{scheduler_address}: no Dask scheduler answers ({summarize_error(error)})") from error

    def count_workers(self) -> int:
        """Not cached, since a job queue adds workers while the job runs."""
        with self._wrap_cluster_errors():
            thread_count = sum(self._client.nthreads().values())
        if self._had_workers and not thread_count:
            logger.warning("%s: the cluster has no workers: waiting for one to connect", self._scheduler_address)
        self._had_workers = thread_count > 0
        return max(1, thread_count)

    def submit_chunk(self, task: Task, items: Sequence[Any]) -> ChunkFuture:
        with self._wrap_cluster_errors():
            return cast(ChunkFuture, self._client.submit(_run_chunk, task, tuple(items), pure=False))

    def wait_for_batch(self, futures: Iterable[ChunkFuture]) -> None:
        """Return immediately, since the consumer does not compete with the workers for cores."""

    def get_results(self, future: ChunkFuture) -> list[Any]:
        with self._wrap_cluster_errors():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(WORKER_POLL_SECONDS)
                    break
                self.count_workers()  # warns if the last worker has left
            try:
                return future.result()
            except distributed.KilledWorker:  # `open_pool` gives a cluster chunks of one item
                return [InputError("every cluster worker that received it crashed or was killed", "worker_failed")]

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _wrap_cluster_errors(self) -> Iterator[None]:
        try:
            yield
        except SlrpipeError:
            raise
        except Exception as error:
            raise SlrpipeError(
                f"{self._scheduler_address}: the cluster failed ({type(error).__name__}: {summarize_error(error)})"
            ) from error


def _run_chunk(task: Task, items: Sequence[Any]) -> list[Any]:
    """Run in a subprocess of the Dask worker, so that a crash or a stall fails only the item that caused it."""
    with _executor_lock:
        executor = _get_local_executor()
    return executor.run_chunk(task, items)


@cache
def _get_local_executor() -> LocalExecutor:
    """Return this Dask worker's executor. Its index among the host's Dask workers spreads them over the GPUs."""
    worker_index = find_index_on_host(distributed.get_worker().address, distributed.get_client().nthreads())
    return LocalExecutor(count_usable_cores(), first_worker_index=worker_index)


def find_index_on_host(address: str, cluster_addresses: Iterable[str]) -> int:
    """Return the index of `address` among the sorted addresses of the Dask workers that have the same host."""
    host = get_address_host(address)
    return sum(other < address and get_address_host(other) == host for other in cluster_addresses)
