"""Two questions put to the labelled images before training: is mirroring safe, and does the pool do harm?

The judge is a ridge regression on random convolutional features. It takes seconds, and gives
each image the verdict of a fit without that image, exactly.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib.own import scores
from rctlib.support import seeds, tensors

IMAGES = 1500  # the most labelled images that the judge sees, and the most of the pool
FILTERS = 64
RIDGE = 0.1


def features(x: Tensor) -> Tensor:
    """Responses to random 5×5 filters, averaged over the whole image and over each ninth of it."""
    with seeds.seeded("judge"):
        filters = F.interpolate(torch.randn(FILTERS, 1, 3, 3), size=5, mode="bilinear")
        filters = (filters - filters.mean((2, 3), keepdim=True) * 0.9) * (1 + torch.randn(FILTERS, x.shape[1], 1, 1))
    rows = []
    for block in x.split(128):
        block = F.adaptive_avg_pool2d(tensors.pixels(block), (min(32, x.shape[2]), min(32, x.shape[3]))) - 0.5
        maps = F.conv2d(F.pad(block, (2, 2, 2, 2), "replicate"), filters).relu_()
        whole = (maps.mean((2, 3)), maps.amax((2, 3)))
        rows.append(torch.cat([*whole, *whole, F.adaptive_avg_pool2d(maps, 3).flatten(1)], 1).sqrt())
    return torch.cat(rows)


def _left_out(z: Tensor, targets: Tensor, *queries: Tensor) -> list[Tensor]:
    """The class given to row i of each query by a fit to all of `z` but its row i. Classes weigh the same."""
    centre, spread = z.mean(0), z.std(0) + 1e-3

    def kernel(rows: Tensor) -> Tensor:
        distances = torch.cdist((rows - centre) / spread, (z - centre) / spread)
        return torch.exp(-distances.double().square() / (4 * z.shape[1]))

    y = targets.argmax(1)
    crowd = y.bincount()[y].double()
    inverse = torch.linalg.inv(kernel(z) + torch.diag(RIDGE * crowd / crowd.mean()))
    alpha, answers = inverse @ targets.double(), []
    for k in map(kernel, queries):
        own = (k * inverse[: len(k)]).sum(1) / inverse.diagonal()[: len(k)]
        answers.append((k @ alpha - own[:, None] * alpha[: len(k)]).argmax(1))
    return answers


def _worse(before: Tensor, after: Tensor) -> float:
    """By how many standard errors the verdicts `after` are worse than those `before` (McNemar)."""
    lost, won = int((before & ~after).sum()), int((after & ~before).sum())
    return (lost - won) / math.sqrt(lost + won or 1)


def mirroring_is_safe(x: Tensor, y: Tensor) -> bool:
    """Whether mirrored images are told apart about as well as the images themselves: overall, and in every class."""
    some = scores.sample(y, IMAGES, "mirror")
    z, y = features(x[some]), y[some]
    plain, mirrored = (guess == y for guess in _left_out(z, F.one_hot(y), z, features(x[some].flip(3))))

    def ruined(rows: Tensor, errors: float, left: float) -> bool:
        return _worse(plain[rows], mirrored[rows]) >= errors and bool(mirrored[rows].sum() <= left * plain[rows].sum())

    # There are many classes, so one of them needs stronger evidence than the whole does.
    return not (ruined(y >= 0, 1.5, 3 / 4) or any(ruined(y == k, 3, 1 / 3) for k in y.unique()))


def pool_does_harm(x: Tensor, targets: Tensor, labelled: int, pool: Tensor, accuracy: float = 1) -> bool:
    """Whether the rows `pool` make the judge clearly worse on the first `labelled` rows.

    So weak a judge misses some harm, so labels whose `accuracy` is clearly below its own count as harmful too.
    """
    y = targets[:labelled].argmax(1)
    some = scores.sample(y, IMAGES, "pool")
    more = pool[seeds.permutation(len(pool), "pool")[: min(IMAGES, math.ceil(len(pool) * len(some) / labelled))]]
    z, rows = features(x[some]), torch.cat([some, more])
    (alone,), (helped,) = (
        _left_out(z, targets[some], z),
        _left_out(torch.cat([z, features(x[more])]), targets[rows], z),
    )
    right = alone == y[some]
    return accuracy < 0.9 * scores.balanced(right, y[some]) or _worse(right, helped == y[some]) >= 2
