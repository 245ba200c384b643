"""The ordered map over local worker processes."""

import os
from functools import partial
from itertools import chain

import pytest

from helpers.faulty_tasks import STALL_TIMEOUT_SECONDS, get_worker_index_at_barrier, is_module_imported, run_faulty_task
from helpers.paths import EXAMPLES
from slrpipe import InputError, SlrpipeError
from slrpipe.data.sources import Source
from slrpipe.parallel.factory import open_pool
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import MAX_PENDING_CHUNKS_PER_WORKER

CRASH_MESSAGE = "its worker crashed or was killed"
TIMEOUT_MESSAGE = f"its worker timed out: no heartbeat for {STALL_TIMEOUT_SECONDS} s (SLRPIPE_STALL_SECONDS)"


def collect_results(pool, task, items):
    return list(chain.from_iterable(pool.map_ordered(task, items)))


@pytest.fixture
def short_stall_timeout(monkeypatch):
    monkeypatch.setenv("SLRPIPE_STALL_SECONDS", str(STALL_TIMEOUT_SECONDS))


@pytest.mark.usefixtures("short_stall_timeout")
@pytest.mark.parametrize("chunk_size", [1, 3])
def test_crash_stall_or_exception_fails_only_its_item(chunk_size):
    expected_errors = {
        "crash": CRASH_MESSAGE,
        "hang": TIMEOUT_MESSAGE,
        "bug": "could not be processed (ZeroDivisionError: division by zero)",
        "invalid input": "invalid input",
    }
    items = ["a", "crash", "b", "hang", "bug", "c", "invalid input"]
    with open_pool(ExecutionOptions(workers=2), chunk_size=chunk_size) as pool:
        results = collect_results(pool, run_faulty_task, items)
    assert [str(result) for result in results] == [expected_errors.get(item, item) for item in items]
    assert [isinstance(result, InputError) for result in results] == [item in expected_errors for item in items]


@pytest.mark.usefixtures("short_stall_timeout")
def test_heartbeats_reset_suspend_and_resume_stall_timeout():
    with open_pool(ExecutionOptions(workers=3)) as pool:
        results = collect_results(pool, run_faulty_task, ["slow", "download", "hang after download"])
    assert [str(result) for result in results] == ["slow", "download", TIMEOUT_MESSAGE]


def test_fatal_error_ends_map():
    with open_pool(ExecutionOptions(workers=1)) as pool, pytest.raises(SlrpipeError, match="fatal error"):
        collect_results(pool, run_faulty_task, ["a", "fatal error", "b"])


def test_map_consumes_items_only_as_results_are_taken():
    items = iter(range(100_000))
    with open_pool(ExecutionOptions(workers=1)) as pool:
        batches = pool.map_ordered(abs, items)
        assert next(batches)[0] == 0
    assert next(items) <= 2 * MAX_PENDING_CHUNKS_PER_WORKER


def test_workers_have_distinct_indices(tmp_path):
    os.mkfifo(fifo_path := tmp_path / "barrier")
    with open_pool(ExecutionOptions(), default_worker_count=2) as pool:
        assert sorted(collect_results(pool, partial(get_worker_index_at_barrier, fifo_path), "rw")) == [0, 1]


def test_worker_for_default_estimator_does_not_import_torch(tiny_recognizer):
    with open_pool(ExecutionOptions(workers=1)) as pool:
        [joints] = collect_results(pool, tiny_recognizer.loader.load_joints, [Source(EXAMPLES[0])])
        assert not isinstance(joints, InputError)
        assert collect_results(pool, is_module_imported, ["openvino", "torch"]) == [True, False]


def test_open_pool_rejects_zero_workers():
    with pytest.raises(SlrpipeError, match="workers must be at least 1, got 0"):
        open_pool(ExecutionOptions(workers=0))


def test_workers_are_rejected_with_scheduler():
    with pytest.raises(SlrpipeError, match="`workers` does not apply with `scheduler`"):
        ExecutionOptions(workers=2, scheduler="unused")


@pytest.mark.parametrize("value", ["two", "0", "-1", "nan", "-inf"])
def test_open_pool_rejects_invalid_stall_timeout(value, monkeypatch):
    monkeypatch.setenv("SLRPIPE_STALL_SECONDS", value)
    with pytest.raises(SlrpipeError, match=r"SLRPIPE_STALL_SECONDS: .*not a number greater than 0"):
        open_pool(ExecutionOptions())


def test_infinite_stall_timeout_is_accepted(monkeypatch):
    monkeypatch.setenv("SLRPIPE_STALL_SECONDS", "inf")
    with open_pool(ExecutionOptions(workers=1)) as pool:
        assert collect_results(pool, abs, [-1]) == [1]
