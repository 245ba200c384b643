"""Start, monitor and restart one worker process, so that a crash or a stall fails only the item that caused it.

Workers are plain subprocesses. Unlike with `multiprocessing`, a script that uses the library needs no `__main__` guard.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from slrpipe.errors import InputError, SlrpipeError, summarize_error
from slrpipe.parallel.worker import ChunkCompleted, ChunkFailed, Heartbeat, Reply, Request, Task


class WorkerSupervisor:
    """Starts its process on first use, and again after a crash or a stall. `close` may be called from any thread."""

    def __init__(self, worker_index: int, thread_count: int, stall_timeout_seconds: float) -> None:
        self._worker_index, self._environment = worker_index, _build_environment(thread_count)
        self._stall_timeout_seconds = stall_timeout_seconds if stall_timeout_seconds < threading.TIMEOUT_MAX else None
        self._process: _WorkerProcess | None = None
        self._is_closed, self._lock = False, threading.Lock()

    def run_chunk(self, task: Task, items: Sequence[Any]) -> list[Any]:
        """Return each item's result or `InputError`. If the process fails on several items, retry them one by one."""
        process = self._ensure_process()
        try:
            reply = process.send_request(Request(task, items), self._stall_timeout_seconds)
        except InputError as error:
            process.kill()
            return [error] if len(items) == 1 else [self.run_chunk(task, [item])[0] for item in items]
        if isinstance(reply, ChunkFailed):
            raise reply.error
        return reply.results

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process is not None:
                self._process.kill()

    def _ensure_process(self) -> _WorkerProcess:
        with self._lock:
            if self._is_closed:
                raise SlrpipeError("the workers were stopped")
            if self._process is None or not self._process.is_running():
                self._process = _WorkerProcess(self._worker_index, self._environment)
            return self._process


class _WorkerProcess:
    """A thread moves the replies to a queue, since Windows cannot read a pipe with a timeout."""

    def __init__(self, worker_index: int, environment: dict[str, str]) -> None:
        program = f"from slrpipe.parallel.worker import serve_requests; serve_requests({worker_index})"
        try:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                # Only the parent receives Ctrl-C. The first option applies on POSIX, and the second on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise SlrpipeError(f"could not start a worker process ({summarize_error(error)})") from error
        assert self._popen.stdin and self._popen.stdout
        self._request_pipe = self._popen.stdin
        self._replies: queue.SimpleQueue[Reply | Exception] = queue.SimpleQueue()
        threading.Thread(target=self._read_replies, args=[self._popen.stdout], daemon=True).start()

    def is_running(self) -> bool:
        return self._popen.poll() is None

    def send_request(self, request: Request, stall_timeout_seconds: float | None) -> ChunkCompleted | ChunkFailed:
        """Return the final reply. Raise `InputError` if the process exits, or is silent for longer than the timeout."""
        try:
            pickle.dump(request, self._request_pipe)
            self._request_pipe.flush()
            reply = self._replies.get(timeout=stall_timeout_seconds)
            while isinstance(reply, Heartbeat):
                reply = self._replies.get(timeout=None if reply.suspends_timeout else stall_timeout_seconds)
            if isinstance(reply, Exception):
                raise reply
        except queue.Empty:
            raise InputError(
                f"its worker timed out: no heartbeat for {stall_timeout_seconds:g} s (SLRPIPE_STALL_SECONDS)",
                "worker_failed",
            ) from None
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise InputError("its worker crashed or was killed", "worker_failed") from error
        return reply

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()
        with suppress(OSError):  # flushing part of a request to the broken pipe
            self._request_pipe.close()

    def _read_replies(self, pipe: IO[bytes]) -> None:
        with pipe:
            try:
                while True:
                    self._replies.put(pickle.load(pipe))
            except Exception as error:  # `EOFError` when the process exits
                self._replies.put(error)


def _build_environment(thread_count: int) -> dict[str, str]:
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(thread_count)),
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"),
        # By default glibc returns large buffers to the kernel after each frame or batch, and page-faults them in again.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    }
