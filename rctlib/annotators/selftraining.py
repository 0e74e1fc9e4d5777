"""Self-training. With one round it is the pre-determined annotator."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import loop
from rctlib.annotators.task import Annotation, Method, Task
from rctlib.sampling import Shuffled
from rctlib.support import values
from rctlib.support.settings import option
from rctlib.support.tensors import pixels


def self_train(task: Task, rounds: int, threshold: float) -> Annotation:
    """Train one network for `rounds` rounds, recruiting from the pool between them."""
    f, n, per_round = task.network(), len(task.x), math.ceil(task.updates / rounds)
    y = torch.cat([task.y, task.y.new_full((len(task.pool),), -1)])  # -1: not recruited
    confident = torch.zeros(len(task.pool), f.classes, device=task.device)
    members: dict[int, tuple[Tensor, Shuffled]] = {}

    def recruit() -> None:
        probabilities = f.logits(task.pool).softmax(1).float()
        confidence, label = probabilities.max(1)
        new = (confidence > threshold) & (y[n:] < 0)
        y[n:][new], confident[new] = label[new], probabilities[new]

    def draw(step: int) -> loop.Batch:
        current, position = divmod(step, per_round)
        if current and not position:
            recruit()
        if current not in members:
            index = (y >= 0).nonzero()[:, 0]
            members[current] = index, task.sampler(len(index), task.batch_labelled + task.batch_pool, current)
        index = members[current][0][members[current][1](position)]
        x = pixels(task.x[index.clamp(max=n - 1)])
        if current and len(task.pool):
            recruited = pixels(task.pool[(index - n).clamp(min=0)])
            x = torch.where((index < n).view(-1, *[1] * (x.ndim - 1)), x, recruited)
        return task.view(x), y[index]

    curves = task.fit(
        f.model,
        draw,
        lambda x, y: F.cross_entropy(f(x), y),
        task.schedule(per_round),
        measure=lambda: {"recruited": int((y[n:] >= 0).sum())},
        state={"labels": y, "confident": confident},
        static=f.foldable and n >= task.batch_labelled + task.batch_pool,
    )
    result = task.annotation(f, curves)
    probabilities = torch.where(y[n:, None].cpu() >= 0, confident.cpu(), result.probabilities)
    return replace(result, labels=probabilities.argmax(1), probabilities=probabilities)


@dataclass(frozen=True)
class PreDetermined(Method):
    """Train on the labelled images alone, and label the pool once."""

    name = "pre-determined"
    learns_from_pool = False

    def label(self, task: Task) -> Annotation:
        return self_train(task, rounds=1, threshold=1)


@dataclass(frozen=True)
class SelfTraining(Method):
    """After each of `rounds` rounds, pool images above `threshold` join the training set and keep their label."""

    name = "self-training"
    threshold: float = option(values.share, 0.95)
    rounds: int = option(values.count, 3)

    def label(self, task: Task) -> Annotation:
        return self_train(task, self.rounds, self.threshold)
