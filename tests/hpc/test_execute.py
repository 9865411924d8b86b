import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest

from airweft.hpc.cluster import local_client
from airweft.hpc.errors import RunError
from airweft.hpc.progress import Progress
from tests.hpc.toy import KEYS, Toy, run, value


def assert_right(results):
    np.testing.assert_array_equal([result["value"] for result in results], list(map(value, KEYS)))


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def test_batches_keep_to_their_group_and_are_computed_once(tmp_path):
    study = Toy()
    computed, results = run(tmp_path, study)
    assert computed == 9
    assert sorted(study.batches) == [["a0", "a1"], ["a2", "a3"], ["a4"], ["b0", "b1"], ["b2", "b3"]]
    assert_right(results)
    assert run(tmp_path, study)[0] == 0


@pytest.mark.parametrize(("gpu", "sharing"), [(False, 2), (True, 1)])
def test_a_batch_a_core_or_one_on_a_gpu(tmp_path, gpu, sharing):
    _, results = run(tmp_path, Toy(json.dumps({"gpu": gpu})))
    assert {int(result["sharing"]) for result in results} == {sharing}


def test_an_error_keeps_what_was_finished(tmp_path):
    failing, sound = Toy('{"fail": "a4"}'), Toy()
    with pytest.raises(ZeroDivisionError):
        run(tmp_path, failing)
    assert_right(run(tmp_path, sound)[1])
    assert sorted(key for batch in failing.batches + sound.batches for key in batch) == KEYS


def test_one_worker_a_gpu_and_a_killed_one_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    die = tmp_path / "die"
    die.touch()
    _, results = run(tmp_path / "run", Toy(json.dumps({"gpu": True, "die": str(die)})), workers=4)
    assert_right(results)
    assert not die.exists()
    assert {(str(r["gpu"]), int(r["sharing"])) for r in results} == {("3", 1)}
    assert os.getpid() not in {int(result["pid"]) for result in results}


def test_local_workers_have_their_own_gpu_and_serve_nothing_beyond_loopback():
    def listening():
        return {
            connection.laddr
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }

    before = listening()
    with local_client([{"CUDA_VISIBLE_DEVICES": gpu} for gpu in "01"], 1) as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["0", "1"]
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert set(client.run(signal.getsignal, signal.SIGINT).values()) == {signal.SIG_IGN}
        assert client.scheduler.address.startswith("tls://")
        port = client.scheduler_info()["services"]["dashboard"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            direct.open(f"http://127.0.0.1:{port}/json/identity.json")


def test_a_running_scheduler(tmp_path):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        _, results = run(tmp_path, Toy(), scheduler=cluster.scheduler_address)
        assert len(cluster.scheduler_info["workers"]) == 1  # left running
    assert_right(results)


def test_a_scheduler_that_does_not_answer(tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="cannot connect"):
            run(tmp_path, Toy(), scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize(
    ("blow", "workers"), [(signal.SIGINT, 0), (signal.SIGKILL, 0), (signal.SIGKILL, 1)]
)
def test_an_interrupted_run_loses_only_the_batch_in_flight(tmp_path, blow, workers):
    folder, stall = tmp_path / "run", tmp_path / "stall"
    stall.touch()
    driver = subprocess.Popen(
        [sys.executable, "-m", "tests.hpc.toy", folder, str(workers)],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.PIPE,
    )
    try:
        wait_until(lambda: len(list(folder.glob("store/*.npz"))) == 4)
        with pytest.raises(RunError, match="another run"):
            run(folder, Toy())
        time.sleep(0.2)
        driver.send_signal(blow)
        if blow == signal.SIGINT:
            assert any(b"KeyboardInterrupt" in line for line in driver.stderr)
            stall.unlink()
        driver.communicate(timeout=120)  # the pipe closes only when the workers have gone too
    finally:
        driver.kill()
    study = Toy()
    assert_right(run(folder, study)[1])
    assert study.batches == [["b0", "b1"]]


def test_time_left_counts_only_this_runs_items(capsys):
    now = [0.0]
    with Progress("Folds", 100, 40, clock=lambda: now[0]) as progress:
        for now[0], items in [(1, 1), (30, 9), (31, 1), (32, 49)]:
            progress.advance(items)
    assert capsys.readouterr().err.splitlines() == [
        "Folds: 40 of 100 (40 from an earlier run)",
        "Folds: 50 of 100 (40 from an earlier run), about 0:02:30 left",
        "Folds: 100 of 100 (40 from an earlier run)",
    ]
