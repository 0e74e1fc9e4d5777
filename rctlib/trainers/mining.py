"""Lipschitz training, with hard mining (Prach, 2024) or without."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rctlib import fastpath, loop, losses
from rctlib.fastpath import Runner
from rctlib.models import aol
from rctlib.sampling import PriorityQueue, Shuffled
from rctlib.support import tensors, values
from rctlib.support.settings import Settings, one_of, option
from rctlib.support.tensors import Array, pixels
from rctlib.trainers.method import Trained


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    """With `sampling="priority"`, each batch is the examples with the highest last loss − `alpha` · epoch.

    `"uniform"` shuffles. `lr` is the peak of a one-cycle schedule; 0 takes the post's 0.14 with the
    queue and 0.08 without.
    """

    sampling: str = option(one_of(["priority", "uniform"]))
    epochs: int = option(values.count, 64)
    alpha: float = option(values.number, 0.1)
    batch_size: int = option(values.count, 256)
    lr: float = option(values.number, 0.0)

    def check(self) -> None:
        if self.sampling == "uniform":
            self.forget("alpha")


def lipschitz(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    sampling: str = "priority",
    lr: float | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
    **settings: Any,
) -> Trained:
    """Train a 1-Lipschitz `model` in place for a margin of √2, which certifies radius 1. See `Sampling`."""
    s, mining, images = Sampling(sampling=sampling, lr=lr or 0, **settings), sampling == "priority", tensors.images(x)
    per_epoch, rate = math.ceil(len(images) / s.batch_size), s.lr or (0.14 if mining else 0.08)
    schedule = loop.Schedule(s.epochs * per_epoch, rate, 0, loop.one_cycle(s.epochs, per_epoch), nesterov=True)

    with loop.placed(model, device) as device:
        inputs, network, ours = images.to(device), model, fast and fastpath.is_aol(model)
        if ours and isinstance(model, aol.AOLMLP) and model.basis is not None and len(model.basis) <= model.size**2:
            # Nothing is augmented, so a narrow model's fixed projection is needed once only.
            inputs = torch.cat([model.embed(pixels(block).to(model.basis)) for block in inputs.split(1024)])
            network = model.layers
        f = Runner(network, inputs, training=True, updates=schedule.updates, fast=fast)
        labels = tensors.labels(y, len(images), f.classes).to(device)
        sampler = (PriorityQueue if mining else Shuffled)(len(images), s.batch_size, seed, device)
        state = {"draws": torch.zeros(len(images), dtype=torch.long, device=device)}
        if isinstance(sampler, PriorityQueue):
            state |= {"priority": sampler.priority, "shortlist": sampler.shortlist}

        def draw(step: int) -> loop.Batch:
            index = sampler(step)
            state["draws"].index_add_(0, index, torch.ones_like(index))
            return index, torch.full((), s.alpha * (step // per_epoch), dtype=torch.float64, device=device)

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
