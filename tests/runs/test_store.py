"""A record belongs to the labels or weights that it used."""

import json
import shutil

import pytest
import torch

from rctlib.runs import artefacts, listing, records, worker
from rctlib.runs.profiles import SMOKE as P
from rctlib.runs.store import WEIGHTS, Store
from rctlib.support import files, weights

LABELS = P.annotator("cifar", "pre-determined")
MODEL = P.robust("cifar", "madry", "resnet10", LABELS)
TEST = P.evaluation(MODEL, "pgd-5")
MINED = P.mining("uniform", 1, labels=LABELS, images=40)
RUNS = [LABELS, MODEL, TEST, MINED]


def put(store, spec, accuracy=0.5, seconds=1):
    """Finish a run without training it."""
    if spec == LABELS:
        artefacts.save_labels(store, spec, torch.tensor([100 * accuracy]), torch.ones(1, 1))
    if spec == MODEL:
        weights.save(store.path(spec, WEIGHTS), {"w": torch.tensor([accuracy])})
    store.finish(spec, {"status": "ok", "metrics": {"accuracy": accuracy}, "curves": {}, "seconds": seconds})


def filled(root, version, monkeypatch, runs=RUNS, accuracy=0.5):
    """A store as the release that wrote format `version` left it."""
    store = Store(root, root / "nothing")
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT", version)
        for spec in RUNS:
            put(store, spec, accuracy)
        for path in root.glob("results/*.json"):
            if version == 1:
                records.write(path, {k: v for k, v in records.read(path).items() if k not in ("parent", "follows")})
    for spec in set(RUNS) - set(runs):
        store.path(spec, ".json").unlink()
    return root / "results"


def shown(store):
    """The runs that count, which `rct results` and the notebooks must agree on."""
    found = [spec for spec in RUNS if store.record(spec)]
    assert {row["id"] for row in listing.rows(store)} == {spec.id for spec in found}
    assert all((store.source(spec) is not None) == (spec in found) for spec in RUNS)
    return found


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("place", ["shipped", "own"])
def test_only_an_identical_retraining_keeps_the_children(version, place, tmp_path, monkeypatch):
    old = filled(tmp_path / place, version, monkeypatch)
    store = Store(tmp_path / "own", tmp_path / "shipped" / "results")
    other = Store(store.root, store.shipped)  # another process, which has read the records before
    assert shown(other) == RUNS
    put(store, MODEL, seconds=99)
    assert shown(other) == RUNS and other.source(TEST).parent == old
    put(store, MODEL, 0.6)
    assert shown(other) == [LABELS, MODEL, MINED] and other.missing(RUNS) == [TEST]
    put(store, TEST)
    assert shown(other) == RUNS and other.source(TEST) == store.path(TEST, ".json")
    put(store, LABELS, 0.7)
    assert shown(other) == [LABELS] and other.missing(RUNS) == [MODEL, TEST, MINED]


def test_an_old_store_that_retrained_a_shipped_run_loses_the_shipped_evaluation(tmp_path, monkeypatch):
    shipped = filled(tmp_path / "shipped", 1, monkeypatch)
    filled(tmp_path / "own", 1, monkeypatch, [MODEL], 0.6)
    assert shown(Store(tmp_path / "own", shipped)) == [LABELS, MODEL, MINED]


@pytest.mark.parametrize("version", [1, 2])
def test_merging_stores_never_mixes_two_trainings(version, tmp_path, monkeypatch):
    mine = filled(tmp_path / "mine", version, monkeypatch)
    theirs = filled(tmp_path / "theirs", 2, monkeypatch, [LABELS, MODEL], 0.6)
    shutil.copytree(theirs, mine, dirs_exist_ok=True)
    store = Store(tmp_path / "mine", tmp_path / "nothing")
    assert shown(store) == [LABELS, MODEL] and not store.provides(MODEL)  # the weights are still my own
    shutil.copytree(tmp_path / "theirs" / "weights", store.root / "weights", dirs_exist_ok=True)
    assert store.provides(MODEL)


def test_weights_left_by_a_kill_do_not_pass_for_the_shipped_ones(tmp_path, monkeypatch):
    store = Store(tmp_path / "own", filled(tmp_path / "shipped", 1, monkeypatch))
    weights.save(store.path(MODEL, WEIGHTS), {"w": torch.ones(1)})
    assert store.record(MODEL) and not store.provides(MODEL)


@pytest.mark.parametrize(("change", "done"), [(0, 2), (0.01, 1)])
def test_a_checkpoint_resumes_only_on_its_own_labels(change, done, store):
    worker.drain(lambda: [LABELS], store)
    worker.drain(lambda: [MODEL], store, stop=lambda ahead: ahead > 0)
    record = store.record(LABELS)
    store.finish(LABELS, record | {"metrics": record["metrics"] | {"accuracy": record["metrics"]["accuracy"] + change}})
    worker.drain(lambda: [MODEL], store, stop=lambda ahead: ahead > 0)
    assert weights.load(store.root / "checkpoints" / MODEL.id / "1.safetensors")[1]["done"] == done


def test_every_shipped_record_counts(store):
    stored = {json.loads(path.read_bytes())["id"] for path in store.shipped.glob("*.json")}
    assert {record["id"] for record in store.records()} == stored


def test_one_command_at_a_time_holds_an_output(tmp_path):
    out = tmp_path / "new" / "out.csv"
    with files.claim(out):
        with pytest.raises(FileExistsError, match="another command"), files.claim(out, force=True):
            pass
        with files.claim_new(out) as other:
            assert other.name == "out-2.csv"
        out.write_text("mine")
    with pytest.raises(FileExistsError, match="--force"), files.claim(out):
        pass
    with files.claim(out, force=True):
        pass
    assert list(out.parent.iterdir()) == [out]
