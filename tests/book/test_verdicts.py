import pandas as pd
import pytest
from matplotlib.figure import Figure

from rctlib.book import verdicts
from rctlib.book.study import Study, cell
from rctlib.runs import profiles


def rows(*accuracies, images=10_000):
    return pd.DataFrame({"seed": range(len(accuracies)), "accuracy": accuracies, "images": images})


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (rows(0.8), rows(0.7), "reproduced"),
        (rows(0.7), rows(0.8), "not reproduced"),
        (rows(0.72), rows(0.7), "inconclusive at this scale"),
        (rows(0.72, 0.72, 0.721), rows(0.7, 0.7, 0.701), "reproduced"),
        (rows(0.6, 0.9, 0.9), rows(0.7, 0.7, 0.7), "inconclusive at this scale"),
        (rows(0.8, images=50), rows(0.7, images=50), "inconclusive at this scale"),
        (rows(0.7, 0.99), rows(0.7), "inconclusive at this scale"),
        (rows(0.8), rows(float("nan")), "not run"),
    ],
)
def test_orderings_allow_for_seeds_and_sampling(a, b, verdict):
    assert verdicts.higher("", "", a, b).judged("laptop")["verdict"] == verdict


def test_a_gap_is_over_shared_seeds_and_changes_sign_with_its_sides():
    a, b = rows(0.5, 0.6, 0.7, 0.99), rows(0.4, 0.5, 0.6)
    forward, backward = verdicts.gap(a, b), verdicts.gap(b, a)
    assert (forward.size, backward.size, forward.seeds) == pytest.approx((0.1, -0.1, 3))
    assert forward.margin == pytest.approx(backward.margin) == pytest.approx(1.96 * (0.49 / 10_000) ** 0.5, rel=1e-3)
    assert verdicts.gap(a, b[:0]) is None


def test_only_the_papers_scale_refutes_a_value_and_smoke_shows_nothing():
    missed, met = (verdicts.within("", "", rows(value), 0.9, 1) for value in (0.8, 0.91))
    assert [missed.judged(p)["verdict"] for p in ("laptop", "paper")] == [
        "inconclusive at this scale",
        "not reproduced",
    ]
    assert [met.judged(p)["verdict"] for p in ("laptop", "smoke")] == ["reproduced", "not run"]


def test_a_claim_is_counted_once_and_by_the_largest_scale_that_decides_it():
    outcomes = {"a": (True, None), "b": (True, False), "c": (None, None)}
    judged = [
        verdicts.Claim("Fig. 1", name, "", 1, holds[i]).judged(profile)
        for i, profile in enumerate(("laptop", "gpu"))
        for name, holds in outcomes.items()
    ]
    judged += [verdicts.Claim("Fig. 1", name).judged("paper") for name in "add"]
    assert (
        verdicts.tally(judged)
        == "Of 4 claims: 1 reproduced, 1 not reproduced, 1 inconclusive at this scale, 1 not run."
    )
    assert [row["claim"] for row in verdicts.once(judged)] == ["a", "", "b", "", "c", "", "d"]


def test_a_larger_profile_is_drawn_as_far_as_its_parts_are_complete(store):
    def grid(p):
        return [cell(p.mining("uniform", epochs), 0, half=epochs // 2) for epochs in (2, 3, 4, 5)]

    for entry in grid(profiles.GPU)[:3]:
        store.finish(entry["run"], {"status": "ok", "metrics": {}, "curves": {}, "hardware": {"name": "a card"}})
    for part, sizes in (("half", [4, 2]), (None, [4])):
        drawn = []
        Study(grid, "auto", False).show(lambda table, drawn=drawn: drawn.append(len(table)) or Figure(), "", part=part)
        assert drawn == sizes


def test_an_evaluation_counts_towards_its_models_seed():
    model = profiles.SMOKE.robust("cifar", "madry", "cnn13", seed=2)
    trained, attacked = cell(model, 5), cell(profiles.SMOKE.evaluation(model, "strong"), 5)
    assert attacked["seed"] == trained["seed"] == 2 and attacked["priority"] == trained["priority"]


def test_auto_shows_the_largest_complete_profile_and_a_larger_partial_one(store):
    def grid(p):
        return [cell(p.mining("uniform", epochs, depth=len(p.name)), 0) for epochs in (1, 2)]

    def shown_after(profile, n):
        for entry in grid(profile)[:n]:
            store.finish(entry["run"], {"status": "ok", "metrics": {}, "curves": {}})
        return [view.profile.name for view in Study(grid, "auto", True).views]

    assert shown_after(profiles.LAPTOP, 1) == ["laptop"]
    assert shown_after(profiles.GPU, 1) == ["laptop", "gpu"]
    assert shown_after(profiles.GPU, 2) == ["gpu"] and not store.planned()
