"""Attacks that use no gradient: only a model's scores, or only its decisions."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import attacks, losses
from rctlib.attacks import each

Scores = Callable[[Tensor], Tensor]
GRID = 32  # larger images are probed in this many cells a side
QUERIES = 2000


def _cells(x: Tensor) -> Tensor:
    """The number of each value's cell, in the shape of one image."""
    shape = [min(side, GRID) if x.ndim == 4 else side for side in x.shape[1:]]
    cells = torch.arange(math.prod(shape), device=x.device).view(shape)
    return F.interpolate(cells[None, None].float(), x.shape[1:])[0, 0].long() if x.ndim == 4 else cells


def differences(scores: Scores, x: Tensor, y: Tensor, eps: float, norm: str) -> Tensor:
    """Measure every value's effect across the ball, and return the worst point that a linear model would have.

    One query a value gives the slopes towards all of the nine likeliest wrong classes.
    """
    if norm == "linf":
        low, high = (x - eps).clamp(0, 1), (x + eps).clamp(0, 1)
    else:
        low, high = x, torch.where(x < 0.5, x + min(eps, 0.5), x - min(eps, 0.5))
    clean, cells = scores(x), _cells(x)
    rivals = clean.scatter(1, y[:, None], -math.inf).topk(min(clean.shape[1] - 1, 9)).indices

    def leads(point: Tensor) -> Tensor:
        logits = scores(point)
        return logits.gather(1, rivals) - logits.gather(1, y[:, None])

    moved = [leads(torch.where(cells == cell, high, low)) for cell in range(int(cells.max()) + 1)]
    effects = (torch.stack(moved, 2) - leads(low)[:, :, None]).nan_to_num(0, 0, 0)
    best, margin = x, losses.margin(clean, y)
    for effect in effects.unbind(1):
        point, step = x, eps * attacks.direction(effect[:, cells] * (high - low).sign(), norm)
        for _ in range(10):  # in L2, what [0, 1] cuts off one value is spent on the others
            point = attacks.project(point + step, x, eps, norm)
        now = losses.margin(scores(point), y)
        best, margin = torch.where(each(now <= margin, x), point, best), now.minimum(margin)
    return best


def decisions(scores: Scores, x: Tensor, y: Tensor, others: Tensor, eps: float, norm: str) -> Tensor:
    """A mistake near each image, where one is found, from decisions alone.

    On the way from an image to one of `others`, of another class, lies a boundary. There, the side to
    which a nudge tips the decision is the sign of that value's gradient.
    """
    best, cells, left = x.clone(), _cells(x), torch.arange(len(x), device=x.device)

    def wrong(point: Tensor) -> Tensor:
        return each(scores(point).argmax(1) != y[left], x)

    for other in others:
        near, far = x[left], other.expand_as(x[left])
        for _ in range(24):
            beyond = wrong(middle := (near + far) / 2)
            near, far = torch.where(beyond, near, middle), torch.where(beyond, middle, far)
        inwards = torch.where(far < 0.5, 1, -1)
        nudged = far + inwards * min(eps, 0.5)
        tips = [wrong(torch.where(cells == cell, nudged, far)).flatten() for cell in range(int(cells.max()) + 1)]
        signs = torch.where(torch.stack(tips, 1)[:, cells], inwards, -inwards).to(x.dtype)
        best[left] = attacks.project(x[left] + eps * attacks.direction(signs, norm), x[left], eps, norm)
        if not len(left := left[~wrong(best[left]).flatten()]):
            break
    return best


def squares(scores: Scores, x: Tensor, y: Tensor, start: Tensor, eps: float, norm: str, queries: int) -> Tensor:
    """Push ever smaller random squares to the edge of the ball, keeping each that lowers the margin.

    This follows the Square attack (Andriushchenko et al., 2020).
    """
    best, margin = start.clone(), losses.margin(scores(start), y)
    for query in range(queries):
        if not len(left := (margin >= 0).nonzero()[:, 0]):
            break
        patch = torch.ones_like(x[left], dtype=torch.bool)
        for axis in range(2, x.ndim):
            along = torch.linspace(0, 1, x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - 1 - axis))
            centre = each(torch.rand(len(left), device=x.device), x)
            patch &= (along - centre).abs() <= max(1 / x.shape[axis], 0.4 * (1 - query / queries) ** 2)
        signs = torch.randn(len(left), x.shape[1], *[1] * (x.ndim - 2), device=x.device).sign()
        step = eps * attacks.direction((patch * signs).to(x.dtype), norm)
        trial = attacks.project(best[left] + (2 if norm == "linf" else 0.25) * step, x[left], eps, norm)
        now = losses.margin(scores(trial), y[left])
        better = now <= margin[left]
        best[left[better]], margin[left[better]] = trial[better], now[better]
    return best
