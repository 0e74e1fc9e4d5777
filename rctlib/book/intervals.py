"""The protocol's arithmetic: an interval over images and seeds, the verdict that it gives, and Holm's correction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

DELTA = 0.01  # the smallest difference that matters
SEEDS = 3  # a comparison's seeds; an undecided one gets as many again, once
REPRODUCED, CONTRADICTED, UNDECIDED = "reproduced", "contradicted", "undecided"


class Spread(NamedTuple):
    """The variance of one seed's result, and the degrees of freedom behind it."""

    variance: float
    freedom: float


def spread(by_seed: ArrayLike, cells: ArrayLike = ()) -> Spread:
    """The spread of a difference between seeds.

    `cells` (cell × seed) pools it over a figure: the residual of a two-way analysis of variance has more
    degrees of freedom. Quiet cells must not vouch for a noisy pair, so only half of that gain counts, the
    variance is never below the pair's own, and a pair that makes up half of the residual is not pooled.
    """
    differences, table = np.asarray(by_seed), np.asarray(cells)
    own = Spread(float(differences.var(ddof=1)), len(differences) - 1)
    if len(table) < 3:
        return own
    squares = 2 * float(((table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()) ** 2).sum())
    if own.variance * own.freedom > squares / 2:
        return own
    freedom = (len(table) - 1) * own.freedom
    return Spread(max(own.variance, squares / freedom), (own.freedom + freedom) / 2)


def paired(differences: ArrayLike, shared: bool) -> float:
    """The variance that the choice of images adds to the mean of `differences` (seed × image).

    On `shared` images it is the covariance between seeds, which more seeds do not shrink; the rest is
    in their spread. Pools differ by seed but overlap, so for them one seed's whole variance bounds it.
    """
    table = np.asarray(differences, float)
    seeds, images = table.shape
    covariance = np.atleast_2d(np.cov(table))
    if not shared or seeds == 1:
        return float(covariance.diagonal().mean() / images)
    return max(0.0, float(covariance[~np.eye(seeds, dtype=bool)].mean() / images))


def unpaired(*sides: tuple[float, int]) -> float:
    """A bound on the same variance from each side's mean and image count alone, for values in [0, 1]."""
    return sum(mean * (1 - mean) / images for mean, images in sides)


@dataclass(frozen=True)
class Estimate:
    """A mean over `seeds`, with the variance from its images, and its spread over seeds if that is known."""

    mean: float
    seeds: int
    images: float
    spread: Spread | None

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """Each source of noise takes its own quantile (Banerjee's interval), which covers even with three seeds."""
        if self.spread is None:
            return -math.inf, math.inf
        t, z = special.stdtrit(self.spread.freedom, 1 - alpha / 2), special.ndtri(1 - alpha / 2)
        half = math.sqrt(t**2 * self.spread.variance / self.seeds + z**2 * self.images)
        return self.mean - half, self.mean + half

    def verdict(self, kind: str, alpha: float = 0.05) -> str:
        """The verdict on an `"ordering"` or a `"likeness"`."""
        low, high = self.interval(alpha)
        if kind == "ordering":
            return CONTRADICTED if high < DELTA else REPRODUCED if low > 0 else UNDECIDED
        if low > DELTA or high < -DELTA:
            return CONTRADICTED
        return REPRODUCED if low > -DELTA and high < DELTA else UNDECIDED

    def p(self, kind: str) -> float:
        """The smallest α at which the verdict would stand; 1 where there is none."""
        if (verdict := self.verdict(kind)) == UNDECIDED:
            return 1.0
        return float(next(a for a in np.geomspace(1e-6, 0.05, 1000) if self.verdict(kind, a) == verdict))


def holm(p_values: Sequence[float], alpha: float = 0.05) -> list[bool]:
    """Which of a family of tests survive Holm's step-down correction."""
    ranked = sorted(p_values)
    first_failure = next((p for i, p in enumerate(ranked) if p > alpha / (len(ranked) - i)), math.inf)
    return [p < first_failure for p in p_values]
