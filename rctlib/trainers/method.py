"""What every robust loss is and is given, and what a trainer gives back."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from rctlib import attacks, loop
from rctlib.attacks import Objective, Radius
from rctlib.fastpath import Forward, Runner
from rctlib.support import settings


class Threat(NamedTuple):
    """The attack to train against at this step. While ε warms up, the radii are tensors."""

    eps: Radius
    steps: int
    step_size: Radius
    norm: str = "linf"

    def ascend(self, f: Forward, objective: Objective, x: Tensor, start: Tensor | None = None) -> Tensor:
        """The point near `x` at which PGD finds `objective` largest, from `start` or from a uniform one."""
        start = attacks.uniform_start(x, self.eps, self.norm) if start is None else start
        return attacks.ascend(f, objective, x, start, *self)


class Method(settings.Method):
    """A robust loss: a frozen dataclass of its settings, with a `name` and `loss`."""

    known: ClassVar[dict[str, Any]] = {}
    single_step: ClassVar[bool] = False  # it takes one attack step, and must be watched for a collapse
    keep_best: ClassVar[bool] = False  # whatever `Training` says

    def loss(self, f: Runner, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
        """The loss of one batch. `f(x)` trains the network, and `f.frozen()` is for attacking it."""
        raise NotImplementedError(f"{type(self).__name__} needs a method loss(self, f, x, y, threat)")


@dataclass(frozen=True)
class Trained:
    """The model that was passed in, now trained and in eval mode, and what training saw."""

    model: nn.Module
    curves: loop.Curves
    overfitted: bool = False  # robustness on held-out images collapsed; the best weights were kept
    draws: Tensor | None = None  # how often each example was drawn
