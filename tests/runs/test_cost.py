import io
import statistics
from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from rctlib.runs import cost, networks, planning
from rctlib.runs.cost import Clock
from rctlib.runs.profiles import GPU, LAPTOP, SMOKE
from rctlib.runs.store import Store
from rctlib.support import files

MODEL = LAPTOP.robust("cifar", "madry", "resnet10")
OTHER = LAPTOP.annotator("cifar", "deep-co-training")


LAPTOP_CPU = {"device": "cpu", "name": "a laptop", "threads": 1, "precision": "fp32"}


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    here = LAPTOP_CPU.copy()
    monkeypatch.setattr(cost.hardware, "describe", lambda: here)
    return here


def timed(store, spec, seconds, threads=1, **other):
    hardware = LAPTOP_CPU | {"threads": threads, **other}
    store.finish(spec, {"status": "ok", "metrics": {}, "curves": {}, "seconds": seconds, "hardware": hardware})


@pytest.mark.parametrize("threads", [1, 4])
def test_one_run_on_a_slow_machine_corrects_every_estimate_for_that_device(threads, store):
    before, wide = Clock(store, "cpu"), GPU.robust("cifar", "madry", "cnn13")
    on_gpu = Clock(store, "cuda").seconds(wide)
    timed(store, replace(MODEL, seed=9), 4 * before.seconds(MODEL) / threads, threads)
    after = Clock(store, "cpu")
    assert after.seconds(OTHER) == pytest.approx(4 * before.seconds(OTHER))
    assert "shipped runs'" in before.total([OTHER]) and "your runs'" in after.total([OTHER])
    assert Clock(store, "cuda").seconds(wide) == on_gpu


def test_tiny_runs_say_nothing_of_the_machine(store):
    before = Clock(store, "cpu").total([OTHER])
    timed(store, SMOKE.robust("cifar", "madry", "resnet10"), 60)
    assert Clock(store, "cpu").total([OTHER]) == before


def test_with_no_record_at_all_the_speed_is_called_assumed(tmp_path):
    assert Clock(Store(tmp_path, tmp_path / "none"), "cuda").total([MODEL]).endswith("at an assumed speed")


def test_cached_features_say_nothing_of_the_machine(store):
    before = Clock(store, "cpu").seconds(OTHER)
    timed(store, LAPTOP.annotator("cifar", "pretrained", seed=9), 30)
    assert Clock(store, "cpu").seconds(OTHER) == before


def test_a_run_is_timed_by_the_nearest_width(tmp_path):
    narrow, wide, wider = (replace(MODEL, width=width) for width in (16, 32, 64))
    for spec, seconds in ((narrow, 100), (wide, 200)):
        timed(Store(tmp_path / "shipped"), spec, seconds)
    clock = Clock(Store(tmp_path / "own", tmp_path / "shipped" / "results"), "cpu")
    assert [clock.seconds(spec) for spec in (narrow, wide, wider)] == pytest.approx([100, 200, 800], rel=0.01)


def test_each_kind_of_shipped_run_is_estimated_within_a_factor_of_two(tmp_path, machine):
    store, ratios = Store(tmp_path, files.PROJECT / "results"), {}
    clock = Clock(store, "cpu")
    for spec, record in store.finished():
        alike = all(record["hardware"].get(key) == machine[key] for key in ("device", "threads", "precision"))
        if alike and record["seconds"] > 30:
            kind = spec.name, getattr(getattr(spec, "model", spec), "network", None)
            ratios.setdefault(kind, []).append(clock.seconds(spec) / record["seconds"])
    assert {("speedrun", "swift"), ("strong", "swift"), ("trades", "resnet10")} <= ratios.keys()
    assert {kind: each for kind, each in ratios.items() if not 0.5 < statistics.median(each) < 2} == {}


def test_a_driver_is_no_gpu(store, tmp_path, monkeypatch):
    monkeypatch.undo()
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cost.device() == "cpu" and "CPU core" in Clock(store).total([GPU.robust("cifar", "madry", "cnn13")])


def test_a_cpu_without_bf16_is_slower_by_what_was_measured_or_else_by_the_usual_factor(machine, tmp_path):
    theirs = Store(tmp_path / "theirs")
    store = Store(shipped=theirs.root / "results")
    timed(theirs, OTHER, 100, precision="bf16")
    assert Clock(store).seconds(OTHER) == pytest.approx(100 * cost.WITHOUT_BF16)
    timed(theirs, replace(OTHER, seed=1), 900)
    assert Clock(store).seconds(OTHER) == pytest.approx(900)
    machine["precision"] = "bf16"
    assert Clock(store).seconds(OTHER) == pytest.approx(100)


def test_runs_merged_from_another_machine_yield_to_this_ones(store):
    timed(store, replace(MODEL, seed=7), 3000)
    for seed in (8, 9):
        timed(store, replace(MODEL, seed=seed), 30, name="a server")
    assert Clock(store).seconds(MODEL) == pytest.approx(3000)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stdin", "yes", "queued"),
    [
        (io.StringIO("y"), False, False),
        (Keyboard("\n"), False, False),
        (Keyboard("y"), False, True),
        (None, True, True),
    ],
)
def test_more_than_a_week_is_queued_only_when_confirmed(stdin, yes, queued, tmp_path, monkeypatch):
    store, long = Store(tmp_path, tmp_path / "none"), replace(MODEL, updates=10**8)
    monkeypatch.setattr("sys.stdin", stdin)
    assert planning.queue(store, {long: 0}, "paper", yes=yes) == queued == (store.planned() == [long])
    assert planning.queue(store, {OTHER: 1}, "laptop")
    assert store.clear("paper") == queued and store.planned() == [OTHER]
    assert store.clear() == 1 and not store.planned()


def test_small_plans_do_not_add_up_to_a_week_unasked(tmp_path, monkeypatch):
    store, runs = Store(tmp_path, tmp_path / "none"), [replace(MODEL, seed=seed) for seed in range(2)]
    monkeypatch.setattr(cost, "jobs", lambda device: 1)
    monkeypatch.setattr(planning, "WEEK", 1.5 * Clock(store).seconds(MODEL))
    assert [planning.queue(store, {run: 0}, "laptop") for run in runs] == [True, False]
    monkeypatch.setenv("RCT_YES", "1")
    assert planning.queue(store, {runs[1]: 0}, "laptop")


@pytest.mark.parametrize("network", ["cnn13", "resnet10", "swift"])
def test_a_networks_arithmetic_is_what_pytorch_counts(network):
    run = LAPTOP.robust("cifar", "madry", network)
    with FlopCounterMode(display=False) as counter:
        networks.build(run).eval()(torch.zeros(1, 3, 32, 32))
    assert networks.operations(run) == counter.get_total_flops()
