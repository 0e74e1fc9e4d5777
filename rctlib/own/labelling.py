"""Pseudo-label a user's pool, and say how far the labels can be trusted."""

import importlib.util
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from rctlib import annotators, catalogue, evaluate, models
from rctlib.augment import ShiftFlip
from rctlib.own.gather import Gathered
from rctlib.runs import profiles
from rctlib.stats import Accuracy
from rctlib.support import values


@dataclass(frozen=True)
class Labelling:
    """Pseudo-labels in the pool's order. `accuracy` is the annotator's on the held-out images."""

    annotator: str
    labels: Tensor
    probabilities: Tensor
    accuracy: Accuracy

    @property
    def confidence(self) -> Tensor:
        """The probability of each image's label."""
        return self.probabilities.amax(1)


def choose(name: str | None) -> str:
    default = "pretrained" if importlib.util.find_spec("transformers") else "fixmatch"
    return values.choice("annotator", name or default, catalogue.ANNOTATORS)


def augmentation(images: Gathered, flip: bool) -> ShiftFlip:
    return ShiftFlip(max(1, min(images.x.shape[2:]) // 16), flip)


def label_pool(
    images: Gathered,
    method: str,
    model: nn.Module | None,
    backbone: str | None,
    flip: bool,
    profile: str,
    updates: int | None,
    seed: int,
) -> Labelling:
    """The held-out images go through the annotator as part of the pool, without their labels."""
    spec, n = profiles.get(profile).annotator("cifar", method, updates=updates), len(images.y)
    settings = {name: getattr(spec, name) for name in ("updates", "batch_labelled", "batch_pool", "weight_decay")}
    default = partial(models.cnn13, int(images.y.max()) + 1, spec.width, dropout=spec.dropout)
    result = annotators.annotate(
        method,
        images.x[:n],
        images.y,
        images.x[n:],
        model=default if model is None else model,
        backbone=backbone or catalogue.BACKBONE,
        augment=augmentation(images, flip),
        measure_every=spec.updates,
        seed=seed,
        **settings,
    )
    probabilities = result.probabilities[images.order.argsort()]
    accuracy = evaluate.share(result.labels[len(images.order) :] == images.y_held)
    return Labelling(method, probabilities.argmax(1), probabilities, accuracy)
