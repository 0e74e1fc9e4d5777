"""FixMatch (Sohn et al., 2020). It is not in the paper, and uses no outside data."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import augment, loop
from rctlib.annotators.task import Annotation, Method, Task
from rctlib.fastpath import Runner
from rctlib.support import values
from rctlib.support.settings import option


def fixmatch_loss(f: Runner, x: Tensor, y: Tensor, weak: Tensor, strong: Tensor, threshold: float) -> Tensor:
    """Cross-entropy on the labels, and on the strong view wherever the weak view is confident."""
    with f.frozen() as teacher, torch.no_grad():
        confidence, guess = teacher(f.prepare(weak)).softmax(1).max(1)
    logits = f(torch.cat([x, strong]))
    consistency = F.cross_entropy(logits[len(y) :], guess, reduction="none") * (confidence >= threshold)
    return F.cross_entropy(logits[: len(y)], y) + consistency.mean()


@dataclass(frozen=True)
class FixMatch(Method):
    """One network learns its own predictions above `threshold`. A running average of its weights labels the pool,
    by the mean over so many `views` of each image.
    """

    name = "fixmatch"
    threshold: float = option(values.share, 0.95)
    views: int = option(values.count, 1)

    def label(self, task: Task) -> Annotation:
        if task.x.ndim != 4:
            raise ValueError("fixmatch distorts images, so it needs N×C×H×W input")
        f = task.network()
        averaged = copy.deepcopy(f.model)
        pool = task.pool if len(task.pool) else task.x
        order = task.sampler(len(task.x), task.batch_labelled, 0)
        pool_order = task.sampler(len(pool), task.batch_pool, "pool")

        def draw(step: int) -> loop.Batch:
            index, unlabelled = order(step), pool[pool_order(step)]
            return task.view(task.x[index]), task.y[index], task.view(unlabelled), augment.strong(task.view(unlabelled))

        curves = task.fit(
            f.model,
            draw,
            lambda x, y, weak, strong: fixmatch_loss(f, x, y, weak, strong, self.threshold),
            task.schedule(nesterov=True),
            average=(averaged, min(0.999, 1 - 1 / max(1, 0.05 * task.updates))),
            static=f.foldable,
        )
        return task.annotation(Runner(averaged, task.x, fast=task.fast), curves, views=self.views)
