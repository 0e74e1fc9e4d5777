"""Adversarial training (Madry, TRADES) and Lipschitz training with hard mining."""

import copy
import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import attacks, data, evaluate, fastpath, loop, losses
from rctlib.attacks import Radius
from rctlib.augment import SHIFT_FLIP, Augment
from rctlib.fastpath import Runner
from rctlib.models import aol
from rctlib.sampling import PriorityQueue, Shuffled
from rctlib.support import tensors, values
from rctlib.support.tensors import Array, pixels


@dataclass(frozen=True)
class Trained:
    """The model that was passed in, now trained and in eval mode, and what training saw."""

    model: nn.Module
    curves: loop.Curves
    overfitted: bool = False  # robustness on held-out images collapsed; the best weights were kept
    draws: Tensor | None = None  # how often each example was drawn


def madry_loss(f: Runner, x: Tensor, y: Tensor, eps: Radius, steps: int, step_size: Radius, norm: str) -> Tensor:
    """Eq. 1: cross-entropy at the worst point that PGD finds."""
    with f.frozen() as target:
        start = attacks.uniform_start(x, eps, norm)
        x_adv = attacks.ascend(target, attacks.cross_entropy(y), x, start, eps, steps, step_size, norm)
    return F.cross_entropy(f(x_adv), y)


def trades_loss(
    f: Runner, x: Tensor, y: Tensor, eps: Radius, steps: int, step_size: Radius, norm: str, trades_lambda: float
) -> Tensor:
    """Eq. 2: clean cross-entropy, plus λ times the largest divergence that PGD finds."""
    with f.frozen() as target, torch.no_grad():
        clean, start = target(x), x + 0.001 * torch.randn_like(x)
        x_adv = attacks.ascend(target, lambda z: losses.kl_divergence(clean, z), x, start, eps, steps, step_size, norm)
    logits = f(x)
    return F.cross_entropy(logits, y) + trades_lambda * losses.kl_divergence(logits, f(x_adv)).mean()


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


def adversarial(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: float,
    method: str = "trades",
    steps: int | None = None,
    step_size: float | None = None,
    norm: str = "linf",
    trades_lambda: float = 1.0,
    epochs: float | None = None,
    updates: int | None = None,
    batch_size: int = 128,
    lr: float = 0.1,
    weight_decay: float = 5e-4,
    augment: Augment | None = SHIFT_FLIP,
    eps_warmup: float = 0.0,
    labelled: int | None = None,
    labelled_share: float = 0.0,
    average: float = 0.0,
    keep_best: bool = False,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
) -> Trained:
    """Train `model` in place to withstand perturbations up to `eps`.

    `method` is `"trades"`, `"madry"`, or `"fast"`: Madry with one step and `keep_best`.
    The attack takes `steps` steps (10 by default). Training lasts `epochs` passes over `x`, or
    `updates` batches (2,500 by default). `eps` grows from zero over the first `eps_warmup` of it.

    The rest is not in the paper. `y` may be soft labels, N×classes. If only the first `labelled`
    images have trusted labels, `labelled_share` of each batch can be drawn from them. `average`
    is the decay of a running average of the weights. `keep_best` holds out a tenth of the trusted
    images, ends on the last weights within a standard error of the best on them under PGD-10, and
    reports a collapse as `overfitted`.
    """
    method = values.choice("method", method, ("trades", "madry", "fast"))
    eps = values.radius("eps", eps, norm)
    steps = values.count("steps", (1 if method == "fast" else 10) if steps is None else steps)
    size = default_step_size(eps, steps, norm) if step_size is None else values.radius("step_size", step_size, norm)
    trades_lambda, batch_size = values.number("trades_lambda", trades_lambda), values.count("batch_size", batch_size)
    eps_warmup, keep_best = values.share("eps_warmup", eps_warmup), keep_best or method == "fast"
    images = tensors.images(x)
    trusted = len(images) if labelled is None else int(values.number("labelled", labelled, 1, len(images)))
    per_epoch = math.ceil(len(images) / batch_size)
    total = loop.length(epochs, updates, per_epoch, 2500)

    with loop.placed(model, device) as device:
        f, images = Runner(model, images, training=True, updates=total, fast=fast), images.to(device)
        targets = _targets(y, len(images), f.classes).to(device)
        hard = targets if targets.ndim == 1 else targets.argmax(1)
        first, held = torch.arange(trusted), torch.arange(0)
        if keep_best:
            first, held = data.hold_out(hard[:trusted], seed=seed)
        groups, sizes = [torch.cat([first, torch.arange(trusted, len(images))])], [batch_size]
        if values.share("labelled_share", labelled_share) and trusted < len(images):
            reserved = max(1, round(labelled_share * batch_size))
            groups, sizes = [first, torch.arange(trusted, len(images))], [reserved, batch_size - reserved]
        groups = [group.to(device) for group in groups]
        samplers = [Shuffled(len(group), sizes[i], (seed, i), device) for i, group in enumerate(groups)]

        def draw(step: int) -> loop.Batch:
            index = torch.cat([group[sampler(step)] for group, sampler in zip(groups, samplers, strict=True)])
            batch = pixels(images[index])
            ramp = torch.full((), min(1, (step + 1) / max(1, eps_warmup * total)), device=device)
            return f.prepare(augment(batch) if augment else batch), targets[index], ramp

        def loss(x: Tensor, y: Tensor, ramp: Tensor) -> Tensor:
            if method == "trades":
                return trades_loss(f, x, y, ramp * eps, steps, ramp * size, norm, trades_lambda)
            return madry_loss(f, x, y, ramp * eps, steps, ramp * size, norm)

        result = copy.deepcopy(model) if values.share("average", average) else model
        best = {name: tensor.clone() for name, tensor in result.state_dict().items()} if keep_best else {}
        best_score = torch.full((), -1.0)

        def judge() -> dict[str, float]:
            x, y = images[held[:500]], hard[held[:500]]
            attack = partial(evaluate.robust_accuracy, result, x, y, eps=eps, norm=norm, fast=fast)
            score = attack(attack="pgd-10")
            best_score.clamp_(min=score)
            if (score + score.interval[1]) / 2 >= best_score:  # within about one standard error, later is better
                torch._foreach_copy_(list(best.values()), list(result.state_dict().values()))
            return {"held_out_robust": score, "held_out_one_step": attack(attack="pgd-1")}

        curves = loop.fit(
            model,
            draw,
            loss,
            loop.Schedule(total, lr, weight_decay, loop.cosine(total)),
            title=f"Training ({method})",
            seed=seed,
            measure_every=max(50, math.ceil(total / 10)) if keep_best else per_epoch,
            measure=judge if keep_best else dict,
            state={"best_score": best_score} | {f"best.{name}": tensor for name, tensor in best.items()},
            average=(result, average) if average else None,
            static=f.foldable,
        )
        model.load_state_dict(best or result.state_dict())
    # Catastrophic overfitting: PGD-10 leaves far less than it once did, or than a single step does.
    robust, one_step = (curves.get(name, [0.0]) for name in ("held_out_robust", "held_out_one_step"))
    return Trained(model, curves, overfitted=robust[-1] < max(*robust, one_step[-1]) / 2 - 0.05)


def lipschitz(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    sampling: str = "priority",
    epochs: int = 64,
    alpha: float = 0.1,
    batch_size: int = 256,
    lr: float | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
) -> Trained:
    """Train a 1-Lipschitz `model` in place for a margin of √2, which certifies radius 1.

    With `sampling="priority"`, each batch is the examples with the highest last loss − `alpha` ·
    epoch; `"uniform"` shuffles. `lr` is the peak of a one-cycle schedule: by default the post's
    0.14 with the queue and 0.08 without.
    """
    mining = values.choice("sampling", sampling, ("priority", "uniform")) == "priority"
    epochs, alpha = values.count("epochs", epochs), values.number("alpha", alpha)
    images = tensors.images(x)
    per_epoch = math.ceil(len(images) / values.count("batch_size", batch_size))
    rate = (0.14 if mining else 0.08) if lr is None else lr
    schedule = loop.Schedule(epochs * per_epoch, rate, 0, loop.one_cycle(epochs, per_epoch), nesterov=True)

    with loop.placed(model, device) as device:
        inputs, network, ours = images.to(device), model, fast and fastpath.is_aol(model)
        if ours and isinstance(model, aol.AOLMLP) and model.basis is not None and len(model.basis) <= model.size**2:
            # Nothing is augmented, so a narrow model's fixed projection is needed once only.
            inputs = torch.cat([model.embed(pixels(block).to(model.basis)) for block in inputs.split(1024)])
            network = model.layers
        f = Runner(network, inputs, training=True, fast=fast)
        labels = tensors.labels(y, len(images), f.classes).to(device)
        sampler = (PriorityQueue if mining else Shuffled)(len(images), batch_size, seed, device)
        state = {"draws": torch.zeros(len(images), dtype=torch.long, device=device)}
        if isinstance(sampler, PriorityQueue):
            state |= {"priority": sampler.priority, "shortlist": sampler.shortlist}

        def draw(step: int) -> loop.Batch:
            index = sampler(step)
            state["draws"].index_add_(0, index, torch.ones_like(index))
            return index, torch.full((), alpha * (step // per_epoch), dtype=torch.float64, device=device)

        def loss(index: Tensor, ageing: Tensor) -> Tensor:
            each = losses.offset_cross_entropy(f(inputs[index]), labels[index])
            if isinstance(sampler, PriorityQueue):
                sampler.requeue(index, each, ageing)
            return each.mean()

        title = f"Training ({sampling})"
        curves = loop.fit(
            model, draw, loss, schedule, title=title, seed=seed, measure_every=per_epoch, state=state, static=ours
        )
    return Trained(model, curves, draws=state["draws"].cpu())
