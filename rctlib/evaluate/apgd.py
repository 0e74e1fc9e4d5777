"""Attacks for evaluation. They ask only whether an image can be broken, and drop it once it is."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import attacks, losses
from rctlib.attacks import each
from rctlib.evaluate.scores import correct
from rctlib.fastpath import Forward, Runner, known

State = dict[str, Tensor]  # one row for each image that still stands
Loss = Callable[[Tensor, Tensor], Tensor]  # logits and the images' positions in the search

GRADIENT_DRAWS, VERDICT_DRAWS = 8, 32  # of a randomised model
PATIENCE = 2.0  # see `Search.drop_hopeless`
GPU_INTERVAL = 8  # the most steps between two looks at which images are broken; each look waits for the card


def interval(device: torch.device) -> int:
    """The most steps that a broken image may stay in a search."""
    return 1 if device.type == "cpu" else GPU_INTERVAL


def right(runner: Runner, x: Tensor, y: Tensor, luck: Tensor | None) -> Tensor:
    """Whether the model is right at each point.

    A randomised model must be right in more than the share `luck` of fresh draws. That is uniform over
    the images, so the mean verdict is the expected accuracy, and a point tried twice gets no second toss.
    """
    if luck is None:
        return correct(runner.logits(x), y)
    return torch.stack([correct(runner.logits(x), y) for _ in range(VERDICT_DRAWS)]).float().mean(0) > luck


class Search:
    """One attack on images that are classified correctly when clean.

    Gradients come from `f`: the fast path, or a `surrogate`. Whether a point is a mistake is decided by the
    model itself, in full precision. A model that comes with `luck` is randomised: see `right`.
    """

    def __init__(
        self,
        runner: Runner,
        f: Forward,
        x: Tensor,
        y: Tensor,
        clean: Tensor,
        eps: float,
        norm: str,
        luck: Tensor | None = None,
        surrogate: bool = False,
    ) -> None:
        self.runner, self.f, self.y, self.clean, self.eps, self.norm, self.luck = runner, f, y, clean, eps, norm, luck
        self.scale = clean.nan_to_num(0, 0, 0).std(1).clamp(min=1e-30)
        # The margin, in those units, below which `f` leaves a doubt. A randomised model is judged at the end only.
        rounds = runner.bf16 or runner.dtype != runner.precision or runner.device.type == "cuda"
        self.doubt = -math.inf if luck is not None else math.inf if surrogate else 0.01 * rounds
        self.smooth = known.is_smooth(runner.model)
        self.standing, self.probes = torch.ones_like(y, dtype=torch.bool), 0
        self.unchecked: list[tuple[Tensor, Tensor]] = []  # points and their margins, since the last look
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

    def drop_broken(self) -> bool:
        """Drop the images that have met a mistake since the last look. Say whether any is left."""
        s, (points, margins) = self.state, map(torch.stack, zip(*self.unchecked, strict=True))
        self.unchecked.clear()
        suspect, mistakes = ~(margins > self.doubt), torch.zeros_like(s["index"])
        lowest = torch.arange(len(margins), device=margins.device)[:, None] == margins.argmin(0)
        for chosen in (lowest, ~lowest)[: len(margins)]:  # an image's worst point mostly settles it
            step, row = (suspect & chosen & (mistakes == 0)).nonzero().T
            if len(row):
                index = s["index"][row]
                luck = None if self.luck is None else self.luck[index]
                mistakes.index_add_(0, row, (~right(self.runner, points[step, row], self.y[index], luck)).long())
        self.standing[s["index"]] = mistakes == 0
        return self.keep(mistakes == 0)

    def keep(self, wanted: Tensor) -> bool:
        """Go on with these images only. Say whether there are any."""
        if len(kept := wanted.nonzero()[:, 0]) < len(wanted):
            self.state.update({name: rows[kept] for name, rows in self.state.items()})
        return len(kept) > 0

    def gradient(self, loss: Loss) -> tuple[Tensor, ...]:
        """The loss's gradient at the current points, its value, and the logits, for one draw."""
        s, parts = self.state, []
        for chunk in self.runner.chunks(n := len(s["index"]), self.y.device):
            objective = lambda logits, index=s["index"][chunk]: loss(logits, index)  # noqa: E731
            parts.append(attacks.gradient(self.f, objective, s["point"][chunk]))
        return tuple(torch.cat(column)[:n] for column in zip(*parts, strict=True))

    def probe(self, loss: Loss) -> bool:
        """Take the expected loss and its gradient, and drop broken images if that is due. Say whether any is left."""
        s, found = self.state, self.gradient(loss)
        for draw in range(2, 2 if self.luck is None else GRADIENT_DRAWS + 1):
            found = tuple(mean.lerp(new, 1 / draw) for mean, new in zip(found, self.gradient(loss), strict=True))
        s["grad"], s["loss"], s["logits"] = found
        s["margin"] = losses.margin(s["logits"], self.y[s["index"]]) / self.scale[s["index"]]
        self.unchecked.append((s["point"], s["margin"]))
        self.probes += 1
        # Most images break early, so the looks come after 2, 4, 8, 16, 24, … steps.
        due = len(self.unchecked) >= min(interval(self.y.device), max(2, self.probes / 2))
        return self.drop_broken() if due else True

    def drop_hopeless(self) -> bool:
        """Spare the images that this run is far from breaking. Say whether any is left.

        What a run may still gain is taken as all that the present gradient promises anywhere in the ball,
        which is exact for a linear model, plus `PATIENCE` ÷ steps of the most that any class has gained so far.
        Past a kink the gradient promises nothing, so only a smooth model is spared.
        """
        if not self.smooth:
            return True
        s, index = self.state, self.state["index"]
        moved = (s["logits"] - self.clean[index]) / self.scale[index, None]
        gained = moved.amax(1) - moved.gather(1, self.y[index, None])[:, 0]
        s["gained"] = gained.maximum(s.get("gained", gained))
        s["closest"] = s["margin"].minimum(s.get("closest", s["margin"]))
        if self.unchecked or (self.probes % 8 and self.probes not in (2, 4)):
            return True
        step = self.eps * attacks.direction(s["grad"], self.norm)
        corner = attacks.project(s["x"] + step, s["x"], self.eps, self.norm)
        promised = (s["grad"] * (corner - s["point"])).flatten(1).sum(1).clamp(min=0)
        return self.keep(~(s["closest"] > promised + PATIENCE / self.probes * s["gained"]))

    def survivors(self) -> Tensor:
        """Positions of the images that withstood every point, the last included."""
        if len(point := self.state["point"]):
            self.unchecked.append((point, point.new_full((len(point),), -math.inf)))
            self.drop_broken()
        return self.standing.nonzero()[:, 0]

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
        if not (self.probe(loss) and self.drop_hopeless()):
            return self.survivors()
        s |= {"previous": s["point"], "size": torch.full_like(s["loss"], 2 * self.eps)}
        s |= {f"best_{name}": s[name] for name in ("point", "grad", "loss")}
        s |= {"gains": torch.zeros_like(s["loss"]), "reviewed_loss": torch.full_like(s["loss"], -math.inf)}
        since, period = 0, 0.22
        for step in range(steps):
            inertia = 0.25 if step else 0.0
            point = self.stepped(each(s["size"], s["x"])).lerp_(2 * s["point"] - s["previous"], inertia)
            s |= {"previous": s["point"], "point": attacks.project(point, s["x"], self.eps, self.norm)}
            s["last_loss"] = s["loss"]
            if not (self.probe(loss) and self.drop_hopeless()):
                return self.survivors()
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
