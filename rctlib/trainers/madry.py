"""Adversarial training (Madry et al., 2018)."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from rctlib import attacks
from rctlib.fastpath import Runner
from rctlib.trainers.method import Method, Threat


@dataclass(frozen=True)
class Madry(Method):
    """Eq. 1: max ℓ(f(x′), y) over the ball, the cross-entropy at the worst point that PGD finds."""

    name = "madry"

    def loss(self, f: Runner, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
        with f.frozen() as target:
            x_adv = threat.ascend(target, attacks.cross_entropy(y), x)
        return F.cross_entropy(f(x_adv), y)


@dataclass(frozen=True)
class Fast(Madry):
    """Madry's loss with one attack step (Wong et al., 2020), and always with `keep_best`."""

    name = "fast"
    single_step = keep_best = True
