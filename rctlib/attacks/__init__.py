"""FGSM and PGD. The perturbation and its projection stay in fp32 or better, whatever the model's precision."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib.fastpath import Forward, Runner
from rctlib.support import seeds, tensors, values

Objective = Callable[[Tensor], Tensor]  # logits to one loss for each image
Radius = float | Tensor


class NoGradient(ValueError):
    """The model's output does not depend on its input in a way that autograd can follow."""


def each(value: Tensor, x: Tensor) -> Tensor:
    """Shape one value for each image so that it broadcasts over `x`."""
    return value.view(-1, *[1] * (x.ndim - 1))


def _length(x: Tensor) -> Tensor:
    return x.square().sum(tuple(range(1, x.ndim)), keepdim=True).sqrt().clamp(min=1e-30)


def direction(gradient: Tensor, norm: str) -> Tensor:
    """The step of unit length, in `norm`, that raises the loss most."""
    if norm == "linf":
        return gradient.sign()
    # Scale first: the square of a confident model's tiny gradient would round to zero.
    gradient = gradient / each(gradient.abs().flatten(1).amax(1), gradient).clamp(min=1e-37)
    return gradient / _length(gradient)


def project(point: Tensor, x: Tensor, eps: Radius, norm: str) -> Tensor:
    """Bring `point` back to within `eps` of `x`, and into [0, 1]."""
    if norm == "linf":
        return point.clamp(x - eps, x + eps).clamp_(0, 1)
    delta = point - x
    return (x + delta * (eps / _length(delta)).clamp(max=1)).clamp_(0, 1)


def uniform_start(x: Tensor, eps: Radius, norm: str) -> Tensor:
    """A point drawn uniformly from the ball around each image, then clipped to [0, 1]."""
    if norm == "linf":
        return torch.empty_like(x).uniform_(-1, 1).mul_(eps).add_(x).clamp_(0, 1)
    reach = each(torch.rand(len(x), device=x.device), x) ** (1 / x[0].numel())
    return project(x + eps * reach * direction(torch.randn_like(x), norm), x, eps, norm)


def gradient(f: Forward, objective: Objective, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The objective's gradient with respect to the input alone, its value, and the logits."""
    with torch.enable_grad():
        point = (point.clone() if point.is_inference() else point.detach()).requires_grad_()
        logits = f(point)
        loss = objective(logits)
        grad = torch.autograd.grad(loss.sum(), point, allow_unused=True)[0] if loss.requires_grad else None
    if grad is None:
        raise NoGradient(
            "the model's output has no gradient with respect to its input, which this attack needs. "
            "The default attack of evaluate.robust_accuracy goes on without one"
        )
    return grad.nan_to_num_(0), loss.detach(), logits.detach()


def ascend(
    f: Forward, objective: Objective, x: Tensor, start: Tensor, eps: Radius, steps: int, step_size: Radius, norm: str
) -> Tensor:
    """Projected gradient ascent on `objective`, from `start`, inside the ball around `x`."""
    point = start
    for _ in range(steps):
        grad, _, _ = gradient(f, objective, point)
        point = project(direction(grad, norm).mul_(step_size).add_(point), x, eps, norm)
    return point


def cross_entropy(y: Tensor) -> Objective:
    """The objective that moves images away from the labels `y`."""
    return lambda logits: F.cross_entropy(logits, y, reduction="none")


def pgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    eps: float,
    steps: int = 10,
    step_size: float | None = None,
    norm: str = "linf",
    restarts: int = 1,
    random_start: bool = True,
    seed: int | None = None,
    fast: bool = True,
) -> Tensor:
    """Adversarial images by projected gradient descent (Madry et al., 2018).

    `norm` is `"linf"` or `"l2"`, and `step_size` defaults to 2.5·eps/steps. Over several
    `restarts` each image keeps its worst result: a mistake first, then the highest loss.
    The model is attacked in eval mode and left as it was. Without a `seed`, the start
    comes from PyTorch's global generator. Images in half precision come back as float32,
    because their own type is too coarse to stay in the ball.
    """
    eps, steps = values.radius("eps", eps, norm), values.count("steps", steps)
    size = 2.5 * eps / steps if step_size is None else values.radius("step_size", step_size, norm)
    restarts, x = values.count("restarts", restarts), tensors.images(x)
    if not x.is_floating_point():
        raise ValueError("x must hold floats in [0, 1] to be attacked. Divide by 255")
    runner = Runner(model, x, fast=fast)
    y = tensors.labels(y, len(x), runner.classes)

    def attack(f: Forward, x: Tensor, y: Tensor) -> Tensor:
        loss = cross_entropy(y)
        starts = (uniform_start(x, eps, norm) if random_start else x for _ in range(restarts))
        points = [ascend(f, loss, x, start, eps, steps, size, norm) for start in starts]
        if restarts == 1:
            return points[0]
        harm = [loss(z).cpu().double() + 1e9 * z.argmax(1).ne(y).cpu() for z in map(runner.logits, points)]
        return torch.stack(points)[torch.stack(harm).argmax(0), torch.arange(len(x))]

    with runner.frozen() as f, nullcontext() if seed is None else seeds.seeded(seed, device=runner.device):
        out = torch.empty_like(x, dtype=torch.promote_types(x.dtype, torch.float32))
        for images, labels, result in zip(*(t.split(runner.chunk) for t in (x, y, out)), strict=True):
            result.copy_(attack(f, runner.prepare(images), labels.to(runner.device, copy=True)))
    return out


def fgsm(model: nn.Module, x: Tensor, y: Tensor, *, eps: float, fast: bool = True) -> Tensor:
    """Adversarial images by one signed step of size `eps` (Goodfellow et al., 2015)."""
    return pgd(model, x, y, eps=eps, steps=1, step_size=eps, random_start=False, fast=fast)
