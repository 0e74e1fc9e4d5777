"""Watch a run, and keep its weights from before any collapse."""

from functools import partial

import torch
from torch import Tensor, nn

from rctlib import evaluate, loop


def _collapsed(robust: float, reference: float) -> bool:
    return robust < reference / 2 - 0.05


class Keeper:
    """Holds the last weights of `model` that had not collapsed under PGD-10.

    On `held_out` images it asks more: they must be within about a standard error of the best so far.
    """

    def __init__(self, model: nn.Module, x: Tensor, y: Tensor, held_out: bool, **attack: object) -> None:
        self.model, self.score, self.prefix = model, torch.full((), -1.0), "held_out" if held_out else "watched"
        self.attack = partial(evaluate.robust_accuracy, model, x, y, **attack)  # type: ignore[arg-type]
        self.best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        self.state = {"best_score": self.score} | {f"best.{name}": tensor for name, tensor in self.best.items()}

    def __call__(self) -> dict[str, float]:
        score, one_step = self.attack(attack="pgd-10"), self.attack(attack="pgd-1")
        best = float(self.score.clamp_(min=score))
        if (score + score.interval[1]) / 2 >= best if self.prefix == "held_out" else not _collapsed(score, best):
            torch._foreach_copy_(list(self.best.values()), list(self.model.state_dict().values()))
        return {f"{self.prefix}_robust": score, f"{self.prefix}_one_step": one_step}

    def overfitted(self, curves: loop.Curves) -> bool:
        """Catastrophic overfitting: PGD-10 leaves far less than it once did, or than a single step does."""
        robust, one_step = curves[f"{self.prefix}_robust"], curves[f"{self.prefix}_one_step"]
        return _collapsed(robust[-1], max(*robust, one_step[-1]))
