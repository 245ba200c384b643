"""Tasks for the worker pool's tests. Workers import this module, so it has no slow imports."""

import os
import signal
import sys
import time

from slrpipe.errors import InputError, SlrpipeError
from slrpipe.utils.heartbeat import send_heartbeat
from slrpipe.utils.worker_index import get_worker_index

STALL_TIMEOUT_SECONDS = 3  # for the tests to set. It includes a worker's start-up


def run_faulty_task(fault):
    """Simulate `fault`, and return it unless it is fatal. Any other value is returned unchanged."""
    match fault:
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            time.sleep(600)
        case "slow":
            for _ in range(5 * (STALL_TIMEOUT_SECONDS + 1)):
                time.sleep(0.2)
                send_heartbeat()
        case "download" | "hang after download":
            send_heartbeat(waiting=True)
            time.sleep(STALL_TIMEOUT_SECONDS + 1 if fault == "download" else 0)
            send_heartbeat()
            time.sleep(0 if fault == "download" else 600)
        case "bug":
            raise ZeroDivisionError("division by zero")
        case "invalid input":
            raise InputError("invalid input")
        case "fatal error":
            raise SlrpipeError("fatal error")
    print("output that must not corrupt the replies", flush=True)
    return fault


def kill_dask_worker_once(marker_path, dask_worker_pids, item):
    """Return `item`. The first call kills the Dask worker that started this process, and never returns."""
    try:
        marker_path.touch(exist_ok=False)
    except FileExistsError:
        return item
    assert os.getppid() in dask_worker_pids
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(1)


def get_worker_index_at_barrier(fifo_path, mode):
    """Opening a FIFO blocks until its other end is opened, so the modes `r` and `w` must run on different workers."""
    with open(fifo_path, mode):
        return get_worker_index()


def is_module_imported(name):
    return name in sys.modules
