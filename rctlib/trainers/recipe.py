"""The speedrun: the loss, network and settings that reach a robust model soonest."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import attacks, models
from rctlib.fastpath import Runner
from rctlib.support import seeds, values
from rctlib.support.settings import option
from rctlib.support.tensors import Array
from rctlib.trainers.method import Method, Threat, Trained
from rctlib.trainers.robust import adversarial


@dataclass(frozen=True)
class Speedrun(Method):
    """One step from a noisy start, with no projection (de Jorge et al., 2022)."""

    name = "speedrun"
    single_step = True
    noise: float = option(values.number, 2.0)

    def loss(self, f: Runner, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
        start = attacks.uniform_start(x, self.noise * threat.eps, threat.norm)
        grad, _, _ = attacks.gradient(f, attacks.cross_entropy(y), start)
        return F.cross_entropy(f((start + threat.eps * attacks.direction(grad, threat.norm)).clamp(0, 1)), y)


def network_for(updates: int) -> tuple[str, int]:
    """The network, and its width, that makes the most of so many updates."""
    return "swift", 32 if updates <= 3000 else 64


def settings_for(updates: int) -> dict[str, Any]:
    """The recipe's arguments to `adversarial`."""
    return {"method": Speedrun(), "updates": updates, "optimiser": "muon", "lr": 0.2, "batch_size": 128}


def speedrun(
    x: Array,
    y: Array,
    *,
    eps: float,
    updates: int = 2500,
    model: nn.Module | None = None,
    seed: int = 0,
    **settings: Any,
) -> Trained:
    """Train a robust model by the speedrun's recipe. `updates` alone sets the effort.

    It also picks the size of the network, unless `model` gives one to train in place. `settings` go to `adversarial`.
    """
    updates, labels = values.count("updates", updates), torch.as_tensor(y)
    if model is None:
        network, width = network_for(updates)
        with seeds.seeded(seed, "network"):
            model = models.build(network, labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1, width)
    return adversarial(model, x, y, eps=eps, seed=seed, **settings_for(updates) | settings)
