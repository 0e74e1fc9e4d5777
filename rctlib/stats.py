"""How sure a measurement is."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, Self

Z95 = 1.959963984540054
SEED_SPREAD = 0.01  # how far a retrained run may stray; claims measure their own spread


def wilson(share: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share measured on `n` independent images."""
    centre, weight = share + Z95**2 / (2 * n), 1 + Z95**2 / n
    half = Z95 * math.sqrt(share * (1 - share) / n + Z95**2 / (4 * n**2))
    return max(0.0, (centre - half) / weight), min(1.0, (centre + half) / weight)


def margin(by_seed: Sequence[float], assumed: float, *sides: tuple[float, float]) -> float:
    """The 95% margin of a mean over seeds, made of accuracies on so many images (`sides`).

    Seeds share their test images, so more of them do not shrink the sampling noise.
    """
    from scipy.special import stdtrit

    k = len(by_seed)
    seeds = stdtrit(k - 1, 0.975) * statistics.stdev(by_seed) if k >= 3 else Z95 * assumed * math.sqrt(len(sides))
    return math.sqrt(seeds**2 / k + Z95**2 * sum(share * (1 - share) / images for share, images in sides))


class Accuracy(float):
    """A float in [0, 1], with its `attack`, its number of `images` and a 95% `interval`."""

    attack: str
    images: int

    def __new__(cls, value: float, images: int = 1, attack: str = "none") -> Self:
        self = super().__new__(cls, value)
        self.images, self.attack = images, attack
        return self

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, for the sampling of the images."""
        return wilson(self, self.images)

    def describe(self) -> str:
        """The figure and how it was measured, in one line."""
        low, high = self.interval
        attack = "" if self.attack == "none" else f", {self.attack}"
        return f"{self:.1%} (95% interval {low:.1%} to {high:.1%}, {self.images:,} images{attack})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.describe())
