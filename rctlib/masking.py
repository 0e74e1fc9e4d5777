"""The usual signs that a model's gradients are masked, so that gradient attacks overrate it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rctlib import attacks, evaluate, losses
from rctlib.fastpath import Runner
from rctlib.stats import Accuracy
from rctlib.support import seeds, tensors, values
from rctlib.support.tensors import Array

TOLERANCE = 0.02  # differences up to this share of the images are not a sign


@dataclass(frozen=True)
class Report:
    """Accuracy under four attacks, and the `signs` that they add up to."""

    many_steps: Accuracy
    one_step: Accuracy
    black_box: Accuracy
    unbounded: Accuracy

    @property
    def signs(self) -> list[str]:
        """What is suspicious, in words. It is empty for a model with useful gradients."""
        found = {
            "a large ε does not reach zero": self.unbounded > TOLERANCE,
            "one step beats many": self.one_step < self.many_steps - TOLERANCE,
            "a black-box attack beats a white-box one": self.black_box < self.many_steps - TOLERANCE,
        }
        return [sign for sign, present in found.items() if present]

    def __str__(self) -> str:
        lines = [f"{name.replace('_', ' ')}: {value.describe()}" for name, value in vars(self).items()]
        return "\n".join([*lines, f"Signs of masked gradients: {'; '.join(self.signs) or 'none'}"])


def _random_search(runner: Runner, x: Tensor, y: Tensor, eps: float, queries: int) -> Tensor:
    """Push random patches to a corner of the ball, keeping each that lowers the margin. Uses no gradient."""
    best, margin = x.clone(), losses.margin(runner.logits(x), y)
    for query in range(queries):
        if not len(left := (margin > 0).nonzero()[:, 0]):
            break
        patch = torch.ones_like(x[left], dtype=torch.bool)
        for axis in range(2, x.ndim):
            along = torch.linspace(0, 1, x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - 1 - axis))
            centre = attacks.each(torch.rand(len(left), device=x.device), x)
            patch &= (along - centre).abs() <= max(1 / x.shape[axis], 0.4 * (1 - query / queries) ** 2)
        signs = torch.randn(len(left), x.shape[1], *[1] * (x.ndim - 2), device=x.device).sign()
        trial = torch.where(patch, (x[left] + eps * signs).clamp(0, 1), best[left])
        now = losses.margin(runner.logits(trial), y[left])
        better = now <= margin[left]
        best[left[better]], margin[left[better]] = trial[better], now[better]
    return margin > 0


def check(model: nn.Module, x: Array, y: Array, *, eps: float, queries: int = 300, seed: int = 0) -> Report:
    """Attack in L∞ with PGD-20, with FGSM, with `queries` rounds of random search, and with PGD-50 at ε = 1."""
    eps, images = values.radius("eps", eps), tensors.pixels(tensors.images(x))
    many = evaluate.robust_accuracy(model, images, y, eps=eps, attack="pgd-20", seed=seed)
    runner = Runner(model, images)
    images, labels = runner.prepare(images), tensors.labels(y, len(images)).to(runner.device)
    clean, stepped = (
        runner.logits(z).argmax(1) == labels for z in (images, attacks.fgsm(model, images, labels, eps=eps))
    )
    with seeds.seeded(seed, device=runner.device):
        searched = _random_search(runner, images, labels, eps, values.count("queries", queries))
    unbounded = evaluate.robust_accuracy(model, images, labels, eps=1, attack="pgd-50", seed=seed)
    return Report(many, evaluate.share(clean & stepped, "fgsm"), evaluate.share(searched, "random search"), unbounded)
