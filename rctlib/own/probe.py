"""Label a pool from frozen features: a linear discriminant, fitted again with the pool's own soft labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib.own import scores, trust
from rctlib.support import progress

ROUNDS = 3  # of fitting with the pool
FOLDS = 10
WEIGHT = 5  # of a labelled image, against one of the pool


def _discriminant(z: Tensor, scatter: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    """Weights and bias for Gaussian classes that share a covariance. `members` is each row's weight in each class."""
    counts, total, width = members.sum(0), members.sum(), z.shape[1]
    means = members.T @ z / counts.clamp(min=1e-6)[:, None]
    shrinkage = (0.1 / width + 0.5 / total) * torch.eye(width)  # for rows of unit length
    weight = torch.linalg.solve((scatter - means.T @ (counts[:, None] * means)) / total + shrinkage, means.T).T
    return weight, torch.where(counts > 0, -(weight * means).sum(1) / 2, -torch.inf)


def fit(z: Tensor, y: Tensor, classes: int, usable: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Calibrated probabilities for the rows of `z` after the labelled ones, and a guess for each labelled row.

    The guesses come from cross-validation, in which a tenth of the labelled rows at a time joins the pool.
    It also decides whether to learn from the pool at all. Of the pool, only the `usable` rows are learnt from.
    """
    n, taken = len(y), torch.cat([torch.ones(len(y), dtype=torch.bool), usable])
    z = F.normalize(z - z[taken].mean(0))
    scatter = z[taken].T @ z[taken]

    def logits(known: Tensor) -> list[Tensor]:
        """From the labels of the rows `known` alone, and with the pool."""
        given, labelled = F.one_hot(y[known], classes).float(), z[known].T @ z[known]
        alone = pooled = F.linear(z, *_discriminant(z[known], labelled, given))
        for _ in range(ROUNDS):
            members = (pooled.softmax(1) * taken[:, None]).index_copy_(0, known, WEIGHT * given)
            pooled = F.linear(z, *_discriminant(z, scatter + (WEIGHT - 1) * labelled, members)) + members.sum(0).log()
        return [alone, pooled]

    fold, unseen = (y * n + scores.ranks(y, seed, "folds")).argsort().argsort() % FOLDS, torch.empty(2, n, classes)
    with progress.resumable("Cross-validating", min(n, FOLDS), None) as steps:
        for step in steps:
            out = fold == step
            unseen[:, out] = torch.stack([each[:n][out] for each in logits((~out).nonzero()[:, 0])])
    alone, pooled = (scores.balanced(each.argmax(1) == y, y) for each in unseen)
    choice = int(pooled >= alone - (alone - alone.interval[0]) / 2)  # the pool has the benefit of one standard error
    final = logits(torch.arange(n))[choice][n:]
    return trust.calibrated(final, unseen[choice], y), unseen[choice].argmax(1)
