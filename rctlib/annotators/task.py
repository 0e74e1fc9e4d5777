"""What every annotator is, what it is given, and what it gives back."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rctlib import loop
from rctlib.augment import Augment
from rctlib.fastpath import Runner
from rctlib.sampling import Shuffled
from rctlib.support import seeds, settings, values
from rctlib.support.tensors import labels, pixels


@dataclass(frozen=True)
class Annotation:
    """Pseudo-labels for a pool, on the CPU, and the network that gave them."""

    method: str
    labels: Tensor
    probabilities: Tensor
    model: nn.Module | None
    curves: loop.Curves
    peer: nn.Module | None = None  # in co-training, the other network

    @property
    def confidence(self) -> Tensor:
        """The probability of each image's label."""
        return self.probabilities.gather(1, self.labels[:, None])[:, 0]


@dataclass(frozen=True, kw_only=True)
class Training(loop.Optimisation):
    """The settings that all annotators share: those of `loop.Optimisation`, and the images in a step."""

    batch_labelled: int = settings.option(values.count, 48)
    batch_pool: int = settings.option(values.count, 80)


@dataclass(frozen=True, kw_only=True)
class Task(Training):
    """Checked data and shared settings. The pool's true labels are not among them."""

    method: str
    x: Tensor
    y: Tensor
    pool: Tensor
    monitor: Tensor
    model: nn.Module | Callable[[], nn.Module]
    augment: Augment | None
    measure_every: int
    seed: int
    device: torch.device
    fast: bool

    def network(self, number: int = 0) -> Runner:
        """A fresh network. A user's module is copied, and a second copy gets new weights."""
        with seeds.seeded(self.seed, "network", number):
            if isinstance(self.model, nn.Module):
                model = copy.deepcopy(self.model).cpu()
                for layer in model.modules() if number else ():
                    getattr(layer, "reset_parameters", lambda: None)()
            else:
                model = self.model()
        runner = Runner(model.to(self.device), self.x, training=True, updates=self.updates, fast=self.fast)
        labels(self.y, len(self.y), runner.classes, "y_labelled")
        return runner

    def sampler(self, n: int, batch: int, name: object) -> Shuffled:
        """An order of `n` examples that no sampler of another name shares."""
        return Shuffled(n, batch, (self.seed, name), self.device)

    def view(self, x: Tensor) -> Tensor:
        """Augmented pixels."""
        return self.augment(pixels(x)) if self.augment and len(x) else pixels(x)

    def fit(
        self,
        model: nn.Module,
        draw: Callable[[int], loop.Batch],
        loss: Callable[..., Tensor],
        schedule: loop.Schedule | None = None,
        **options: Any,
    ) -> loop.Curves:
        """`loop.fit` with this task's seed and, by default, its schedule."""
        options |= {"title": f"Training ({self.method})", "seed": self.seed, "measure_every": self.measure_every}
        return loop.fit(model, draw, loss, schedule or self.schedule(), **options)

    def annotation(self, f: Runner, curves: loop.Curves, peer: nn.Module | None = None, views: int = 1) -> Annotation:
        """Label the pool with `f`, by its mean over so many views of each image. The first is the image itself."""

        def seen(number: int, x: Tensor) -> Tensor:
            with seeds.seeded(self.seed, "view", number, device=self.device):
                return f(self.view(x) if number else x, exact=True)

        probabilities = torch.stack([f.logits(self.pool, partial(seen, n)).softmax(1) for n in range(views)])
        probabilities = probabilities.mean(0).cpu()
        return Annotation(self.method, probabilities.argmax(1), probabilities, f.model.cpu().eval(), curves, peer)


class Method(settings.Method):
    """An annotator: a frozen dataclass of its settings, with a `name` and `label`."""

    known: ClassVar[dict[str, Any]] = {}
    trains: ClassVar[bool] = True  # whether the task's network and `Training` matter
    learns_from_pool: ClassVar[bool] = True

    def label(self, task: Task) -> Annotation:
        """Pseudo-label `task.pool`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method label(self, task)")
