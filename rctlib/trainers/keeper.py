"""Watch a run on held-out images, and keep its weights from before any collapse."""

from functools import partial

import torch
from torch import Tensor, nn

from rctlib import evaluate, loop

IMAGES = 500  # at most so many are attacked at each check


class Keeper:
    """Holds the last weights of `model` that are within about a standard error of its best under PGD-10."""

    def __init__(self, model: nn.Module, x: Tensor, y: Tensor, eps: float, norm: str, fast: bool) -> None:
        self.model, self.score = model, torch.full((), -1.0)
        self.attack = partial(evaluate.robust_accuracy, model, x, y, eps=eps, norm=norm, fast=fast)
        self.best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        self.state = {"best_score": self.score} | {f"best.{name}": tensor for name, tensor in self.best.items()}

    def __call__(self) -> dict[str, float]:
        score = self.attack(attack="pgd-10")
        self.score.clamp_(min=score)
        if (score + score.interval[1]) / 2 >= self.score:
            torch._foreach_copy_(list(self.best.values()), list(self.model.state_dict().values()))
        return {"held_out_robust": score, "held_out_one_step": self.attack(attack="pgd-1")}


def overfitted(curves: loop.Curves) -> bool:
    """Catastrophic overfitting: PGD-10 leaves far less than it once did, or than a single step does."""
    robust, one_step = (curves.get(name, [0.0]) for name in ("held_out_robust", "held_out_one_step"))
    return robust[-1] < max(*robust, one_step[-1]) / 2 - 0.05
