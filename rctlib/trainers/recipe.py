"""The speedrun: the loss, network and settings that reach a robust model soonest."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import attacks, models
from rctlib.augment import ShiftFlip
from rctlib.fastpath import Runner
from rctlib.support import seeds, values
from rctlib.support.settings import option
from rctlib.support.tensors import Array
from rctlib.trainers.method import Method, Threat, Trained
from rctlib.trainers.robust import adversarial

SHORT = 3000  # updates


@dataclass(frozen=True)
class Speedrun(Method):
    """One attack step from a start within `noise` · ε, with no projection (de Jorge et al., 2022).

    The loss is cross-entropy + `focus` · (1 − p), where p is the label's probability (Leng et al., 2022).
    An image thus weighs 1 + `focus` · p, so a small network spends less on those that it cannot win.
    """

    name = "speedrun"
    single_step = True
    noise: float = option(values.number, 2.0)
    focus: float = option(values.number, 4.0)

    def loss(self, f: Runner, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
        start = attacks.uniform_start(x, self.noise * threat.eps, threat.norm)
        grad, _, _ = attacks.gradient(f, attacks.cross_entropy(y), start)
        logits = f((start + threat.eps * attacks.direction(grad, threat.norm)).clamp(0, 1))
        p = logits.softmax(1)
        right = (p * y).sum(1) if y.ndim == 2 else p.gather(1, y[:, None])
        return (F.cross_entropy(logits, y) + self.focus * (1 - right.mean())) / (1 + self.focus / 4)


def network_for(updates: int) -> tuple[str, int]:
    """The network, and its width, for so many updates."""
    return "swift", 32 if updates <= SHORT else 64 if updates <= 40_000 else 128


def shift_for(updates: int) -> int:
    """The most pixels that an image is shifted by. A short run has no time to overfit."""
    return 1 if updates <= SHORT else 2


def settings_for(updates: int) -> dict[str, Any]:
    """The recipe's arguments to `adversarial`, but for the augmentation."""
    return {"method": Speedrun(), "updates": updates, "optimiser": "muon", "lr": 0.2, "batch_size": 128}


def optimiser_for(model: nn.Module) -> dict[str, Any]:
    """What a network needs in place of the tuned optimiser: nothing if it is one of `models`.

    SGD at our rates relies on BatchNorm and a pooled head, and makes many other networks collapse.
    """
    ours = isinstance(next(model.children(), None), models.Centre)
    return {} if ours else {"optimiser": "muon-adam", "lr": 0.002}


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
    A network that is not one of `models` gets AdamW in place of SGD, unless `lr` or `optimiser` is given, and ε grows
    over the first half of its training.
    """
    updates, labels = values.count("updates", updates), torch.as_tensor(y)
    if model is None:
        network, width = network_for(updates)
        with seeds.seeded(seed, "network"):
            model = models.build(network, labels.shape[1] if labels.ndim == 2 else int(labels.max()) + 1, width)
    recipe: dict[str, Any] = settings_for(updates) | {"augment": ShiftFlip(shift_for(updates))}
    if other := optimiser_for(model):
        recipe |= {"eps_warmup": 0.5} | ({} if settings.keys() & other else other)
    return adversarial(model, x, y, eps=eps, seed=seed, **recipe | settings)
