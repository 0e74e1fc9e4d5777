"""Real processes, killed at random moments. RCT_KILLS=50 runs the long version."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest
import torch

from rctlib.runs import worker
from rctlib.runs.profiles import SMOKE as P
from rctlib.runs.store import Store
from rctlib.support import weights

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="bit for bit on a CPU only"),
    pytest.mark.xdist_group("processes"),  # they share the undisturbed runs
]
KILLS = int(os.environ.get("RCT_KILLS", 2))
SCALE = max(1, KILLS // 5)
LABELS = P.annotator("cifar", "deep-co-training", updates=20 * SCALE, dropout=0.1)
RUNS = [
    P.evaluation(P.robust("cifar", "trades", "cnn13", LABELS, updates=30 * SCALE, average=0.9), "strong"),
    P.mining("priority", 40 * SCALE, batch_size=32),
]


def outcome(store):
    stored = {path.name: weights.checksum(weights.load(path)[0]) for path in store.root.glob("weights/[!.]*")}
    assert not (store.root / "set-aside").exists()
    return {r["id"]: (r["metrics"], r["curves"]) for r in store.records()}, stored


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    worker.drain(lambda: RUNS, store := Store(tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("none")))
    return outcome(store)


@pytest.fixture
def start(store, unshipped, monkeypatch):
    """Start Python modules in process groups of their own, and end what is left of them afterwards."""
    monkeypatch.setenv("RCT_CHECKPOINT_SECONDS", "0")  # always saving, so that kills land inside writes
    for run in RUNS:
        store.plan(run, "smoke", 0)
    started = []

    def launch(*words):
        command = [sys.executable, "-m", *map(str, words)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True))
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def checkpointed(store):
    """Wait until a checkpoint is written."""
    began = time.time()

    def fresh():
        try:
            return any(p.stat().st_mtime > began for p in store.root.glob("checkpoints/*/[!.]*"))
        except FileNotFoundError:  # the run has just finished
            return False

    wait_for(fresh)


def test_kills_at_random_moments_change_nothing(store, start, undisturbed, rct):
    moments = random.Random(0)
    for _ in range(KILLS):
        process = start("rctlib", "work", "--jobs", 1)
        checkpointed(store)
        time.sleep(moments.uniform(0, 0.3))
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    rct("work")
    assert outcome(store) == undisturbed


def test_signals_pause_and_two_workers_share_the_rest(store, start, undisturbed):
    for send, number in ((os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)):
        process = start("rctlib", "work", "--jobs", 1)
        checkpointed(store)
        send(process.pid, number)
        assert "paused" in process.communicate(timeout=600)[0] and process.returncode == 0
    both = [start("rctlib", "work", "--jobs", 1) for _ in range(2)]
    finished = [
        line for process in both for line in process.communicate(timeout=600)[0].splitlines() if line.endswith(": ok")
    ]
    assert len(finished) == len(set(finished)) > 0 and outcome(store) == undisturbed


def test_a_budget_ends_the_sitting(store, unshipped, rct):
    store.plan(P.mining("uniform", 10**5), "smoke", 0)
    assert "1 runs are left" in rct("work", "--budget", "3s").stdout
    assert "with its unit" in rct("work", "--budget", "3", check=False).stderr


def test_a_cluster_that_loses_a_worker_gives_the_local_records(store, start, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 0}
    with distributed.LocalCluster(**options) as cluster:
        local = (
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--memory-limit",
            "0",
            "--dashboard-address",
            "127.0.0.1:0",
            "--local-directory",
            tmp_path,
        )
        workers = [
            start("dask", "worker", cluster.scheduler_address, "--nthreads", 1, "--no-nanny", "--name", i, *local)
            for i in range(2)
        ]
        wait_for(lambda: len(cluster.scheduler.workers) == 2)
        client = start("rctlib", "work", "--scheduler", cluster.scheduler_address)
        wait_for(lambda: list(store.root.glob(f"checkpoints/{LABELS.id}/[!.]*")))
        (task,) = (task for key, task in list(cluster.scheduler.tasks.items()) if key.startswith(LABELS.id))
        os.killpg(workers[int(task.processing_on.name)].pid, signal.SIGKILL)
        assert "0 runs are left" in client.communicate(timeout=600)[0] and client.returncode == 0
    assert outcome(store) == undisturbed
