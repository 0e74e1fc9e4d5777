"""Claims, judged on made-up records."""

import csv
import io

import numpy as np
import pytest
import torch

from rctlib.book import fairness, figures, notebooks, plots, study, tables, verdicts
from rctlib.book.claims import higher, level, value
from rctlib.book.study import QUIET, Study
from rctlib.runs import outcomes
from rctlib.runs.profiles import GPU, LAPTOP, PAPER

PLAIN, VANILLA, DEEP = "pre-determined", "vanilla-co-training", "deep-co-training"


pytestmark = pytest.mark.usefixtures("unshipped")


@pytest.fixture
def finish(store):
    def write(run, accuracy, paired=False, status="ok", **metrics):
        if paired:
            right = torch.arange(run.pool) < accuracy * run.pool
            outcomes.save(store, run, {"accuracy": right})
            accuracy = right.double().mean().item()
        metrics |= {"accuracy": accuracy}
        store.finish(run, {"status": status, "metrics": metrics, "curves": {}, "hardware": {"name": "a card"}})

    return write


@pytest.fixture
def label(finish):
    def write(method, accuracies, p=LAPTOP, paired=False, **settings):
        for seed, accuracy in enumerate(accuracies):
            finish(p.annotator("cifar", method, seed=seed, **settings), accuracy, paired)

    return write


def grid(p):
    return [p.annotator("cifar", method, seed=seed) for method in (PLAIN, VANILLA, DEEP) for seed in p.seeds]


def judge(kind=higher, scope=None, **options):
    own = Study("test", {"profile": "laptop", "train": False, QUIET: True, **(scope or {})}, weight=0.5)
    (row,) = own.judge(
        kind("H5", "Fig. 5", "A beats B", own.runs(grid), **{"method": (DEEP, VANILLA)} | options)
    ).values()
    return row | {"wanted": {run.seed for rank, run in own.wanted if rank == study.HEADLINE}}


def test_pairing_decides_what_unpaired_records_cannot(label):
    for paired, verdict, note in ((False, "undecided", "images unpaired"), (True, "contradicted", "")):
        label(DEEP, [0.506] * 3, paired=paired)
        label(VANILLA, [0.5] * 3, paired=paired)
        assert (judge()["verdict"], judge()["note"]) == (verdict, note)
    assert judge(level)["verdict"] == "reproduced" and judge()["estimate"] == pytest.approx(0.6, abs=0.01)


def test_an_undecided_claim_gets_three_more_seeds_once(label):
    lead = [0.81, 0.83, 0.82, 0.82, 0.82, 0.82, 0.1]
    label(VANILLA, [0.8] * 7)
    assert judge()["verdict"] == "not run" and judge()["wanted"] == {0, 1, 2}
    for count, seeds, verdict in ((3, 3, "undecided"), (5, 3, "undecided"), (7, 6, "reproduced")):
        label(DEEP, lead[:count])
        row = judge()
        assert (row["seeds"], row["verdict"], row["wanted"]) == (seeds, verdict, set(range(6)))


def test_a_claim_that_three_seeds_decide_takes_no_more(label):
    label(DEEP, [0.85, 0.85, 0.85, 0.5, 0.5, 0.5])
    label(VANILLA, [0.8] * 6)
    row = judge()
    assert (row["seeds"], row["verdict"], row["wanted"]) == (3, "reproduced", {0, 1, 2})
    assert row["rerun"].split() == ["rct", "verify", *row["runs"]] and len(row["runs"]) == 6


def test_one_seed_borrows_its_spread_or_has_no_interval(label):
    label(DEEP, [0.9], GPU)
    label(VANILLA, [0.8], GPU)
    assert (judge()["verdict"], judge()["low"]) == ("undecided", None)
    label(DEEP, [0.7, 0.71, 0.69])
    label(VANILLA, [0.8] * 3)
    assert (judge()["scale"], judge()["verdict"]) == ("laptop", "contradicted")
    row = judge(by_size=True)
    assert (row["scale"], row["verdict"]) == ("gpu", "reproduced") and "borrowed from laptop" in row["note"]
    assert row["high"] - row["estimate"] == pytest.approx(4.303, abs=0.05)  # t at two degrees of freedom, times 1 point


def test_a_collapsed_run_is_no_result(label, finish):
    label(VANILLA, [0.8])
    finish(LAPTOP.annotator("cifar", DEEP), 0.1, status="collapsed")
    assert judge()["verdict"] == "not run"


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.91, "reproduced"), (0.899, "undecided"), (0.8, "contradicted")])
def test_a_value_is_judged_at_full_scale_only(accuracy, verdict, label):
    label(DEEP, [accuracy] * 3)
    assert judge(value, method=DEEP, bounds=(0.9, 1))["verdict"] == "needs full scale"
    label(DEEP, [accuracy] * 3, PAPER)
    assert judge(value, method=DEEP, bounds=(0.9, 1))["verdict"] == verdict


def test_more_updates_earn_no_win_but_may_lose(label):
    label(PLAIN, [0.75] * 3)
    for accuracy, verdict in ((0.7, "contradicted"), (0.8, "undecided")):
        label(DEEP, [accuracy] * 3)
        row = judge(method=(DEEP, PLAIN), needs=[fairness.updates])
        assert row["verdict"] == verdict
    assert "4,000 and 2,000 updates" in row["note"]


@pytest.mark.parametrize(("best", "verdict"), [(None, "undecided"), ("sums", "undecided"), ("ours", "contradicted")])
def test_deep_co_training_is_contradicted_only_under_its_best_reading(best, verdict, label, finish):
    label(DEEP, [0.7] * 3)
    label(VANILLA, [0.8] * 3)
    for name, run in list(fairness.readings())[: None if best else -1]:
        assert run.tuning
        finish(run, 0.9, test_accuracy=0.8 + 0.1 * (name == best))
    assert judge(needs=[fairness.reading])["verdict"] == verdict


@pytest.mark.parametrize(("better", "barred"), [(0.8, ("contradicted",)), (0.9, None), (0.96, ("reproduced",))])
def test_labels_must_differ_as_the_papers_do(better, barred, finish, store):
    pair = [LAPTOP.robust("cifar", "madry", "resnet10", label_accuracy=right) for right in (better, 0.75)]
    for run in pair:
        finish(run, 0.5, label_accuracy=run.label_accuracy)
    objection = fairness.label_gap([tuple(LAPTOP.evaluation(run, "pgd-20") for run in pair)], store)
    assert (objection and objection.verdicts) == barred


def test_the_ladders_stand_ins_give_way_and_one_loss_does_not_decide_h1(finish):
    def train(loss, labels, right, robust):
        for seed in LAPTOP.seeds:
            model = LAPTOP.tuned("cifar", loss, "resnet10", seed=seed, **labels(seed))
            if model.labels:
                finish(model.labels, right)
            finish(model, 0.7, label_accuracy=right)
            finish(LAPTOP.evaluation(model, "pgd-20"), robust + seed / 1000)

    def standing(claim):
        (row,) = (row for row in notebooks.study("label_ladder", "laptop").claims if row["id"] == claim)
        return row["scale"], row["verdict"]

    def annotator(*method, **settings):
        return lambda seed: {"labels": LAPTOP.annotator("cifar", *method, seed=seed, **settings)}

    train("madry", annotator(PLAIN, updates=4000), 0.77, 0.4)
    train("madry", annotator("crowd"), 0.91, 0.5)
    assert standing("H2") == ("laptop, tuned, crowd labels", "reproduced")
    train("madry", lambda seed: {"labels": LAPTOP.good_labels("cifar", seed=seed)}, 0.9, 0.3)
    assert standing("H2") == ("laptop, tuned", "contradicted")
    for loss, expected in {"madry": ("", "not run"), "trades": ("laptop, tuned", "reproduced")}.items():
        train(loss, lambda _: {"label_accuracy": 0.73}, 0.73, 0.3)
        train(loss, lambda _: {}, 1, 0.5)
        assert standing("H1") == expected


@pytest.mark.parametrize("scope", [{"weight": "1/4"}, {"seeds": "0,1,2,3"}])
def test_other_settings_get_measurements_but_no_verdict_or_finding(scope, label, monkeypatch):
    label(DEEP, [0.9] * 3)
    label(VANILLA, [0.8] * 3)
    assert judge(scope={"weight": "1/2"})["verdict"] == judge(scope={"weight": None})["verdict"] == "reproduced"
    row = judge(scope=scope)
    assert row["verdict"] == "other settings" and row["estimate"] == pytest.approx(10)
    assert row["rerun"].endswith(("-p weight 0.25", "-p seeds 0,1,2,3"))
    monkeypatch.setattr(study, "display", pytest.fail)
    Study("test", {"profile": "laptop", "train": False, **scope}, weight=0.5).finding(True, "Ours")


def test_a_false_finding_stops_the_book_and_is_hidden_elsewhere(monkeypatch):
    monkeypatch.setattr(study, "display", (shown := []).append)
    book, own = (Study("test", {"profile": profile, "train": False}) for profile in ("auto", "laptop"))
    own.finding(False, "false")
    book.finding(False, f"{np.nan:.1%}, since a run is missing")
    book.finding(True, "true")
    with pytest.raises(ValueError, match="no longer show this finding of test: false"):
        book.finding(False, "false")
    assert [text.data for text in shown] == ["true"]


def test_a_figure_shows_what_is_complete_and_says_what_is_not(label, store):
    for method in (PLAIN, VANILLA, DEEP):
        label(method, [0.8])
    label(DEEP, [0.9], GPU)
    own = Study("test", {"profile": "auto", "train": True})
    runs = own.runs(grid)
    assert list(tables.complete(runs).scale) == ["laptop"] * 3 and not store.planned()
    assert list(tables.complete(runs, by=["method"], profiles=1).scale) == ["laptop", "laptop", "gpu"]
    caption = own.caption(tables.complete(runs))
    assert caption == "CIFAR-10 · 1 seed at laptop · a card · 6 runs not yet trained."


@pytest.mark.parametrize("seeds", [3, 6])
def test_a_caption_owns_up_to_the_further_seeds_of_its_intervals(seeds, label, monkeypatch):
    captions = []
    monkeypatch.setattr(figures, "show", lambda figure, alt, text, *_: captions.append(text))
    label(VANILLA, [0.8] * seeds)
    label(DEEP, [0.81, 0.83, 0.82, 0.82, 0.82, 0.82][:seeds])
    own = Study("test", {"profile": "auto", "train": False})
    runs = tables.complete(own.runs(grid), by=["method"])
    own.show(None, runs, "The runs")
    own.show(None, runs, "Their difference", own.gaps(runs, "method", against=VANILLA, by=["data"]))
    assert all("3 seeds at laptop" in caption for caption in captions)
    assert ["rest on 6 seeds" in caption for caption in captions] == [False, seeds == 6]


def test_a_figure_without_runs_is_one_line(monkeypatch):
    monkeypatch.setattr(figures, "display", (shown := []).append)
    own = Study("test", {"profile": "auto", "train": False})
    own.show(plots.panels(2, 3)[0], tables.complete(own.runs(grid)), "Six empty panels")
    (line,) = shown
    assert "Nothing to draw: 9 runs not yet trained." in line.data and 'id="figure-1"' in line.data


def test_later_runs_are_left_to_rct_plan(store):
    own = Study("test", {"profile": "laptop", "train": False})
    own.runs(lambda p: [(p.mining("uniform", epochs), {"later": epochs > 1}) for epochs in (1, 2)])
    assert [run.epochs for run in store.planned()] == [1] and [run.epochs for _, run in own.wanted] == [1, 2]


def test_reseeding_reaches_the_labels_and_spares_the_attack():
    def attacked(seed):
        model = LAPTOP.tuned("cifar", "trades", "resnet10", LAPTOP.good_labels("cifar", seed=seed))
        return LAPTOP.evaluation(model, "strong")

    assert tables.reseeded(attacked(0), 4).id == attacked(4).id


def test_the_books_claims_and_findings_on_the_shipped_records(monkeypatch):
    monkeypatch.delenv("RCT_SHIPPED")
    studies = notebooks.studies("auto")  # a finding that the records make false raises here
    assert len(studies) >= 7 and all(own.as_claimed for own in studies)
    verdicts.write_csv(verdicts.corrected([row for own in studies for row in own.claims]), out := io.StringIO())
    rows = list(csv.DictReader(io.StringIO(out.getvalue())))
    assert [row["id"] for row in rows if row["headline"] == "True"] == [f"H{n}" for n in range(1, 9)]
    assert len({row["id"] for row in rows}) == len(rows)
    for row in (row for row in rows if row["low"]):
        assert float(row["low"]) <= float(row["estimate"]) <= float(row["high"]) and row["runs"], row["id"]
    h8, store = rows[7], studies[0].store
    certified = {run.id: record["metrics"].get("train_cra_1") for run, record in store.finished()}
    queue, uniform = np.reshape([certified[run] for run in h8["runs"].split()], (-1, 2)).mean(0)
    assert queue >= 0.999 and float(h8["estimate"]) == pytest.approx(100 * (queue - uniform), abs=0.001)
