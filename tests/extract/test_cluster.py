"""Real schedulers and worker processes, all on loopback."""

import ipaddress
import os
import signal
import socket

import dask
import psutil
import pytest
from distributed import Client, LocalCluster
from support.studies import assert_same, cached_features, errors, extract, write_videos

from surg.extract import cluster

VIDEOS = 6


def bare_cluster(workers):
    return LocalCluster(
        n_workers=workers, processes=False, protocol="tcp", host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )  # fmt: skip


@pytest.mark.usefixtures("forkserver")
def test_local_workers_equal_one_process_though_one_is_killed(tmp_path, monkeypatch):
    alone, spread = write_videos(tmp_path / "a", VIDEOS), write_videos(tmp_path / "b", VIDEOS)
    extract(alone)
    listening, killed = [], []

    def kill_a_worker_at_the_first_result(task, group, outcomes=cluster._outcomes):
        if not killed:
            pids = task.client.run(os.getpid).values()
            assert {*task.client.run(signal.getsignal, signal.SIGINT).values()} == {signal.SIG_IGN}
            for process in map(psutil.Process, [os.getpid(), *pids]):
                sockets = process.net_connections()
                listening.extend(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)
            killed.append(min(pids))
            psutil.Process(killed[0]).kill()
        return outcomes(task, group)

    monkeypatch.setattr(cluster, "_outcomes", kill_a_worker_at_the_first_result)
    environment = os.environ.get("OMP_NUM_THREADS")
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        assert errors(extract(spread, workers=2)) == []
    assert killed
    assert_same(cached_features(spread), cached_features(alone))
    assert listening
    assert all(ipaddress.ip_address(address).is_loopback for address in listening)
    assert os.environ.get("OMP_NUM_THREADS") == environment


def test_a_cluster_without_workers_or_a_scheduler_is_named(tmp_path, monkeypatch):
    write_videos(tmp_path, 1)
    with bare_cluster(0) as empty:
        (error,) = errors(extract(tmp_path, scheduler=empty.scheduler_address, wait=0.1))
    assert "No worker joined" in error
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        (error,) = errors(extract(tmp_path, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))
    assert "No Dask scheduler answers" in error


@pytest.mark.parametrize(
    ("question", "answer", "message"),
    [("version", "0.0.1", "has surg version 0.0.1"), ("exists", False, "cannot see")],
)
def test_an_unfit_worker_is_named(tmp_path, monkeypatch, question, answer, message):
    def run(client, function, *args, run=Client.run, **options):
        answers = run(client, function, *args, **options)
        return dict.fromkeys(answers, answer) if function.__name__ == question else answers

    monkeypatch.setattr(Client, "run", run)
    with bare_cluster(1) as running:
        (error,) = errors(extract(write_videos(tmp_path, 1), scheduler=running.scheduler_address))
    assert message in error
    assert "tcp://127.0.0.1" in error


@pytest.mark.parametrize("when", ["during a task", "during a question"])
def test_a_scheduler_that_goes_is_named(tmp_path, monkeypatch, when):
    def submit_and_lose(client, *_, submit=Client.submit, **__):
        task = submit(client, int)
        client.cancel([task])  # as the client does with every task when it loses the connection
        return task

    def workers(_):
        if when == "during a question":
            raise OSError("Timed out trying to connect")
        return {"worker": 1}

    monkeypatch.setattr(Client, "submit", submit_and_lose)
    monkeypatch.setattr(Client, "nthreads", workers)
    with bare_cluster(0) as running:
        (error,) = errors(extract(write_videos(tmp_path, 1), scheduler=running.scheduler_address))
    assert "The scheduler has gone" in error
