"""Vanilla and deep co-training (Eq. 3 to 10)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import attacks, loop, losses
from rctlib.annotators.task import Annotation, Method, Task
from rctlib.fastpath import Runner
from rctlib.support import seeds, values
from rctlib.support.settings import one_of, option

Divergence = Callable[[Tensor, Tensor], Tensor]
DIFFERENCES: dict[str, Divergence] = {"js": losses.js_divergence, "cross-entropy": losses.soft_cross_entropy}
RAMP = 80 / 600  # every λ rises over this share of the schedule


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(1, len(values))  # an empty pool adds nothing


def adversarial_views(f: Runner, x: Tensor, y: Tensor, eps: float) -> Tensor:
    """Eq. 7 to 10: FGSM against `f`. Images beyond `y` are moved away from f's own prediction."""

    def objective(logits: Tensor) -> Tensor:
        return attacks.cross_entropy(torch.cat([y, logits[len(y) :].argmax(1)]))(logits)

    with f.frozen() as target:
        return attacks.ascend(target, objective, x, x, eps, 1, eps, "linf")


def loss_terms(
    f1: Runner, f2: Runner, batch: loop.Batch, eps: float | None, difference: Divergence = losses.js_divergence
) -> dict[str, Tensor]:
    """The terms of Eq. 5 and 6, for one joint loss. Without `eps`, those of Eq. 3 and 4."""
    x1, y1, x2, y2, x_u = batch
    n = len(y1)
    x1, x2 = f1.prepare(torch.cat([x1, x_u])), f2.prepare(torch.cat([x2, x_u]))
    if eps is not None:
        x1_adv, x2_adv = adversarial_views(f1, x1, y1, eps), adversarial_views(f2, x2, y2, eps)
    z1, z2 = f1(x1), f2(x2)
    terms = {
        "supervised1": F.cross_entropy(z1[:n], y1),
        "supervised2": F.cross_entropy(z2[:n], y2),
        "agreement": _mean(losses.js_divergence(z1[n:], z2[n:])),
    }
    if eps is not None:  # each network is shown the images made against its peer
        apart = difference(z1, f2(x1_adv)) + difference(z2, f1(x2_adv))
        terms |= {"labelled": _mean(apart[:n]), "unlabelled": _mean(apart[n:])}
    return terms


def co_train(task: Task, lambdas: dict[str, float], eps: float | None = None, difference: str = "js") -> Annotation:
    """Train two networks on `loss_terms`, tracking their total variation. The seed picks the annotator."""
    f1, f2 = task.network(0), task.network(1)
    orders = [task.sampler(len(task.x), task.batch_labelled, number) for number in (0, 1)]
    pool_order = task.sampler(len(task.pool), task.batch_pool, "pool")

    def draw(step: int) -> loop.Batch:
        i1, i2 = orders[0](step), orders[1](step)
        ramp = math.exp(-5 * (1 - min(1, step / (RAMP * task.updates))) ** 2)
        x1, x2, x_u = task.view(task.x[i1]), task.view(task.x[i2]), task.view(task.pool[pool_order(step)])
        return torch.full((), ramp, device=task.device), x1, task.y[i1], x2, task.y[i2], x_u

    def loss(ramp: Tensor, *batch: Tensor) -> Tensor:
        terms = loss_terms(f1, f2, batch, eps, DIFFERENCES[difference])
        supervised = terms.pop("supervised1") + terms.pop("supervised2")
        return supervised + ramp * sum(lambdas[name] * term for name, term in terms.items())

    def measure() -> dict[str, float]:
        distances = losses.total_variation(f1.logits(task.monitor), f2.logits(task.monitor))
        return {"total_variation": float(distances.mean())}

    curves = task.fit(nn.ModuleList([f1.model, f2.model]), draw, loss, measure=measure, static=f1.foldable)
    chosen, peer = (f1, f2) if seeds.derive(task.seed, "annotator") % 2 else (f2, f1)
    return task.annotation(chosen, curves, peer.model.cpu().eval())


@dataclass(frozen=True)
class VanillaCoTraining(Method):
    """Eq. 3 and 4: two networks learn the labels, and to agree on the pool with the weight `lambda1`."""

    name = "vanilla-co-training"
    lambda1: float = option(values.number, 10.0)

    def label(self, task: Task) -> Annotation:
        return co_train(task, {"agreement": self.lambda1})


@dataclass(frozen=True)
class DeepCoTraining(VanillaCoTraining):
    """Eq. 5 to 10: each network also learns from FGSM images, `cotrain_eps` away, that were made against its peer.

    `lambda2` weighs the labelled ones and `lambda3` the pool's. `difference` is `"js"` or `"cross-entropy"`.
    """

    name = "deep-co-training"
    lambda2: float = option(values.number, 0.5)
    lambda3: float = option(values.number, 0.5)
    cotrain_eps: float = option(values.threat, 0.02)
    difference: str = option(one_of(DIFFERENCES), "js")

    def label(self, task: Task) -> Annotation:
        lambdas = {"agreement": self.lambda1, "labelled": self.lambda2, "unlabelled": self.lambda3}
        return co_train(task, lambdas, self.cotrain_eps if self.lambda2 or self.lambda3 else None, self.difference)
