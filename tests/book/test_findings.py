"""The chapters' closing remarks are prose. When new records break one of these, rewrite the remark with it."""

from itertools import product

import numpy as np
import pytest

from rctlib.catalogue import PAPER_ANNOTATORS
from rctlib.runs.profiles import GPU, LAPTOP, RECIPE


@pytest.fixture
def score(store):
    return lambda run: store.record(run)["metrics"]["accuracy"]


def test_annotator_comparison(score):
    labels = {method: score(GPU.annotator("cifar", method)) for method in GPU.annotators("cifar")}
    assert min(labels.values()) == labels["pre-determined"] > 0.73 + 0.4 * (0.90 - 0.73)
    assert labels["deep-co-training"] == pytest.approx(labels["vanilla-co-training"], abs=0.005)
    assert labels["deep-co-training"] < 0.9 < labels["fixmatch"] < labels["pretrained"]


@pytest.mark.parametrize("seed", LAPTOP.seeds)
def test_annotators_on_the_svhn_sample(seed, score):
    plain, alone, vanilla, deep = (score(LAPTOP.annotator("svhn", method, seed=seed)) for method in PAPER_ANNOTATORS)
    assert plain < alone == pytest.approx(vanilla, abs=0.01) and deep > vanilla + 0.01


@pytest.mark.parametrize("seed", LAPTOP.seeds)
def test_self_training_leads_on_cifars_short_schedule(seed, score):
    plain, alone, vanilla, deep = (score(LAPTOP.annotator("cifar", method, seed=seed)) for method in PAPER_ANNOTATORS)
    assert plain < min(vanilla, deep) and max(vanilla, deep) < alone


def test_longer_training(score, store):
    def runs(dataset, method, factor):
        short = LAPTOP.annotator(dataset, method)
        return short, LAPTOP.annotator(dataset, method, updates=factor * short.updates)

    alone, vanilla = ([*map(score, runs("cifar", method, 3))] for method in ("self-training", "vanilla-co-training"))
    assert round(np.ptp(vanilla) / np.ptp(alone)) == 2 and 0 < vanilla[1] - alone[1] < 0.01
    assert vanilla[1] == pytest.approx(score(LAPTOP.annotator("cifar", "fixmatch")), abs=0.005)
    deep, vanilla = (runs("svhn", method, 6)[1] for method in ("deep-co-training", "vanilla-co-training"))
    assert score(deep) == pytest.approx(score(vanilla), abs=0.003)
    ends = [store.record(run)["curves"]["total_variation"][-1] for run in (deep, vanilla)]
    assert round(ends[1], 2) == 0.03 and 0 < ends[0] - ends[1] < 0.01


def test_annotators_against_pool_size(score):
    cifar, svhn = (
        np.array([[score(LAPTOP.annotator(d, m, pool=n)) for n in LAPTOP.source(d).pools] for m in PAPER_ANNOTATORS])
        for d in ("cifar", "svhn")
    )
    assert not cifar.argmin(0).any() and not svhn.argmin(0).any()
    assert (np.ptp(cifar, axis=1) < 0.01).all() and (cifar[1] > cifar[2:]).all()


@pytest.mark.parametrize(("dataset", "least", "most"), [("cifar", 0, 0.01), ("svhn", 0.015, 0.025)])
def test_pool_gain(dataset, least, most, store):
    def scores(method, **settings):
        metrics = store.record(LAPTOP.annotator(dataset, method, **settings))["metrics"]
        return np.array([metrics["accuracy"], metrics["test_accuracy"]])

    source = LAPTOP.source(dataset)
    small, large = source.pools[0], source.pools[-1]
    deep, plain = ([scores(m, pool=n) for n in (small, large)] for m in ("deep-co-training", "pre-determined"))
    on_pool, on_test = deep[1] - deep[0]
    assert least < on_test < most and on_pool < on_test / 2
    assert plain[0][1] == plain[1][1] and plain[0][0] > plain[1][0]
    short = scores("deep-co-training", pool=small, updates=round(source.cotraining_updates * small / large))
    assert (short < plain[0] - 0.15).all()


def test_the_adversarial_term(score):
    def deep(**settings):
        return score(LAPTOP.annotator("svhn", "deep-co-training", **settings))

    sweep = sorted(deep(lambda2=w, lambda3=w, cotrain_eps=e) for w, e in product((0.1, 0.5, 2.5), (0.005, 0.02, 0.08)))
    assert sweep[-1] - sweep[1] < 0.012 and sweep[-1] < deep() + 0.005
    lead = [deep(difference="cross-entropy", seed=seed) - deep(seed=seed) for seed in LAPTOP.seeds]
    assert min(lead) < np.mean(lead) < 0 < max(lead) < 0.01


@pytest.mark.parametrize("network", ["cnn13", "resnet10"])
def test_final_accuracy(network, score):
    labels = (None, GPU.annotator("cifar", "pre-determined"), GPU.annotator("cifar", "deep-co-training"))
    oracle, rst, rct = (GPU.robust("cifar", "madry", network, source) for source in labels)
    assert 0.015 < score(rct) - score(rst) < 0.03
    for attack in ("pgd-20", "strong"):
        best, low, high = (score(GPU.evaluation(model, attack)) for model in (oracle, rst, rct))
        assert 0 < high - low < 0.01 and best - low < 0.015


@pytest.mark.parametrize(("dataset", "seed"), [("cifar", 0), ("svhn", 0), ("svhn", 1), ("svhn", 2)])
def test_final_accuracy_with_trades(dataset, seed, score):
    labels = (LAPTOP.annotator(dataset, method, seed=seed) for method in ("pre-determined", "deep-co-training"))
    oracle, rst, rct = (LAPTOP.robust(dataset, "trades", "cnn13", source, seed=seed) for source in (None, *labels))
    assert score(rct) > score(rst)
    assert all(
        score(LAPTOP.evaluation(rct, a)) > score(LAPTOP.evaluation(rst, a)) for a in ("pgd-5", "pgd-20", "strong")
    )
    assert dataset == "cifar" or score(LAPTOP.evaluation(rct, "strong")) > score(LAPTOP.evaluation(oracle, "strong"))


@pytest.mark.parametrize(
    ("dataset", "training", "network"),
    [
        ("svhn", "trades", "cnn13"),
        ("cifar", "trades", "cnn13"),
        ("cifar", "madry", "cnn13"),
        ("cifar", "madry", "resnet10"),
    ],
)
def test_final_accuracy_against_pool_size(dataset, training, network, score):
    def curve(method, attack):
        for pool in LAPTOP.source(dataset).pools:
            labels = method and LAPTOP.annotator(dataset, method, pool=pool)
            yield 100 * score(LAPTOP.evaluation(LAPTOP.robust(dataset, training, network, labels, pool=pool), attack))

    methods, attacks = (None, "pre-determined", "deep-co-training"), ("pgd-20", "pgd-5", "strong")
    points = np.array([[list(curve(method, attack)) for attack in attacks] for method in methods])
    lead, climb = points[2] - points[1], (points[:, 0, -1] - points[:, 0, 0]).round()
    assert (lead > 0).all() and lead[0].argmin() == 0 if training == "trades" else (abs(lead[0]) < 1).all()
    assert set(climb) <= ({5, 6, 7} if dataset == "svhn" else {0, 1, 2})


def test_label_gain(score):
    def pair(dataset, training, network, updates, attack="pgd-20"):
        seeds = LAPTOP.seeds if dataset == "svhn" else [0]
        eps = LAPTOP.source(dataset).eps if attack == "strong" else None
        for sources in ([None] * len(seeds), [LAPTOP.annotator(dataset, "pre-determined", seed=s) for s in seeds]):
            runs = [
                LAPTOP.robust(dataset, training, network, source, seed=seed, updates=updates)
                for source, seed in zip(sources, seeds, strict=True)
            ]
            yield np.mean([score(LAPTOP.evaluation(run, attack, eps=eps) if attack else run) for run in runs])

    def gain(*setting):
        return 100 * np.subtract(*pair(*setting))

    short, long = (("cifar", "madry", "resnet10", updates) for updates in (2500, 10_000))
    madry = [short, long, ("cifar", "madry", "cnn13", 2500), ("svhn", "madry", "cnn13", 2500)]
    trades = [("cifar", "trades", "cnn13", 2500), ("svhn", "trades", "cnn13", 625), ("svhn", "trades", "cnn13", 2500)]
    assert all(round(gain(*setting)) == 1 for setting in madry) and all(2 < gain(*setting) < 4 for setting in trades)
    assert round(gain(*long, None) / gain(*short, None)) == 2 and gain(*long) < 1
    assert gain(*madry[3], "strong") > 3 and round(gain(*trades[2], "strong") / gain(*madry[3], "strong")) == 2
    assert gain(*trades[1]) > gain(*trades[2]) / 2
    assert all(min(pair(*long, attack)) > max(pair(*short, attack)) for attack in ("pgd-20", "strong"))


@pytest.mark.parametrize("p", [LAPTOP, GPU], ids=lambda p: p.name)
def test_the_recipe_and_the_weak_attack(p, score):
    madry = p.robust("cifar", "madry", "resnet10", p.annotator("cifar", "deep-co-training"))
    recipe = p.robust("cifar", "trades", "resnet10", p.annotator("cifar", "pretrained"), **RECIPE)
    assert score(p.evaluation(madry, "strong")) > score(p.evaluation(recipe, "strong")) and score(madry) < score(recipe)
    weak, strong = (score(p.evaluation(p.robust("cifar", "madry", "cnn13"), a)) for a in ("pgd-5", "strong"))
    assert 1.4 < weak / strong < 1.6


def test_label_noise(score):
    labels = LAPTOP.annotator("cifar", "pre-determined")
    sources = ({}, {"labels": labels}, {"label_accuracy": round(score(labels), 2)})
    oracle, real, noise = (score(LAPTOP.robust("cifar", "madry", "resnet10", **source)) for source in sources)
    assert oracle - noise > 3 * (oracle - real) > 0


@pytest.fixture
def heatmap(score):
    """One panel of Figure 1 in points, with a row for each pool and a column for each label accuracy."""

    def at(training, attack, pool, right):
        run = LAPTOP.robust("cifar", training, "resnet10", pool=pool, label_accuracy=right)
        return 100 * score(LAPTOP.evaluation(run, attack) if attack else run)

    return lambda training, attack=None: np.array(
        [[at(training, attack, pool, right) for right in LAPTOP.label_accuracies] for pool in LAPTOP.cifar.pools]
    )


def label_gain(panel):
    return panel[:, -1] - panel[:, 0]


def test_madry_in_the_heatmap(heatmap):
    assert all((np.diff(heatmap("madry", attack)) > 0).all() for attack in (None, "pgd-5", "pgd-10"))
    overall = [(4000 + right * n) / (4000 + n) for n in LAPTOP.cifar.pools for right in LAPTOP.label_accuracies]
    assert np.corrcoef(overall, heatmap("madry").ravel())[0, 1] > 0.99
    weak, strong = (label_gain(heatmap("madry", attack)) for attack in ("pgd-5", "strong"))
    assert round(weak[-1]) == 13 and strong[-1] < 4 and strong[0] < 1


def test_trades_in_the_heatmap(heatmap):
    panels = [heatmap("trades", attack) for attack in (None, "pgd-5", "pgd-10", "strong")]
    assert (np.diff(panels) > 0).all() and (np.ptp(panels, axis=1).round() <= 2).all()
    standard, weak, _, strong = panels
    assert set(label_gain(strong).round()) == {6, 7} and (label_gain(standard) < label_gain(heatmap("madry")) / 2).all()
    assert (weak > heatmap("madry", "pgd-5")).all() and (strong < heatmap("madry", "strong") - 8).all()
