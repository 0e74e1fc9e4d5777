"""Adversarial training with any robust loss."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import data, loop
from rctlib.augment import SHIFT_FLIP, Augment
from rctlib.fastpath import Runner
from rctlib.sampling import Shuffled
from rctlib.support import seeds, tensors, values
from rctlib.support.settings import option
from rctlib.support.tensors import Array, pixels
from rctlib.trainers.keeper import Keeper
from rctlib.trainers.method import Method, Threat, Trained


@dataclass(frozen=True, kw_only=True)
class Training(loop.Optimisation):
    """The settings that all robust losses share: those of `loop.Optimisation`, and these.

    The attack takes `steps` steps, and ε grows from zero over the first `eps_warmup` of training.
    `labelled_share` of each batch is drawn from the images with trusted labels. `average` is the decay of
    a running average of the weights. `keep_best` holds out a tenth of the trusted images, ends on the last
    weights within a standard error of the best on them under PGD-10, and reports a collapse as `overfitted`.
    `balance` draws every class equally often.
    """

    steps: int = option(values.count, 10)
    batch_size: int = option(values.count, 128)
    eps_warmup: float = option(values.share, 0.0)
    labelled_share: float = option(values.share, 0.0)
    average: float = option(values.share, 0.0)
    keep_best: bool = False
    balance: bool = False


def default_step_size(eps: float, steps: int, norm: str = "linf") -> float:
    """The paper's 0.007, or more where that would not cross the ball."""
    return 1.25 * eps if steps == 1 else max(0.007 if norm == "linf" else 0, 2 * eps / steps)


def _targets(y: Array, n: int, classes: int) -> Tensor:
    soft = torch.as_tensor(y)
    if soft.ndim != 2 or not soft.is_floating_point():
        return tensors.labels(y, n, classes)
    if soft.shape != (n, classes) or not (soft.min() >= 0 and (soft.sum(1) - 1).abs().max() < 1e-2):
        raise ValueError(f"soft labels must be {n}×{classes} probabilities, each row summing to 1")
    return soft.detach().float()


def _balanced(index: Tensor, y: Tensor) -> Tensor:
    """The indices, with each class's repeated until it has as many as the largest."""
    classes = [index[y[index] == label] for label in y[index].unique()]
    most = torch.arange(max(map(len, classes)), device=index.device)
    return torch.cat([members[most % len(members)] for members in classes])


def adversarial(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: float,
    method: Method | str = "trades",
    step_size: float | None = None,
    norm: str = "linf",
    epochs: float | None = None,
    labelled: int | None = None,
    augment: Augment | None = SHIFT_FLIP,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
    **settings: Any,
) -> Trained:
    """Train `model` in place to withstand perturbations up to `eps`.

    `method` is a robust loss or its name; `settings` are its own, or those of `Training`. `epochs`, passes
    over `x`, can take the place of `updates`. `y` may be soft labels, N×classes, and if only the first
    so many are trusted, `labelled` is their number.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    robust, eps, images = Method.take(method, settings), values.threat("eps", eps, norm), tensors.images(x)
    s = Training(**{"steps": 1} | settings if robust.single_step else settings)
    per_epoch = math.ceil(len(images) / s.batch_size)
    s = replace(s, updates=loop.length(epochs, settings.get("updates"), per_epoch, s.updates))
    size = default_step_size(eps, s.steps, norm) if step_size is None else values.radius("step_size", step_size, norm)
    trusted = len(images) if labelled is None else int(values.number("labelled", labelled, 1, len(images)))

    with loop.placed(model, device) as device:
        f, images = Runner(model, images, training=True, updates=s.updates, fast=fast), images.to(device)
        targets = _targets(y, len(images), f.classes).to(device)
        result, watch, first = copy.deepcopy(model) if s.average else model, None, torch.arange(trusted)
        hard, every = targets if targets.ndim == 1 else targets.argmax(1), per_epoch
        if s.keep_best or robust.keep_best:
            first, held = data.hold_out(hard[:trusted], seed=seed)
            watch = Keeper(result, images[held[:500]], hard[held[:500]], True, eps=eps, norm=norm, fast=fast)
            every = max(50, math.ceil(s.updates / 10))
        elif robust.single_step and eps:  # a collapse shows on training images too
            some = seeds.permutation(len(images), seed, "watched")[:128]
            watch = Keeper(result, images[some], hard[some], False, eps=eps, norm=norm, fast=fast)
            every = max(250, math.ceil(s.updates / 20))
        groups, sizes = [torch.cat([first, torch.arange(trusted, len(images))])], [s.batch_size]
        if s.labelled_share and trusted < len(images):
            reserved = max(1, round(s.labelled_share * s.batch_size))
            groups, sizes = [first, torch.arange(trusted, len(images))], [reserved, s.batch_size - reserved]
        groups = [_balanced(group.to(device), hard) if s.balance else group.to(device) for group in groups]
        samplers = [Shuffled(len(group), sizes[i], (seed, i), device) for i, group in enumerate(groups)]

        def draw(step: int) -> loop.Batch:
            index = torch.cat([group[sampler(step)] for group, sampler in zip(groups, samplers, strict=True)])
            batch = pixels(images[index])
            ramp = torch.full((), min(1, (step + 1) / max(1, s.eps_warmup * s.updates)), device=device)
            return f.prepare(augment(batch) if augment else batch), targets[index], ramp

        def loss(x: Tensor, y: Tensor, ramp: Tensor) -> Tensor:
            return (
                robust.loss(f, x, y, Threat(ramp * eps, s.steps, ramp * size, norm))
                if eps
                else F.cross_entropy(f(x), y)
            )

        curves = loop.fit(
            model,
            draw,
            loss,
            s.schedule(),
            title=f"Training ({robust.name})",
            seed=seed,
            measure_every=every,
            measure=watch or dict,
            state=watch.state if watch else {"best_score": torch.full((), -1.0)},  # every checkpoint has one
            average=(result, s.average) if s.average else None,
            static=f.foldable and robust.ours(),  # another's may wait for the GPU
        )
        model.load_state_dict(watch.best if watch else result.state_dict())
    return Trained(model, curves, overfitted=bool(watch and watch.overfitted(curves)))
