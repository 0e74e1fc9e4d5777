from dataclasses import replace

import pytest

from rctlib.runs.cost import Clock
from rctlib.runs.profiles import GPU, LAPTOP, SMOKE
from rctlib.runs.store import Store

MODEL = LAPTOP.robust("cifar", "madry", "resnet10")
OTHER = LAPTOP.annotator("cifar", "deep-co-training")


def timed(store, spec, seconds, threads=1):
    hardware = {"device": "cpu", "name": "a laptop", "threads": threads, "precision": "fp32"}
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
    assert [clock.seconds(spec) for spec in (narrow, wide, wider)] == pytest.approx([100, 200, 800])
