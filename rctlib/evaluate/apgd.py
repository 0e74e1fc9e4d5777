"""Attacks for evaluation. They ask only whether an image can be broken, and drop it once it is."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import attacks, losses
from rctlib.attacks import each
from rctlib.fastpath import Forward, Runner

State = dict[str, Tensor]  # one row for each image that still stands
Loss = Callable[[Tensor, Tensor], Tensor]  # logits and the images' positions in the search


class Search:
    """One attack on images that are classified correctly when clean.

    Gradients may come from the fast path. Whether a point is a mistake is decided in fp32.
    """

    def __init__(self, runner: Runner, f: Forward, x: Tensor, y: Tensor, clean: Tensor, eps: float, norm: str) -> None:
        self.runner, self.f, self.y, self.clean, self.eps, self.norm = runner, f, y, clean, eps, norm
        self.scale = clean.std(1).clamp(min=1e-30)
        start = attacks.uniform_start(x, eps, norm)
        self.state: State = {"index": torch.arange(len(x), device=x.device), "x": x, "point": start}

    def plain_cross_entropy(self, logits: Tensor, index: Tensor) -> Tensor:
        """The loss of the paper's PGD."""
        return F.cross_entropy(logits, self.y[index], reduction="none")

    def cross_entropy(self, logits: Tensor, index: Tensor) -> Tensor:
        """Cross-entropy in units of each image's clean logits, so that it cannot saturate."""
        return self.plain_cross_entropy(logits / self.scale[index, None], index)

    def towards(self, rank: int) -> Loss:
        """The lead of each image's `rank`-th likeliest wrong class over its true one, in those units."""
        rivals = self.clean.scatter(1, self.y[:, None], -math.inf).topk(rank).indices[:, -1:]
        pairs = torch.cat([self.y[:, None], rivals], 1)
        return lambda logits, index: logits.gather(1, pairs[index]).diff()[:, 0] / self.scale[index]

    def drop_broken(self, suspects: Tensor) -> bool:
        """Drop those of the suspects whose current point is a mistake. Say whether any image stands."""
        s = self.state
        logits = self.runner.logits(s["point"][suspects])
        broken = suspects[(logits.argmax(1) != self.y[s["index"][suspects]]) | logits.isnan().any(1)]
        if len(broken):
            keep = torch.ones_like(s["index"], dtype=torch.bool).index_fill_(0, broken, False)
            s.update({name: rows[keep] for name, rows in s.items()})
        return len(s["index"]) > 0

    def probe(self, loss: Loss) -> bool:
        """Take the loss and its gradient at the current points, and drop the broken images."""
        s, parts = self.state, []
        for chunk in self.runner.chunks(n := len(s["index"])):
            objective = lambda logits, index=s["index"][chunk]: loss(logits, index)  # noqa: E731
            parts.append(attacks.gradient(self.f, objective, s["point"][chunk]))
        s["grad"], s["loss"], logits = (torch.cat(column)[:n] for column in zip(*parts, strict=True))
        rounding = 0.01 * self.scale[s["index"]] * self.runner.bf16
        safe = losses.margin(logits, self.y[s["index"]]) > rounding
        return self.drop_broken((~safe).nonzero()[:, 0])

    def survivors(self) -> Tensor:
        """Positions of the images that withstood every point, the last included."""
        self.drop_broken(torch.arange(len(self.state["index"]), device=self.y.device))
        return self.state["index"]

    def stepped(self, size: float | Tensor) -> Tensor:
        """The current points after one projected step."""
        s = self.state
        moved = attacks.direction(s["grad"], self.norm).mul_(size).add_(s["point"])
        return attacks.project(moved, s["x"], self.eps, self.norm)

    def pgd(self, steps: int, step_size: float) -> Tensor:
        """PGD with a fixed step, from a uniform start."""
        for _ in range(steps):
            if not self.probe(self.plain_cross_entropy):
                break
            self.state["point"] = self.stepped(step_size)
        return self.survivors()

    def apgd(self, steps: int, loss: Loss) -> Tensor:
        """Auto-PGD (Croce and Hein, 2020): momentum, and a step that halves when progress stalls."""
        s = self.state
        if not self.probe(loss):
            return s["index"]
        s |= {"previous": s["point"], "size": torch.full_like(s["loss"], 2 * self.eps)}
        s |= {f"best_{name}": s[name] for name in ("point", "grad", "loss")}
        s |= {"gains": torch.zeros_like(s["loss"]), "reviewed_loss": torch.full_like(s["loss"], -math.inf)}
        since, period = 0, 0.22
        for step in range(steps):
            inertia = 0.25 if step else 0.0
            point = self.stepped(each(s["size"], s["x"])).lerp_(2 * s["point"] - s["previous"], inertia)
            s |= {"previous": s["point"], "point": attacks.project(point, s["x"], self.eps, self.norm)}
            s["last_loss"] = s["loss"]
            if not self.probe(loss):
                return s["index"]
            s["gains"] = s["gains"] + (s["loss"] > s["last_loss"])
            better = s["loss"] > s["best_loss"]
            for name in ("point", "grad", "loss"):
                s[f"best_{name}"] = torch.where(each(better, s[name]), s[name], s[f"best_{name}"])
            since += 1
            if since >= period * steps:
                stalled = (s["gains"] < 0.75 * since) | (s["best_loss"] <= s["reviewed_loss"])
                s["size"] = torch.where(stalled, s["size"] / 2, s["size"])
                for name in ("point", "grad", "loss"):
                    s[name] = torch.where(each(stalled, s[name]), s[f"best_{name}"], s[name])
                # An image whose step was just halved is not halved again for lack of a new best.
                s |= {"gains": s["gains"] * 0, "reviewed_loss": s["best_loss"].masked_fill(stalled, -math.inf)}
                since, period = 0, max(period - 0.03, 0.06)
        s["point"] = s["best_point"]
        return self.survivors()
