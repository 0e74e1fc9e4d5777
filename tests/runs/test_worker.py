import errno
import json
import os
import shutil

import pytest
import torch

from rctlib import catalogue
from rctlib.runs import artefacts, compute, listing, outcomes, worker
from rctlib.runs.profiles import SMOKE as P
from rctlib.runs.spec import from_json
from rctlib.runs.store import Store
from rctlib.support import weights

EVERY_OPTION = {"trades_lambda": 6, "soft": True, "labelled_share": 0.25, "average": 0.99, "keep_best": True}
LABELS = P.annotator("cifar", "pre-determined")
MODEL = P.robust("cifar", "madry", "resnet10", LABELS, updates=4)
TEST = P.evaluation(MODEL, "pgd-5")


@pytest.fixture(autouse=True)
def nothing_shipped(store, tmp_path):
    store.shipped = tmp_path / "shipped"


def outcome(store):
    """All that a store has computed, without times."""
    stored = {path.name: weights.checksum(weights.load(path)[0]) for path in store.root.glob("weights/*")}
    return {r["id"]: (r["metrics"], r["curves"]) for r in store.records()}, stored


def drain(store, *specs, **options):
    done = []
    failed = worker.drain(lambda: list(specs), Store(store.root, store.shipped), report=done.append, **options)
    return [line.split()[0] for line in done], failed


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A store in which `TEST` and its parents ran undisturbed."""
    folder = tmp_path_factory.mktemp("plain")
    drain(store := Store(folder / "runs", folder / "shipped"), TEST)
    return store


@pytest.mark.skipif(torch.cuda.is_available(), reason="bit for bit on a CPU only")
@pytest.mark.parametrize(
    "run",
    [
        *(P.annotator("cifar", method, updates=9, dropout=0.2, threshold=0.3) for method in catalogue.ANNOTATORS[1:5]),
        P.evaluation(P.robust("cifar", "trades", "cnn13", LABELS, dropout=0.2, **EVERY_OPTION), "strong"),
        P.mining("priority", 20, batch_size=3, images=120),
    ],
    ids=lambda run: run.name,
)
def test_pausing_changes_nothing(run, store, tmp_path):
    drain(plain := Store(tmp_path / "plain", store.shipped), run)
    sittings = 0
    while store.record(run) is None:
        steps = iter(range(10**6))
        drain(
            store,
            run,
            stop=lambda ahead, steps=steps: ahead > 0 and next(steps) >= (250 if run.kind == "mining" else 3),
        )
        sittings += 1
    assert sittings > 2 and outcome(store) == outcome(plain) and not list(store.root.glob("checkpoints/*"))


def test_parents_run_first_and_a_new_attack_retrains_nothing(store):
    assert drain(store, TEST)[0] == [LABELS.id, MODEL.id, TEST.id]
    assert drain(store, TEST, other := P.evaluation(MODEL, "pgd-2"))[0] == [other.id]


def test_shipped_labels_are_used_and_absent_weights_retrained(store, tmp_path):
    drain(elsewhere := Store(tmp_path / "elsewhere", store.shipped), MODEL)
    shutil.copytree(elsewhere.root / "results", store.shipped)
    assert drain(store, MODEL)[0] == [] and drain(store, TEST)[0] == [MODEL.id, TEST.id]


def test_a_diverged_run_is_reported_and_stops_no_other(store, capsys):
    bad = P.robust("cifar", "madry", "resnet10", lr=1e30)
    done, failed = drain(store, P.evaluation(bad, "pgd-5"), LABELS)
    assert done == [LABELS.id] and "not finite" in failed[bad.id] and "not finite" in capsys.readouterr().err
    assert store.record(bad) is None and {row["id"]: row["status"] for row in listing.rows(store)}[bad.id] == "failed"


def test_a_collapsed_run_is_recorded_as_such_and_not_plotted(store):
    from rctlib.book.study import Study

    run = P.evaluation(P.robust("cifar", "madry", "resnet10", weight_decay=8), "pgd-5")
    study = Study("collapse", {"profile": "smoke", "train": True, "seeds": None})
    table = study.runs(lambda p: [run, run.model])
    assert set(table.status) == {"collapsed"} and table.accuracy.isna().all()
    assert "2 runs collapsed" in study.caption(table)


def test_a_full_disk_loses_nothing(store, plain, monkeypatch):
    drain(store, LABELS)
    drain(store, MODEL, stop=lambda ahead: ahead > 0)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in drain(store, MODEL)[1][MODEL.id]
    assert weights.load(store.root / "checkpoints" / MODEL.id / "1.safetensors")[1]["done"] == 1
    drain(store, TEST)
    assert outcome(store) == outcome(plain) and not list(store.root.rglob("*.partial"))


def flip_a_bit(content):
    at = len(content) * 3 // 4
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("harm", [flip_a_bit, lambda content: content[: len(content) // 2], lambda content: b""])
@pytest.mark.parametrize("pattern", ["results/robust*.json", "results/*[!s].npz", "weights/*", "checkpoints/*/*"])
def test_a_damaged_file_is_named_set_aside_and_redone(harm, pattern, store, plain, capsys):
    drain(store, LABELS)
    if "npz" not in pattern:
        drain(store, MODEL, stop=lambda ahead: ahead > 0 and "checkpoints" in pattern)
    (path,) = store.root.glob(pattern)
    path.write_bytes(damaged := harm(path.read_bytes()))
    drain(store, TEST)
    assert str(path) in capsys.readouterr().err and outcome(store) == outcome(plain)
    assert [kept.read_bytes() for kept in store.root.glob(f"set-aside/**/{path.name}")] == [damaged]


def test_a_newer_format_is_set_aside(store, capsys):
    drain(store, LABELS)
    path = store.path(LABELS, ".json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    assert (
        store.records() == [] and "format 3" in capsys.readouterr().err and list(store.root.glob("set-aside/**/*.json"))
    )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_store_of_each_format_opens_whole(store, fixtures, version):
    shutil.copytree(fixtures / version / "store", store.root)
    specs = {record["spec"]["kind"]: from_json(record["spec"]) for record in store.records()}
    assert sorted(specs) == ["annotator", "evaluation", "mining", "robust"] and all(map(store.record, specs.values()))
    assert artefacts.load_labels(store, specs["annotator"])[1].shape == (160, 4)
    assert all((outcomes.load(store, spec) is None) == (version == "v1") for spec in specs.values())
    again = compute.compute(specs["evaluation"], store)["metrics"]["accuracy"]
    assert again == pytest.approx(store.record(specs["evaluation"])["metrics"]["accuracy"], abs=0.05)
    (paused,) = store.planned()
    assert drain(store, paused)[0] == [paused.id] and not (store.root / "set-aside").exists()
