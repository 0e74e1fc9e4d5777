"""A linear probe on frozen features, then label propagation. Not in the paper; uses outside data."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import catalogue
from rctlib.annotators import features
from rctlib.annotators.task import Annotation, Method, Task
from rctlib.support import progress, seeds
from rctlib.support.settings import option

DECAYS = (1e-3, 1e-2, 1e-4)  # for the probe; of equally good ones, the first is taken
SMOOTHING = (0.0, 0.5, 0.7, 0.9)  # the weight of the neighbours; 0 is the probe alone
NEIGHBOURS = 10
GROUP = 50_000  # neighbours are sought among so many pool images at a time, so that time is linear


@torch.enable_grad()
def probe(z: Tensor, y: Tensor, classes: int, decay: float) -> tuple[Tensor, Tensor]:
    """Weights and bias of a logistic regression."""
    weight, bias = z.new_zeros(classes, z.shape[1]).requires_grad_(), z.new_zeros(classes).requires_grad_()
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = F.cross_entropy(F.linear(z, weight, bias), y) + decay * weight.square().sum()
        loss.backward()
        return loss

    optimiser.step(closure)
    return weight.detach(), bias.detach()


def nearest(z: Tensor) -> Tensor:
    """Each row's nearest other rows, by cosine."""
    z, k = F.normalize(z), min(NEIGHBOURS + 1, len(z))
    return torch.cat([(block @ z.T).topk(k).indices[:, 1:] for block in z.split(512)])


def propagate(prior: Tensor, neighbours: Tensor, smoothing: float, known: Tensor, y: Tensor) -> Tensor:
    """Mix each image's probabilities with its neighbours', ten times. Rows `known` keep their labels `y`."""
    current = prior.clone()
    for _ in range(10 if smoothing else 0):
        current[known] = F.one_hot(y, prior.shape[1]).to(prior)
        current = prior.lerp(F.embedding_bag(neighbours, current, mode="mean"), smoothing)
    return current


def pretrained(x: Tensor, y: Tensor, pool: Tensor, *, backbone: str, seed: int, device: torch.device) -> Annotation:
    """Label the pool. The decay and the smoothing are chosen by holding out each tenth of the labels in turn."""
    z, z_pool = features.extract([x, pool], backbone, device)
    z, y, classes = z.to(device).float(), y.to(device), int(y.max()) + 1
    centre, spread = z.mean(0), z.std(0).mean().clamp(min=1e-6)
    z, everyone = (z - centre) / spread, torch.arange(len(y), device=device)
    order = seeds.permutation(len(y), seed, "folds").to(device)
    order = order[y[order].argsort(stable=True)]
    folds = [(order[i::10], everyone[~torch.isin(everyone, order[i::10])]) for i in range(min(10, len(y)))]

    groups = z_pool.tensor_split(max(1, math.ceil(len(pool) / GROUP)))

    def graph(group: Tensor) -> tuple[Tensor, Tensor]:
        nodes = torch.cat([z, (group.to(device) - centre) / spread])
        return nodes, nearest(nodes)

    nodes, neighbours = first = graph(groups[0])
    right = torch.zeros(len(DECAYS), len(SMOOTHING))
    with progress.resumable("Choosing a probe", len(DECAYS) * len(folds), {"right": right}) as steps:
        for step in steps:
            row, (held, kept) = step // len(folds), folds[step % len(folds)]
            prior = F.linear(nodes, *probe(z[kept], y[kept], classes, DECAYS[row])).softmax(1)
            for column, smoothing in enumerate(SMOOTHING):
                guess = propagate(prior, neighbours, smoothing, kept, y[kept])[held].argmax(1)
                right[row, column] += int((guess == y[held]).sum())
    row, column = divmod(int(right.argmax()), len(SMOOTHING))
    fitted, labelled = probe(z, y, classes, DECAYS[row]), []
    for number, group in enumerate(groups):
        nodes, neighbours = graph(group) if number else first
        prior = F.linear(nodes, *fitted).softmax(1)
        labelled.append(propagate(prior, neighbours, SMOOTHING[column], everyone, y)[len(y) :].cpu())
    probabilities = torch.cat(labelled)
    curves = {"smoothing": list(SMOOTHING), "held_out_accuracy": (right[row] / len(y)).tolist()}
    return Annotation("pretrained", probabilities.argmax(1), probabilities, None, curves)


@dataclass(frozen=True)
class Pretrained(Method):
    """A probe on the frozen features of `backbone`, a Hugging Face model or a folder. It uses outside data."""

    name = "pretrained"
    trains = False
    backbone: str = option(lambda _, value: str(value), catalogue.BACKBONE)

    def label(self, task: Task) -> Annotation:
        x, y, pool = task.x.cpu(), task.y.cpu(), task.pool.cpu()
        return pretrained(x, y, pool, backbone=self.backbone, seed=task.seed, device=task.device)
