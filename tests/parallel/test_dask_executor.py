"""The ordered map over a Dask cluster on the loopback interface."""

import os
import shutil
from functools import partial
from itertools import chain

import distributed
import pytest

import slrpipe
from helpers.cli import run_cli
from helpers.faulty_tasks import get_worker_index_at_barrier, kill_dask_worker_once, run_faulty_task
from helpers.paths import EXAMPLES, TINY_CHECKPOINT
from slrpipe.parallel.dask_executor import _run_chunk, find_index_on_host
from slrpipe.parallel.factory import open_pool
from slrpipe.parallel.options import ExecutionOptions


def test_cluster_assigns_worker_indices_survives_failures_and_matches_local_run(poses, tiny_recognizer, tmp_path):
    """One test, since a cluster takes seconds to start."""
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        assert_distinct_worker_indices(cluster, tmp_path)
        assert_failures_are_isolated(cluster, tmp_path)
        shutil.copytree(poses, tmp_path / "clips")
        shutil.copy(EXAMPLES[0], tmp_path / "clips")
        arguments = ["clips", "--json", "--checkpoint", TINY_CHECKPOINT, "--scheduler", cluster.scheduler_address]
        rows = run_cli("recognize", *arguments, cwd=tmp_path).rows
        signs = list(slrpipe.spot(poses, tiny_recognizer, scheduler=cluster.scheduler_address))
        [match] = slrpipe.search(
            poses / "book.mp4.npz",
            tmp_path / "clips/book.mp4.npz",
            tiny_recognizer,
            topk=1,
            scheduler=cluster.scheduler_address,
        )
    assert signs == [sign for path in sorted(poses.glob("*.npz")) for sign in slrpipe.spot(path, tiny_recognizer)]
    assert match.similarity > 0.9
    assert len(rows) == len(EXAMPLES) + 1
    for row in rows:
        expected = tiny_recognizer.recognize(tmp_path / row["path"]).predictions
        assert {prediction["gloss"]: prediction["score"] for prediction in row["predictions"]} == pytest.approx(
            {prediction.gloss: prediction.score for prediction in expected}, abs=1e-5
        )


def test_worker_index_counts_only_workers_of_same_host():
    addresses = ["tcp://10.0.0.12:1", "tcp://10.0.0.1:5", "tcp://10.0.0.1:7", "tcp://110.0.0.1:1"]
    assert [find_index_on_host(address, addresses) for address in addresses] == [0, 0, 1, 0]


def test_cluster_without_workers_logs_one_warning(caplog):
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        open_pool(ExecutionOptions(scheduler=cluster.scheduler_address)) as pool,
    ):
        pool.map_ordered(abs, [1])
        pool.map_ordered(abs, [2])
    assert caplog.text.count("the cluster has no workers") == 1


def assert_distinct_worker_indices(cluster, tmp_path):
    os.mkfifo(fifo_path := tmp_path / "barrier")
    task = partial(get_worker_index_at_barrier, fifo_path)
    with distributed.Client(cluster, set_as_default=False) as client:
        futures = [
            client.submit(_run_chunk, task, (mode,), workers=[address])
            for mode, address in zip("rw", sorted(client.nthreads()), strict=True)
        ]
        assert client.gather(futures) == [[0], [1]]


def assert_failures_are_isolated(cluster, tmp_path):
    dask_worker_pids = [worker.pid for worker in cluster.workers.values()]
    task = partial(kill_dask_worker_once, marker_path := tmp_path / "killed", dask_worker_pids)
    with open_pool(ExecutionOptions(scheduler=cluster.scheduler_address)) as pool:
        assert list(chain.from_iterable(pool.map_ordered(task, range(12)))) == list(range(12))
        assert marker_path.exists()
        results = chain.from_iterable(pool.map_ordered(run_faulty_task, ["a", "crash", "b"]))
        assert [str(result) for result in results] == ["a", "its worker crashed or was killed", "b"]
