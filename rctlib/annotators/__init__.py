"""Annotators: from a few labelled images to pseudo-labels for a pool."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from rctlib import catalogue, loop, models
from rctlib.annotators import cotraining, fixmatch, selftraining
from rctlib.annotators.task import Annotation, Task
from rctlib.augment import SHIFT_FLIP, Augment
from rctlib.support import hardware, tensors, values
from rctlib.support.tensors import Array

__all__ = ["Annotation", "annotate"]


def annotate(
    method: str,
    x_labelled: Array,
    y_labelled: Array,
    x_pool: Array,
    *,
    epochs: float | None = None,
    updates: int | None = None,
    model: nn.Module | Callable[[], nn.Module] | None = None,
    width: int = 32,
    batch_labelled: int = 48,
    batch_pool: int = 80,
    lr: float = 0.1,
    weight_decay: float = 5e-4,
    augment: Augment | None = SHIFT_FLIP,
    lambda1: float = 10.0,
    lambda2: float = 0.5,
    lambda3: float = 0.5,
    cotrain_eps: float = 0.02,
    difference: str = "js",
    threshold: float = 0.95,
    rounds: int = 3,
    backbone: str = catalogue.BACKBONE,
    x_monitor: Array | None = None,
    measure_every: int | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
) -> Annotation:
    """Pseudo-label `x_pool`.

    `method` is one of the paper's four, `"pre-determined"`, `"self-training"` (`rounds`,
    `threshold`), `"vanilla-co-training"` (`lambda1`) and `"deep-co-training"` (`lambda1` to
    `lambda3`, `cotrain_eps`, `difference`), or `"fixmatch"` (`threshold`), or `"pretrained"`
    (`backbone`), which uses outside data and trains no network.

    Training lasts `updates` batches (4,000 by default) or `epochs` passes over the pool; for the
    pre-determined annotator, passes over the labelled images. The network is a CNN13 of `width`
    without dropout, unless `model` gives a module to copy or a function that builds one.
    Co-training measures `curves["total_variation"]` once an epoch, on `x_monitor` or on 1,000
    images of the pool.
    """
    method = values.choice("method", method, catalogue.ANNOTATORS)
    x, pool = tensors.images(x_labelled, "x_labelled"), tensors.images(x_pool, "x_pool", allow_empty=True)
    y = tensors.labels(y_labelled, len(x), name="y_labelled")
    if x.shape[1:] != pool.shape[1:]:
        raise ValueError(
            f"labelled images have shape {tuple(x.shape[1:])}, but the pool's have {tuple(pool.shape[1:])}"
        )
    if len(y.unique()) < 2:
        raise ValueError("y_labelled must hold at least two classes")
    device, threshold = torch.device(device or hardware.default_device()), values.share("threshold", threshold)
    if method == "pretrained":
        from rctlib.annotators import pretrained

        return pretrained.pretrained(x, y, pool, backbone=backbone, seed=seed, device=device)

    batch_labelled, batch_pool = values.count("batch_labelled", batch_labelled), values.count("batch_pool", batch_pool)
    alone = method == "pre-determined" or len(pool) == 0
    per_epoch = math.ceil(len(x) / (batch_labelled + batch_pool) if alone else len(pool) / batch_pool)
    task = Task(
        method=method,
        x=x.to(device),
        y=y.to(device),
        pool=pool.to(device),
        model=partial(models.cnn13, int(y.max()) + 1, width, dropout=0) if model is None else model,
        updates=loop.length(epochs, updates, per_epoch, 4000),
        batch_labelled=batch_labelled,
        batch_pool=batch_pool,
        lr=lr,
        weight_decay=weight_decay,
        augment=augment,
        measure_every=values.count("measure_every", measure_every or per_epoch),
        seed=seed,
        device=device,
        fast=fast,
    )
    if method == "fixmatch":
        return fixmatch.fixmatch(task, threshold=threshold)
    if method in ("pre-determined", "self-training"):
        rounds = 1 if method == "pre-determined" else values.count("rounds", rounds)
        return selftraining.self_training(task, rounds=rounds, threshold=threshold)
    deep = method == "deep-co-training"
    return cotraining.co_training(
        task,
        lambda1=values.number("lambda1", lambda1),
        lambda2=values.number("lambda2", lambda2) if deep else 0,
        lambda3=values.number("lambda3", lambda3) if deep else 0,
        eps=values.radius("cotrain_eps", cotrain_eps),
        difference=values.choice("difference", difference, cotraining.DIFFERENCES),
        monitor=(x if alone else pool)[:1000] if x_monitor is None else tensors.images(x_monitor, "x_monitor"),
    )
