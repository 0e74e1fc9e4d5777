"""Test whether a model is random, and whether its gradients tell the truth."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from rctlib import attacks
from rctlib.fastpath import Forward, Runner
from rctlib.support import seeds

MISMATCH = 0.25  # between a slope and its measurement, relative to their sum, in the median image


@dataclass(frozen=True)
class Diagnosis:
    """What an attack must allow for. The defaults describe our own networks."""

    normalised: bool = False  # the outputs are probabilities or their logarithms
    randomised: bool = False


def diagnose(runner: Runner, x: Tensor) -> Diagnosis:
    """Run a few images twice."""
    if runner.ours:
        return Diagnosis()
    with seeds.seeded("diagnosis", device=runner.device):
        first, untouched = runner.logits(x[:32]), _next_draws(runner.device)
        second, after = runner.logits(x[:32]), _next_draws(runner.device)
    first, second = (z.nan_to_num(0, 0, -100) for z in (first, second))
    differ = (first - second).abs().amax(1) > 1e-3 * first.std(1)  # a GPU's sums may differ in their last bits
    return Diagnosis(bool(first.logsumexp(1).abs().max() < 0.02), untouched != after or bool(differ.any()))


def _next_draws(device: torch.device) -> list[float]:
    """What PyTorch's generators would give next. They are left as they are."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        return [float(torch.rand((), device=where)) for where in (seeds.CPU, device) if where.type != "mps"]


def same_draw(f: Forward, device: torch.device, x: Tensor) -> Tensor:
    """`f(x)` with the same random numbers at every call."""
    with seeds.seeded("same draw", device=device):
        return f(x)


def _gradient(f: Forward, objective: attacks.Objective, x: Tensor) -> Tensor:
    """The objective's gradient, or zero for a model that runs but cannot be differentiated."""
    try:
        return attacks.gradient(f, objective, x)[0]
    except torch.OutOfMemoryError:
        raise
    except (attacks.NoGradient, RuntimeError):
        return torch.zeros_like(x)


def has_gradient(f: Forward, x: Tensor) -> bool:
    """Whether any of these images has a gradient to follow."""
    return bool(_gradient(f, lambda logits: logits.topk(2).values.diff()[:, 0], x).any())


def _slopes(runner: Runner, f: Forward, x: Tensor, y: Tensor, step: float, norm: str) -> Tensor:
    """For each image, how badly the gradient foretells a step along itself, and one at random. NaN if it is zero."""
    with torch.no_grad():
        rival = f(x).scatter(1, y[:, None], -math.inf).argmax(1)

    def lead(logits: Tensor) -> Tensor:
        return logits.gather(1, torch.stack([y, rival], 1)).diff()[:, 0]

    grad, errors = _gradient(f, lead, x), []
    for towards in (grad, torch.randn_like(x)):
        high, low = ((x + size * attacks.direction(towards, norm)).clamp(0, 1) for size in (step, -step))
        with torch.no_grad():
            measured, foretold = lead(f(high)) - lead(f(low)), (grad * (high - low)).flatten(1).sum(1)
        errors.append((measured - foretold).abs() / (measured.abs() + foretold.abs()))
    return torch.stack(errors, 1).masked_fill(~grad.flatten(1).any(1, keepdim=True), math.nan)


def doubted(runner: Runner, f: Forward, x: Tensor, y: Tensor, eps: float, norm: str) -> Tensor:
    """The images on which gradients cannot be trusted: all if they mostly mislead, or else those that have none."""
    step = min(eps, (1 if norm == "linf" else math.sqrt(x[0].numel())) / 255)
    half = torch.finfo(runner.dtype).bits < 32  # its rounding is as large as a random step's effect
    f = partial(same_draw, f, runner.device)
    parts = zip(x.split(runner.chunk), y.split(runner.chunk), strict=True)
    errors = torch.cat([_slopes(runner, f, runner.prepare(a), b, step, norm) for a, b in parts])
    typical = errors.nan_to_num(1).median(0).values
    return errors[:, 0].isnan() | (typical[: 1 if half else 2] > MISMATCH).any()
