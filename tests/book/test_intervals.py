import os
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rctlib.book import intervals
from rctlib.book.intervals import Estimate, Spread

TRIALS, IMAGES = int(os.environ.get("RCT_TRIALS", 400)), 100


def trial(rng, effect, seed_sd, image_sd, shared, others):
    """A comparison's estimates at three seeds and at six, in a world whose true difference is `effect`.

    An image's own part of the difference is the same for every seed. Pools are nine tenths of the same images.
    The spread is pooled with two further cells, if their noise is given as a multiple of the pair's in `others`.
    """
    own = rng.normal(0, image_sd, IMAGES)
    picks = np.array([np.arange(IMAGES) if shared else rng.permutation(IMAGES)[: IMAGES * 9 // 10] for _ in range(6)])
    a, b = rng.normal(0, seed_sd / 2**0.5, (2, 6))
    each = effect + own[picks] + (a - b)[:, None] + rng.normal(0, 0.02, picks.shape)
    cells = np.vstack([each.mean(1) + b, b, rng.normal(0, (others or 0) * seed_sd / 2**0.5, (2, 6))])
    for k in (3, 6):
        spread = intervals.spread(each[:k].mean(1), cells[:, :k] if others else ())
        yield Estimate(each[:k].mean(), k, intervals.paired(each[:k], shared), spread)


@pytest.mark.parametrize(
    "world",
    [
        (0.01, 0, True, None),
        (0.004, 0.05, True, None),
        (0, 0.1, True, None),
        (0.004, 0.1, False, None),
        (0.01, 0.02, True, 1),
        (0.01, 0.02, True, 0.5),
        (0.01, 0.02, True, 0.1),
    ],
    ids=str,
)
def test_error_rates_and_coverage_with_the_extension(world):
    rng, chance = np.random.default_rng(0), 2 * (0.05 * 0.95 / TRIALS) ** 0.5
    trials = [tuple(trial(rng, 0, *world)) for _ in range(TRIALS)]
    for effect, error in ((0, "reproduced"), (intervals.DELTA, "contradicted")):
        pairs = [[replace(e, mean=e.mean + effect) for e in pair] for pair in trials]
        final = [six if three.verdict("ordering") == "undecided" else three for three, six in pairs]
        wrong = np.mean([e.verdict("ordering") == error for e in final])
        three, six, last = (
            np.mean([abs(e.mean - effect) <= e.interval()[1] - e.mean for e in some])
            for some in (*zip(*pairs, strict=True), final)
        )
        print(f"{world}, effect {effect}: {wrong:.1%} wrong; coverage {three:.1%}, {six:.1%}, extended {last:.1%}")
        assert {e.seeds for e in final} == {3, 6}
        assert wrong <= 0.05 + chance and min(three, six) >= 0.94 - chance and last >= 0.92 - chance


def test_without_image_noise_the_interval_is_students():
    differences = [0.011, 0.02, 0.016]
    estimate = Estimate(np.mean(differences), 3, 0, intervals.spread(differences))
    test = stats.ttest_1samp(differences, 0)
    assert estimate.interval() == pytest.approx(tuple(test.confidence_interval()))
    assert estimate.p("ordering") == pytest.approx(test.pvalue, rel=0.02)


def test_pairing_removes_what_the_sides_share():
    rng = np.random.default_rng(0)
    b = rng.random((3, 10_000)) < 0.6
    a = b | (np.arange(10_000) < 200)
    assert intervals.paired(a.astype(float) - b, True) < intervals.unpaired((a.mean(), 10_000), (b.mean(), 10_000)) / 50


@pytest.mark.parametrize(
    ("low", "high", "ordering", "likeness"),
    [
        (1.5, 3, "reproduced", "contradicted"),
        (0.1, 1.1, "reproduced", "undecided"),
        (0.1, 0.9, "contradicted", "reproduced"),
        (-0.5, 0.5, "contradicted", "reproduced"),
        (-0.1, 2, "undecided", "undecided"),
        (-2, 0.5, "contradicted", "undecided"),
        (-3, -1.5, "contradicted", "contradicted"),
    ],
)
def test_the_table_of_verdicts(low, high, ordering, likeness):
    estimate = Estimate((low + high) / 200, 3, ((high - low) / 200 / stats.norm.ppf(0.975)) ** 2, Spread(0, 2))
    assert (estimate.verdict("ordering"), estimate.verdict("likeness")) == (ordering, likeness)


def test_holm():
    assert intervals.holm([0.01, 0.04, 0.03, 0.005]) == [True, False, False, True]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_lies_between_bonferroni_and_no_correction(p_values):
    for p, survives in zip(p_values, intervals.holm(p_values), strict=True):
        assert (p <= 0.05 / len(p_values)) <= survives <= (p <= 0.05)
