"""How far a pool's labels can be trusted: calibration, images of none of the classes, and what to label next."""

import math

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn import functional as F

ASKED = 50  # images that are suggested for labelling
CANDIDATES = 1000  # the least certain images, among which those are chosen
NEIGHBOURS, PEERS = 10, 5000  # of an image, and the most pool images among which they are sought


def calibrated(logits: Tensor, unseen: Tensor, y: Tensor) -> Tensor:
    """Probabilities from `logits`, at the temperature at which confidence best foretells a right label.

    That is judged on `unseen`, the logits of images of the classes `y` whose labels the annotator was not given.
    Each class weighs as much as it seems to in `logits`. Half an image's doubt keeps a few right answers from
    being taken for certainty.
    """
    expected = logits.argmax(1).bincount(minlength=logits.shape[1]) + 1
    weights, right = expected[y] / y.bincount()[y], (unseen.argmax(1) == y).float()
    targets, scales = (right * len(y) + 0.5) / (len(y) + 1), torch.logspace(-3, 2, 101)
    losses = [
        F.binary_cross_entropy((s * unseen).softmax(1).amax(1).clamp(max=1 - 1e-6), targets, weights) for s in scales
    ]
    return (scales[torch.stack(losses).argmin()] * logits).softmax(1)


def _apart(z: Tensor, pool: Tensor) -> Tensor:
    """Which rows of `pool` lie in a group that is unusually much nearer to itself than to any labelled row of `z`."""
    step = len(pool) // PEERS + 1
    if len(pool) <= 5 * NEIGHBOURS:
        return torch.zeros(len(pool), dtype=torch.bool)
    near = [torch.cdist(rows, pool[::step]).topk(NEIGHBOURS + 1, largest=False) for rows in pool.split(512)]
    distances, neighbours = (torch.cat(part)[:, 1:] for part in zip(*near, strict=True))
    gap = torch.cat([torch.cdist(rows, z).amin(1) for rows in pool.split(512)]).square() - distances.square().mean(1)
    deviation = 1.48 * (gap - gap.median()).abs().median()  # a standard deviation that strangers do not inflate
    wide = gap > (gap.median() + 2 * deviation).clamp(min=0)
    return wide & (wide[::step][neighbours].sum(1) >= NEIGHBOURS / 2)


def foreign(z: Tensor, y: Tensor, pool: Tensor) -> Tensor:
    """Which rows of `pool` are further from every class than 99% of the labelled rows `z` are.

    For a row in a group that lies apart from all labelled rows, further than half of them is enough.
    A distance is to a class's mean, in units of its spread. It allows for the noise in the mean of a
    rare class, and a labelled row is measured against the mean of the others.
    """
    y, rows = y.unique(return_inverse=True)[1], torch.arange(len(y))
    counts = y.bincount().float()
    if (judges := counts[y] > 1).sum() < len(counts) + 2:
        return torch.zeros(len(pool), dtype=torch.bool)
    means = F.one_hot(y).float().T @ z / counts[:, None]
    inside, outside = (torch.cdist(part, means).square() / (1 + 1 / counts) + 1e-9 for part in (z, pool))
    own = inside[rows, y] = inside[rows, y] * ((counts + 1) / (counts - 1).clamp(min=1))[y]
    spread = (y.bincount(own * judges) + 5 * own[judges].mean()) / (y.bincount(judges.float()) + 5)
    usual, n = (inside / spread).amin(1)[judges], int(judges.sum())
    normal = usual.mean() + stdtrit(n - len(counts), 0.998) * math.sqrt(1 + 1 / n) * usual.std()  # for few labels
    far = (outside / spread).amin(1)
    alone = far > max(normal, usual.quantile(0.99, interpolation="higher"))
    return alone | ((far > usual.median()) & _apart(z, pool))


def worth_labelling(probabilities: Tensor, pool: Tensor, usable: Tensor) -> Tensor:
    """Rows of `pool` to label next, best first: each is like many doubtful rows that the ones before it are not."""
    first, second = probabilities.topk(2).values.T
    doubt = 1 - first + second
    rows = usable.nonzero()[:, 0]
    rows = rows[doubt[rows].argsort(descending=True, stable=True)[:CANDIDATES]]
    z = F.normalize(pool[rows] - pool.mean(0))
    likeness, doubt, chosen = z @ z.T, doubt[rows] + 1e-6, list[int]()
    covered = torch.zeros(len(rows))
    for _ in range(min(ASKED, len(rows))):
        gain = doubt * ((likeness - covered).clamp(min=0) @ doubt)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        covered = covered.maximum(likeness[chosen[-1]])
    return rows[chosen]
