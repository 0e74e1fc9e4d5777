"""A user's methods and networks, and what their runs' ids cover."""

from pathlib import Path

import pytest
import torch

from rctlib import annotators, custom, loop, models
from rctlib.runs import cost, listing, networks, spec, verify, worker
from rctlib.runs.profiles import LAPTOP, PROFILES, SMOKE
from rctlib.support import additions

LOSS = """
import functools
from dataclasses import dataclass

import torch
from torch.nn import functional as F

from rctlib import trainers

SCALE, TABLE, LOG, UNUSED = 2.0, {"a": [1, 2], "b": {"x", "y"}}, [], 7
MASK = torch.ones(3)


def scaled(factor):
    return lambda value: factor * value


halved = scaled(0.5)
smooth = functools.partial(F.cross_entropy, label_smoothing=0.1)


@torch.no_grad()
def weight(x, power=1):
    try:
        return sum(MASK[i] ** power for i in range(3) if i != 5) * TABLE["a"][0]
    except KeyError:
        return torch.ones(size=())


class Base(trainers.Method):
    @property
    def offset(self):
        return 0.25

    @staticmethod
    def plain(f, x, y):
        return smooth(f(x), y)


@dataclass(frozen=True)
class Mine(Base):
    name = "mine"
    share: float = 1
    stages: tuple = (1, 2)

    def loss(self, f, x, y, threat):
        LOG.append(len(x))
        return halved(SCALE * weight(x) * self.plain(f, x, y)) + self.offset + F.relu(torch.zeros(()))
"""
EDITS = [
    ("2.0, {", "3.0, {"),
    ("[1, 2]", "[2, 2]"),
    ("torch.ones(3)", "torch.ones(4)"),
    ("scaled(0.5)", "scaled(0.6)"),
    ("factor * value", "factor + value"),
    ("smoothing=0.1", "smoothing=0.2"),
    ("power=1", "power=2"),
    ("i != 5", "i == 5"),
    ("size=()", "out=()"),
    ("0.25", "0.5"),
    ("smooth(f(x), y)", "smooth(f(x), x)"),
    ("float = 1", "float = 2"),
    ("F.relu", "F.gelu"),
]


def mine(**settings):
    return SMOKE.robust("cifar", "mine", "resnet10", updates=2, **settings)


def loaded(source, name="mine.py"):
    Path(name).write_text(source)
    return custom.load(name)


def test_every_edit_to_what_the_code_uses_gives_another_id(cell):
    ids = []
    for old, new in [("", ""), *EDITS]:
        cell(LOSS.replace(old, new))
        ids.append(mine().id)
    assert len(set(ids)) == len(ids)


def test_comments_and_the_place_of_the_code_change_nothing(cell):
    cell(LOSS)
    first = mine().id
    noisy = LOSS.replace("threat):\n", 'threat):\n        """Why."""\n\n        # How.\n').replace("[], 7", "[], 8")
    for source in (LOSS, "\n\n" + noisy):
        loaded(source)
        assert mine().id == first


def test_a_helper_that_a_later_cell_redefines_counts_and_stops_the_earlier_run(cell, store):
    cell(LOSS)
    before = mine()
    cell("SCALE = 5.0")
    assert mine().id != before.id
    assert "the loss mine has changed" in worker.drain(lambda: [before], store)[before.id]


@pytest.mark.parametrize(
    "use",
    ["import helpers\ndef size(): return helpers.size()", "def size():\n  from helpers import size\n  return size()"],
)
def test_a_helper_in_another_file_counts(use):
    ids = []
    for size in ("8", "8  # as before", "16"):
        Path("helpers.py").write_text(f"N = {size}\ndef size(): return N\n")
        loaded(
            f"from rctlib import custom, models\n{use}\n@custom.network\ndef net(k, w): return models.cnn13(k, size())"
        )
        ids.append(SMOKE.robust("cifar", "madry", "net").id)
    assert ids[0] == ids[1] != ids[2]


def test_what_the_code_changes_by_running_is_no_edit(cell, store):
    scope, run = cell(LOSS), mine(share="1/2", stages=[3, 4])
    assert not worker.drain(lambda: [run, SMOKE.evaluation(run, "pgd-1")], store)
    assert scope.LOG and run == mine(share=0.5, stages=(3, 4)) == spec.from_json(store.record(run)["spec"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('name = "trades"', "the library's own"),
        ('name = "=1+1"', "must be a letter"),
        ("extra: int = 1", "a name of its own"),
        ('name = "mine"; lr: float = 1', "has a setting lr"),
        ('name = "mine"; norm: str = "l2"', "has a setting norm"),
        ('name = "mine"; rule: object = abs', "numbers, text or None"),
    ],
)
def test_a_method_that_could_pass_for_another_is_refused(body, cause, cell):
    with pytest.raises(ValueError, match=cause):
        scope = cell(
            "from dataclasses import *\nfrom rctlib.trainers import *\n"
            f"@dataclass(frozen=True)\nclass Mine(Trades): {body}"
        )
        SMOKE.robust("cifar", scope.Mine(), "cnn13")


@pytest.mark.parametrize("p", PROFILES.values(), ids=PROFILES)
def test_a_method_gets_the_profiles_settings(p, cell):
    cell(LOSS + "from rctlib import annotators\nclass Other(annotators.Method): name = 'other'")
    for own, ours in [
        (p.annotator("svhn", "other"), p.annotator("svhn", "vanilla-co-training")),
        (p.robust("svhn", "mine", "cnn13"), p.robust("svhn", "trades", "cnn13")),
    ]:
        assert {name for name, value in own.settings().items() if value != getattr(ours, name)} == {"method", "uses"}
    assert "other" in p.annotators("svhn") and "mine" in p.losses()


def test_only_our_losses_are_replayed_as_a_graph(cell, store, monkeypatch):
    cell(LOSS)
    fit, static = loop.fit, []
    monkeypatch.setattr(loop, "fit", lambda *a, **options: static.append(options["static"]) or fit(*a, **options))
    worker.drain(lambda: [mine(), SMOKE.robust("cifar", "madry", "resnet10", updates=2)], store)
    assert static == [False, True]


def test_a_paused_run_resumes_to_the_same_weights(cell, store, tmp_path):
    cell(LOSS)
    run, whole, calls = mine(), type(store)(tmp_path / "whole"), iter(range(99))
    worker.drain(lambda: [run], store, stop=lambda _: next(calls) >= 1)
    assert store.record(run) is None and list((store.root / "checkpoints" / run.id).iterdir())
    for each in (store, whole):
        worker.drain(lambda: [run], each)
    assert store.record(run)["artefact"] == whole.record(run)["artefact"]


def test_a_run_waits_for_its_code_and_no_record_imports_it(store, forget):
    source = LOSS + "open('imported', 'w').close()"
    loaded(source)
    done, planned = mine(), SMOKE.evaluation(mine(seed=1), "pgd-1")
    worker.drain(lambda: [done], store)
    store.plan(planned, "smoke", 0)
    forget()
    Path("imported").unlink()
    assert store.planned() == [] and f"--with {Path('mine.py').resolve()} is needed" in store.waiting[planned.id]
    assert next(row for row in listing.rows(store) if row["id"] == done.id)["uses"].startswith("loss mine ")
    with pytest.raises(ValueError, match="--with"):
        verify.named(store, [done.id])
    assert not Path("imported").exists()
    loaded(source.replace("0.25", "0.5"))
    assert store.planned() == [] and "has changed" in store.waiting[planned.id]
    loaded(source)
    assert [run.id for run in store.planned()] == [planned.id] and not store.waiting


def test_a_run_from_a_cell_says_how_to_reach_a_worker(cell, store, forget):
    cell(LOSS)
    store.plan(run := mine(), "smoke", 0)
    forget()
    assert store.planned() == [] and "%%writefile" in store.waiting[run.id]


def test_a_fault_in_the_file_names_its_line():
    with pytest.raises(ImportError, match="mine.py, line 2: ZeroDivisionError"):
        loaded("\n1 / 0")
    assert not additions.named()


def test_any_networks_arithmetic_is_counted():
    class Flat(torch.nn.Module):
        def __init__(self, classes, width, shape):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(torch.Size(shape).numel(), 100 * width))
            self.classes = classes

        def forward(self, x):
            return (x.flatten(1) @ self.weight)[:, : self.classes]

    custom.network(Flat)
    run = LAPTOP.robust("cifar", "madry", "Flat")
    assert networks.operations(run) == 2 * 3072 * 1600
    assert cost.operations(run) == 5 * 2500 * 128 * networks.operations(run)


def test_a_network_that_does_not_fit_fails_before_training(store):
    custom.network(lambda classes, width: models.resnet10(1000, width), "wide")
    run = SMOKE.robust("cifar", "madry", "wide")
    assert "logits N×4" in worker.drain(lambda: [run], store)[run.id]
    with pytest.raises(ValueError, match="the library's own"):
        custom.network(models.resnet10)
    with pytest.raises(ValueError, match="fresh weights"):
        custom.network(models.resnet10(), "built")


def test_an_annotators_result_is_checked(store):
    class Short(annotators.Method):
        name = "short"

        def label(self, task):
            return annotators.Annotation("short", task.y, torch.ones(3, 4), None, {})

    run = SMOKE.annotator("cifar", "short")
    assert "one label for each of 160" in worker.drain(lambda: [run], store)[run.id]
