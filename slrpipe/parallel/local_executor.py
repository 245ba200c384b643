"""Run chunks in worker processes on this machine."""

import queue
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from slrpipe.parallel.pool import ChunkFuture, count_usable_cores
from slrpipe.parallel.supervisor import WorkerSupervisor
from slrpipe.parallel.worker import Task
from slrpipe.utils.environment import get_stall_timeout_seconds

BATCH_WAIT_SECONDS = 0.5


class LocalExecutor:
    """Each worker starts on first use, and keeps its models loaded until `close`.

    The workers' indices count from `first_worker_index`. A worker's index selects its default GPU.
    """

    def __init__(self, worker_count: int, first_worker_index: int = 0) -> None:
        thread_count, stall_timeout_seconds = max(1, count_usable_cores() // worker_count), get_stall_timeout_seconds()
        self._workers = [
            WorkerSupervisor(worker_index, thread_count, stall_timeout_seconds)
            for worker_index in range(first_worker_index, first_worker_index + worker_count)
        ]
        self._idle_workers: queue.LifoQueue[WorkerSupervisor] = queue.LifoQueue()  # reuses the workers that started
        for worker in reversed(self._workers):
            self._idle_workers.put(worker)
        self._threads = ThreadPoolExecutor(worker_count)
        self._finalizer = weakref.finalize(self, _stop_workers, self._threads, self._workers)

    def count_workers(self) -> int:
        return len(self._workers)

    def submit_chunk(self, task: Task, items: Sequence[Any]) -> ChunkFuture:
        return self._threads.submit(self.run_chunk, task, items)

    def run_chunk(self, task: Task, items: Sequence[Any]) -> list[Any]:
        """Run the chunk on the next idle worker, and block until it is complete."""
        worker = self._idle_workers.get()
        try:
            return worker.run_chunk(task, items)
        finally:
            self._idle_workers.put(worker)

    def wait_for_batch(self, futures: Iterable[ChunkFuture]) -> None:
        """The consumer shares the workers' cores, and a batch of results costs it little more than one result."""
        wait(futures, BATCH_WAIT_SECONDS)

    def get_results(self, future: ChunkFuture) -> list[Any]:
        return future.result()

    def close(self) -> None:
        self._finalizer()


def _stop_workers(threads: ThreadPoolExecutor, workers: list[WorkerSupervisor]) -> None:
    threads.shutdown(wait=False, cancel_futures=True)
    for worker in workers:
        worker.close()
