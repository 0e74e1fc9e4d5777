import shutil

import pytest
import torch

from rctlib.runs import verify, worker
from rctlib.runs.profiles import LAPTOP, SMOKE

LABELS = SMOKE.annotator("cifar", "pre-determined")
MODEL = SMOKE.robust("cifar", "madry", "resnet10", LABELS)


def verdicts(done):
    return {line[:24].strip(): line[25:43].strip() for line in done.stdout.splitlines() if ", now " in line}


@pytest.mark.skipif(torch.cuda.is_available(), reason="bit for bit on a CPU only")
def test_a_run_and_its_parent_are_trained_again_and_a_false_record_is_caught(rct, store):
    worker.drain(lambda: [MODEL], store)
    shutil.rmtree(store.root / "weights")
    true, model = store.record(LABELS), store.record(MODEL)
    false = {key: true[key] for key in ("status", "curves", "seconds", "hardware")}
    store.finish(LABELS, false | {"metrics": true["metrics"] | {"accuracy": (true["metrics"]["accuracy"] + 0.5) % 1}})
    store.finish(MODEL, model)
    before = [record["metrics"] for record in store.records()]

    done = rct("verify", MODEL.id, "--jobs", 1, check=False)
    assert verdicts(done) == {LABELS.id: verify.DIFFERENT, MODEL.id: verify.IDENTICAL} and done.returncode == 1
    assert [record["metrics"] for record in store.records()] == before
    assert store.provides(MODEL) and not any((store.root / "verifying").iterdir())


def test_a_shipped_record_still_comes_out_of_this_code(rct, store):
    toys = {s: record["seconds"] for s, record in store.finished() if s.data == "moons" and s.kind == "robust"}
    toy = min(toys, key=toys.get)
    assert verdicts(rct("verify", toy.id))[toy.id] in (verify.IDENTICAL, verify.CLOSE)


@pytest.mark.parametrize(("gap", "verdict"), [(0, verify.IDENTICAL), (0.01, verify.CLOSE), (-0.04, verify.DIFFERENT)])
def test_the_margin_is_that_of_two_seeds(gap, verdict, store):
    stored = store.record(LAPTOP.robust("cifar", "madry", "resnet10"))
    again = stored | {"metrics": stored["metrics"] | {"accuracy": stored["metrics"]["accuracy"] + gap}}
    assert verify.compare(stored, again)[0] == verdict
    assert verify.compare(stored, again | {"status": "collapsed"})[0] == verify.DIFFERENT


def test_the_pick_is_seeded_and_keeps_to_real_images_and_one_kind_of_device(store):
    picked = verify.at_random(store, 40, 1, "cpu")
    assert picked == verify.at_random(store, 40, 1, "cpu") != verify.at_random(store, 40, 2, "cpu")
    assert {store.record(spec)["hardware"]["device"] for spec in picked} == {"cpu"}
    assert {spec.data for spec in picked} <= {"cifar10", "svhn-sample"}


@pytest.mark.parametrize(("words", "cause"), [(["robust-0"], "no finished run"), (["--runs", 10**6], "only")])
def test_bad_input(words, cause, rct, store):
    done = rct("verify", *words, check=False)
    assert done.returncode == 1 and cause in done.stderr and not (store.root / "verifying").exists()
