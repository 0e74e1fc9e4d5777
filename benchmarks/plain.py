"""Plain fp32 baselines, straight from the equations, for the methods that no peer implements."""

import heapq
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _js(a: Tensor, b: Tensor) -> Tensor:
    log_m = ((a.softmax(1) + b.softmax(1)) / 2).log()
    return sum((F.kl_div(log_m, z.softmax(1), reduction="batchmean") for z in (a, b)), log_m.new_zeros(())) / 2


def deep_co_training(pair: nn.ModuleList, x: Tensor, y: Tensor, pool: Tensor, labelled: int, unlabelled: int) -> None:
    """One pass over the pool."""
    optimiser = torch.optim.SGD(pair.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    for x_u in pool.split(unlabelled):
        loss, agreeing = x.new_zeros(()), []
        for f, peer in (tuple(pair), tuple(pair)[::-1]):
            index = torch.randint(len(x), (labelled,))
            images = torch.cat([x[index], x_u]).requires_grad_()
            logits = f.eval()(images)
            target = torch.cat([y[index], logits[labelled:].argmax(1)])
            (grad,) = torch.autograd.grad(F.cross_entropy(logits, target), images)
            adversarial = (images + 0.02 * grad.sign()).clamp(0, 1).detach()
            z, shown = f.train()(images.detach()), peer.train()(adversarial)
            loss = loss + F.cross_entropy(z[:labelled], y[index])
            loss = loss + 0.5 * _js(z[:labelled], shown[:labelled]) + 0.5 * _js(z[labelled:], shown[labelled:])
            agreeing.append(z[labelled:])
        optimiser.zero_grad()
        (loss + 10 * _js(*agreeing)).backward()
        optimiser.step()


def aol_with_heap(features: Tensor, y: Tensor, depth: int, epochs: int, batch: int) -> None:
    """Hard mining on centred, flattened and, if narrow, already projected images."""
    weights = [torch.eye(features.shape[1], device=y.device, requires_grad=True) for _ in range(depth)]
    optimiser = torch.optim.SGD(weights, lr=0.01, momentum=0.9, nesterov=True)
    heap = [(-math.inf, i) for i in range(len(y))]
    for step in range(epochs * len(y) // batch):
        index = [heapq.heappop(heap)[1] for _ in range(batch)]
        h = features[index]
        for layer, w in enumerate(weights):
            if layer:
                first, second = h.view(batch, -1, 2).unbind(2)
                h = torch.stack([torch.maximum(first, second), torch.minimum(first, second)], 2).flatten(1)
            h = F.linear(h, w / ((w.T @ w).abs().sum(0) + 1e-6).sqrt())
        scores = (h[:, :10] - math.sqrt(2) * F.one_hot(y[index], 10)) / 0.25
        loss = 0.25 * F.cross_entropy(scores, y[index], reduction="none")
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()
        for i, value in zip(index, loss.tolist(), strict=True):
            heapq.heappush(heap, (0.1 * (step * batch // len(y)) - value, i))
