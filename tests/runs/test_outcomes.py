import pytest
import torch

from rctlib.runs import compute, outcomes, worker
from rctlib.runs.profiles import SMOKE
from rctlib.runs.store import Store

PAIR = SMOKE.annotator("cifar", "vanilla-co-training")
RUNS = [PAIR, model := SMOKE.robust("cifar", "madry", "cnn13"), SMOKE.evaluation(model, "pgd-5")]


@pytest.mark.parametrize("run", [*RUNS, SMOKE.mining("priority", 4)], ids=lambda run: run.kind)
def test_each_metric_is_the_mean_of_its_outcomes(run, store):
    worker.drain(lambda: [run], store)
    record, each = store.record(run), outcomes.load(store, run)
    final = {name: curve[-1] for name, curve in record["curves"].items()} | record["metrics"]
    assert ("total_variation" in each) == (run == PAIR) and each
    for name, values in each.items():
        assert values.mean(dtype=float) == pytest.approx(final[name], abs=1e-4), name


def test_outcomes_of_another_training_are_not_used(store):
    worker.drain(lambda: [model], store)
    outcomes.save(store, model, {"accuracy": ~torch.from_numpy(outcomes.load(store, model)["accuracy"][1:])})
    assert outcomes.load(store, model) is None


def test_every_shipped_annotator_has_its_outcomes():
    store = Store()
    runs = [run for run, _ in store.finished() if run.kind == "annotator"]
    assert runs and all(len(outcomes.load(store, run)["accuracy"]) == run.pool for run in runs)


def test_no_shipped_record_or_outcome_is_left_from_another_training():
    store = Store()
    runs = {run.id: run for run, _ in store.finished()}
    assert runs and {path.stem for path in store.shipped.glob("*.json")} <= runs.keys()
    kept = [path.name.removesuffix(outcomes.SUFFIX) for path in store.shipped.glob(f"*{outcomes.SUFFIX}")]
    assert kept and not [id for id in kept if outcomes.load(store, runs[id]) is None]


def test_a_network_is_fooled_only_where_its_peer_s_attack_changes_its_prediction(store, monkeypatch):
    shares = []
    for radius in (0, 0.4):
        monkeypatch.setattr(compute, "TRANSFER", radius)
        run = SMOKE.annotator("cifar", "vanilla-co-training", tuning=True, updates=30)
        shares.append(compute.compute(run, store)["metrics"]["fooled"])
    assert shares[0] == 0 and shares[1] > 0.5
