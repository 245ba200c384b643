"""Map a task over many items on an executor, and yield the results in order."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, Self

from slrpipe.errors import InputError
from slrpipe.parallel.cgroups import read_cpu_quota
from slrpipe.parallel.worker import Task

# Enough to keep the workers busy while one slow item blocks the output, and few enough to bound memory.
MAX_PENDING_CHUNKS_PER_WORKER = 32

type ChunkFuture = Future[list[Any]]  # one result or `InputError` per item of the chunk


class Executor(Protocol):
    """Runs chunks of items: in local worker processes, or on a Dask cluster."""

    def count_workers(self) -> int: ...

    def submit_chunk(self, task: Task, items: Sequence[Any]) -> ChunkFuture: ...

    def wait_for_batch(self, futures: Iterable[ChunkFuture]) -> None:
        """Wait briefly, if that is worthwhile, so that more results are yielded in one batch."""

    def get_results(self, future: ChunkFuture) -> list[Any]:
        """Block until the chunk is complete. Raise `SlrpipeError` for a failure that is not specific to an item."""

    def close(self) -> None: ...


class WorkerPool:
    """An ordered map over `executor`, which it closes on exit. A worker receives `chunk_size` items at a time."""

    def __init__(self, executor: Executor, chunk_size: int = 1) -> None:
        self._executor, self._chunk_size = executor, chunk_size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._executor.close()

    def map_ordered[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[list[Result | InputError]]:
        """Yield the result or the `InputError` of each item, in order, in batches of those that are complete.

        Work starts with this call, before the first `next`. `items` is consumed only as results are taken.
        """
        executor, chunks = self._executor, itertools.batched(items, self._chunk_size)  # noqa: B911
        pending: deque[ChunkFuture] = deque()

        def submit_chunks() -> None:
            free_slot_count = max(MAX_PENDING_CHUNKS_PER_WORKER * executor.count_workers() - len(pending), 0)
            pending.extend(executor.submit_chunk(task, chunk) for chunk in itertools.islice(chunks, free_slot_count))

        def iterate_batches() -> Iterator[list[Result | InputError]]:
            try:
                while pending:
                    executor.wait_for_batch(pending)
                    batch = executor.get_results(pending.popleft())
                    while pending and pending[0].done():
                        batch += executor.get_results(pending.popleft())
                    submit_chunks()
                    yield batch
            finally:
                for future in pending:
                    future.cancel()

        submit_chunks()
        return iterate_batches()


def count_usable_cores() -> int:
    """Return the number of cores in this process's affinity mask, capped by its cgroup's CPU quota."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, round(min(core_count, read_cpu_quota())))
