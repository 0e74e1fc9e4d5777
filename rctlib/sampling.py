"""Ways to draw a batch of indices for a given step."""

import math

import torch
from torch import Tensor

from rctlib.support import seeds


class Shuffled:
    """Passes over `range(n)`, each in a new order, cut into batches of one size."""

    def __init__(self, n: int, batch: int, seed: object, device: torch.device) -> None:
        self.n, self.batch, self.seed, self.device = n, min(batch, n), seed, device
        self.epoch, self.order = -1, torch.empty(0, dtype=torch.long, device=device)

    def __call__(self, step: int) -> Tensor:
        if self.batch == 0:
            return self.order
        epoch, offset = divmod(step * self.batch, self.n)
        if epoch != self.epoch:  # a batch may reach into the next pass
            passes = [seeds.permutation(self.n, self.seed, e) for e in (epoch, epoch + 1)]
            self.epoch, self.order = epoch, torch.cat([passes[0], passes[1][: self.batch]]).to(self.device)
        return self.order[offset : offset + self.batch]


class PriorityQueue:
    """Every example once, then always those of highest priority.

    Only drawn examples change priority. So the next `lookahead` batches all lie among the
    `lookahead · batch` highest now, and only that shortlist is searched at each step.
    """

    def __init__(self, n: int, batch: int, seed: object, device: torch.device) -> None:
        self.batch = min(batch, n)
        self.lookahead = max(32, math.isqrt(2 * n // self.batch))  # balances the two searches
        unseen = 1e12  # above any loss
        self.priority = unseen + seeds.permutation(n, seed).to(device, torch.float64)
        self.shortlist = torch.zeros(min(n, self.lookahead * self.batch), dtype=torch.long, device=device)

    def __call__(self, step: int) -> Tensor:
        if step % self.lookahead == 0:
            self.shortlist.copy_(self.priority.topk(len(self.shortlist), sorted=False).indices)
        return self.shortlist[self.priority[self.shortlist].topk(self.batch, sorted=False).indices]

    def requeue(self, index: Tensor, loss: Tensor, ageing: Tensor | float) -> None:
        """Put a batch back, with priority = loss − α · epoch."""
        self.priority[index] = loss.detach().double() - ageing
