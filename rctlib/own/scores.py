"""Scores in which every class counts the same, however few images it has."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from rctlib import evaluate, stats
from rctlib.support import seeds


class Balanced(stats.Accuracy):
    """The mean of the classes' accuracies. A model that ignores the image scores `chance`."""

    chance: float
    bounds: tuple[float, float]

    @classmethod
    def of(cls, figure: dict[str, Any]) -> Self:
        """The inverse of `figure`."""
        self = cls(figure["value"], figure["images"], figure["attack"])
        self.chance, self.bounds = figure["chance"], (figure["interval"][0], figure["interval"][1])
        return self

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the sampling of the images."""
        return self.bounds

    def describe(self) -> str:
        """The figure, how it was measured and the chance level, in one line."""
        return f"{super().describe()}; chance is {self.chance:.1%}"


def figure(score: stats.Accuracy) -> dict[str, Any]:
    """An accuracy for JSON, with how it was measured."""
    measured = {"value": float(score), "images": score.images, "interval": list(score.interval)}
    return measured | {"attack": score.attack, "chance": getattr(score, "chance", None)}


def balanced(verdicts: Tensor, y: Tensor, attack: str = "none", *, classes: int = 0) -> Balanced:
    """The mean over classes of the share of true verdicts. Of `classes` classes, those with no image count as wrong.

    The interval spans two: Wilson's at the effective number of images, which suits many small classes, and the
    classes' own Wilson intervals added in quadrature, which suits one rare class among common ones.
    """
    verdicts, y = verdicts.cpu(), y.cpu()
    counts = zip(y.bincount(verdicts.double()).tolist(), y.bincount().tolist(), strict=True)
    shares = [(right / n, n) for right, n in counts if n]
    seen, total = len(shares), max(classes, len(shares))
    mean = math.fsum(share for share, _ in shares) / seen
    low, high = stats.wilson(mean, max(1, round(seen**2 / sum(1 / n for _, n in shares))))
    below, above = (math.hypot(*(stats.wilson(p, n)[end] - p for p, n in shares)) / seen for end in (0, 1))
    low, high = max(0, min(low, mean - below)), min(1, max(high, mean + above))
    interval = [low * seen / total, (high * seen + total - seen) / total]
    measured = {"value": mean * (seen / total), "images": len(y), "interval": interval}
    return Balanced.of(measured | {"attack": attack, "chance": 1 / total})


def only_class(predictions: Tensor, y: Tensor, classes: int = 0) -> int | None:
    """The class that a collapsed model gives to nearly every image. Of `classes` classes, `y` may hold only one."""
    constant = classes > 1 and len(predictions) > 1 and len(predictions.unique()) == 1
    return int(predictions.mode().values) if constant or evaluate.collapsed(predictions, y) else None


def ranks(y: Tensor, *seed: object) -> Tensor:
    """Each image's place in a seeded shuffle of its class."""
    order = seeds.permutation(len(y), *seed)
    order, counts = order[y[order].argsort(stable=True)], y.bincount()
    return (torch.arange(len(y)) - (counts.cumsum(0) - counts)[y[order]])[order.argsort()]


def sample(y: Tensor, most: int, *seed: object) -> Tensor:
    """Indices of at most `most` images, shared evenly among the classes, but at least one of each."""
    return ranks(y, *seed).argsort(stable=True)[: max(most, len(y.unique()))]
