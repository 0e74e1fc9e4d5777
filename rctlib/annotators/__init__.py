"""Annotators: from a few labelled images to pseudo-labels for a pool."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from rctlib import loop, models
from rctlib.annotators.cotraining import DeepCoTraining, VanillaCoTraining
from rctlib.annotators.fixmatch import FixMatch
from rctlib.annotators.pretrained import Pretrained
from rctlib.annotators.selftraining import PreDetermined, SelfTraining
from rctlib.annotators.task import Annotation, Method, Task, Training
from rctlib.augment import SHIFT_FLIP, Augment
from rctlib.support import hardware, tensors, values
from rctlib.support.tensors import Array

__all__ = ["annotate", "Annotation", "Method", "Task", "Training"]
__all__ += ["PreDetermined", "SelfTraining", "VanillaCoTraining", "DeepCoTraining", "FixMatch", "Pretrained"]


def annotate(
    method: Method | str,
    x_labelled: Array,
    y_labelled: Array,
    x_pool: Array,
    *,
    epochs: float | None = None,
    updates: int | None = None,
    model: nn.Module | Callable[[], nn.Module] | None = None,
    width: int = 32,
    augment: Augment | None = SHIFT_FLIP,
    x_monitor: Array | None = None,
    measure_every: int | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    fast: bool = True,
    **settings: Any,
) -> Annotation:
    """Pseudo-label `x_pool`. `method` is an annotator or its name; `settings` are its own, or those of `Training`.

    Training lasts `updates` batches (4,000 by default) or `epochs` passes over the pool; for the
    pre-determined annotator, passes over the labelled images. The network is a CNN13 of `width`
    without dropout, unless `model` gives a module to copy or a function that builds one.
    Co-training measures `curves["total_variation"]` once an epoch, on `x_monitor` or on 1,000
    images of the pool.
    """
    method = Method.take(method, settings)
    x, pool = tensors.images(x_labelled, "x_labelled"), tensors.images(x_pool, "x_pool", allow_empty=True)
    y = tensors.labels(y_labelled, len(x), name="y_labelled")
    if x.shape[1:] != pool.shape[1:]:
        raise ValueError(
            f"labelled images have shape {tuple(x.shape[1:])}, but the pool's have {tuple(pool.shape[1:])}"
        )
    if len(y.unique()) < 2:
        raise ValueError("y_labelled must hold at least two classes")
    training, device = Training(**settings), torch.device(device or hardware.default_device())
    alone = len(pool) == 0 or not method.learns_from_pool
    batch = training.batch_pool + training.batch_labelled * alone
    per_epoch = math.ceil(len(x if alone else pool) / batch)
    task = Task(
        method=method.name,
        x=x.to(device),
        y=y.to(device),
        pool=pool.to(device),
        monitor=(x if alone else pool)[:1000] if x_monitor is None else tensors.images(x_monitor, "x_monitor"),
        model=partial(models.cnn13, int(y.max()) + 1, width, dropout=0) if model is None else model,
        updates=loop.length(epochs, updates, per_epoch, 4000),
        augment=augment,
        measure_every=values.count("measure_every", measure_every or per_epoch),
        seed=seed,
        device=device,
        fast=fast,
        **settings,
    )
    return method.label(task)
