"""Self-training. With one round it is the pre-determined annotator."""

import dataclasses
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import loop
from rctlib.annotators.task import Annotation, Task
from rctlib.sampling import Shuffled
from rctlib.support.tensors import pixels


def self_training(task: Task, *, rounds: int, threshold: float) -> Annotation:
    """After each round, pool images above `threshold` join the training set and keep their label."""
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

    curves = loop.fit(
        f.model,
        draw,
        lambda x, y: F.cross_entropy(f(x), y),
        loop.Schedule(task.updates, task.lr, task.weight_decay, loop.cosine(per_round)),
        title=f"Training ({task.method})",
        seed=task.seed,
        measure_every=task.measure_every,
        measure=lambda: {"recruited": int((y[n:] >= 0).sum())},
        state={"labels": y, "confident": confident},
        static=f.foldable and n >= task.batch_labelled + task.batch_pool,
    )
    result = task.annotation(f, curves)
    probabilities = torch.where(y[n:, None].cpu() >= 0, confident.cpu(), result.probabilities)
    return dataclasses.replace(result, labels=probabilities.argmax(1), probabilities=probabilities)
