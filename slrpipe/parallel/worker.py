"""The main loop of a worker process, and the messages that it exchanges with its `WorkerSupervisor`.

Messages are pickles on the worker's own stdin and stdout. Each `Request` is answered by any number of `Heartbeat`s, and
then by one `ChunkCompleted` or `ChunkFailed`.
"""

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from slrpipe.errors import InputError, SlrpipeError, summarize_error
from slrpipe.utils.heartbeat import heartbeat_listeners
from slrpipe.utils.worker_index import set_worker_index

MIN_HEARTBEAT_INTERVAL_SECONDS = 0.5
MAX_CONCURRENT_ITEMS = 32

type Task = Callable[[Any], Any]


class Request(NamedTuple):
    task: Task
    items: Sequence[Any]


class Heartbeat(NamedTuple):
    suspends_timeout: bool  # until the next message


class ChunkCompleted(NamedTuple):
    results: list[Any]  # one result or `InputError` per item


class ChunkFailed(NamedTuple):
    error: SlrpipeError  # not specific to an item, so it ends the job


type Reply = Heartbeat | ChunkCompleted | ChunkFailed


def run_task_capturing_errors(task: Task, item: Any) -> Any:
    """Return the task's result, or an `InputError` if this item fails. Raise a `SlrpipeError` that ends the job."""
    try:
        return task(item)
    except InputError as error:
        return InputError(str(error), error.code)  # a copy without the traceback, which references video frames
    except SlrpipeError:
        raise
    except OSError as error:
        return InputError(error.strerror or str(error))
    except Exception as error:
        return InputError(f"could not be processed ({type(error).__name__}: {summarize_error(error)})", "worker_failed")


def serve_requests(worker_index: int) -> None:
    """Answer the requests on stdin until it is closed."""
    set_worker_index(worker_index)
    writer = _ReplyWriter(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # redirect stdout to stderr, so that a library's output cannot corrupt the replies
    heartbeat_listeners.append(writer.write_heartbeat)
    with ThreadPoolExecutor(MAX_CONCURRENT_ITEMS) as threads:
        while True:
            try:
                request: Request = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            except (ImportError, MemoryError) as error:  # unpickling the task imports its libraries
                message = f"a worker could not load its task ({type(error).__name__}: {summarize_error(error)})"
                writer.write_reply(ChunkFailed(SlrpipeError(message)))
                return
            writer.write_reply(_run_request(request, threads))


def _run_request(request: Request, threads: ThreadPoolExecutor) -> ChunkCompleted | ChunkFailed:
    """Run the items of a chunk concurrently, so that they can share a GPU batch."""
    run_item = partial(run_task_capturing_errors, request.task)
    try:
        if len(request.items) == 1:
            return ChunkCompleted([run_item(request.items[0])])
        return ChunkCompleted(list(threads.map(run_item, request.items)))
    except SlrpipeError as error:
        return ChunkFailed(error)


class _ReplyWriter:
    """Writes replies from any thread, and limits the rate of heartbeats."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._next_heartbeat_time = 0.0

    def write_reply(self, reply: Reply) -> None:
        with self._lock:
            try:
                pickle.dump(reply, self._pipe)
                self._pipe.flush()
            except BrokenPipeError:  # the parent process was killed
                os._exit(1)

    def write_heartbeat(self, suspends_timeout: bool) -> None:
        now = time.monotonic()
        if suspends_timeout or now > self._next_heartbeat_time:
            # The heartbeat that ends a suspension must not be dropped.
            self._next_heartbeat_time = 0.0 if suspends_timeout else now + MIN_HEARTBEAT_INTERVAL_SECONDS
            self.write_reply(Heartbeat(suspends_timeout))
