"""Pseudo-label a user's pool, and say how far the labels can be trusted."""

import html
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rctlib import annotators, catalogue, models
from rctlib.annotators import features
from rctlib.own import checks, labelfile, probe, scores, trust, variety
from rctlib.own.gather import Gathered
from rctlib.runs.spec import Annotator
from rctlib.support import hardware, values
from rctlib.support.images import pixels
from rctlib.trainers.recipe import optimiser_for

LARGE = 512  # no backbone needs a longer short side, so larger photographs are first reduced towards it


@dataclass(frozen=True)
class Labelling:
    """Pseudo-labels in the pool's order, and how far to trust them."""

    annotator: str
    labels: Tensor
    probabilities: Tensor  # what a robust model is trained on
    accuracy: scores.Balanced  # on labelled images, by the method that `estimate` names
    estimate: str
    confidence: Tensor  # the calibrated chance that each label is right; 0 for a foreign image
    foreign: Tensor  # whether each image is of none of the classes
    ask: Tensor  # the images most worth labelling next, best first
    classes: list[str]
    names: list[str]  # of the pool's files, or else their positions

    def describe(self) -> str:
        """The accuracy, and all else that a user should know, in a few lines."""
        outside = " (uses outside data)" * (self.annotator == "pretrained")
        lines = [
            f"Annotator: {self.annotator}{outside}. Accuracy by {self.estimate}, with every class counting the same: "
            f"{self.accuracy.describe()}."
        ]
        given = set(self.labels[~self.foreign].tolist())
        if len(given) == 1 and len(self.labels) > 1:
            lines.append(f"It knows one class only, or the pool holds no other: all are {self.classes[given.pop()]}.")
        if outside and self.accuracy < (1 + self.accuracy.chance) / 2 + 0.1:
            lines.append("If these images are not like photographs, the fixmatch annotator may do better.")
        if count := int(self.foreign.sum()):
            lines.append(f"{count:,} image(s) seem to be of none of the classes, and are left out.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """In Jupyter, the description."""
        return "".join(f"<p>{html.escape(line)}</p>" for line in self.describe().splitlines())

    def __repr__(self) -> str:
        return f"<Labelling of {len(self.labels):,} images by {self.annotator}>"

    def write(self, path: Path) -> None:
        """Write `labels.csv`, in which a foreign image has no label."""
        labels, notes = [self.classes[k] for k in self.labels.tolist()], [""] * len(self.labels)
        for i in self.foreign.nonzero()[:, 0].tolist():
            labels[i], notes[i] = "", f"none of the classes; nearest: {labels[i]}"
        for place, i in enumerate(self.ask.tolist(), 1):
            notes[i] = f"label next: {place:02}"
        labelfile.write(path, zip(self.names, labels, self.confidence.tolist(), strict=True), note=notes)


def choose(name: str | None) -> str:
    """An annotator's name: by default `pretrained` if that extra is installed, otherwise `fixmatch`."""
    default = "pretrained" if importlib.util.find_spec("transformers") else "fixmatch"
    return values.choice("annotator", name or default, catalogue.ANNOTATORS)


@dataclass(frozen=True)
class _Originals(Sequence[Tensor]):
    images: Gathered

    def __len__(self) -> int:
        return len(self.images.x)

    def __getitem__(self, row: Any) -> Any:
        image = self.images.original(row)
        return pixels(image.reduce(max(1, min(image.size) // LARGE)))


def _even(y: Tensor) -> Tensor:
    """Rows of `y` in which those of a rare class repeat, until it has about the mean number."""
    counts = y.bincount()
    return torch.arange(len(y)).repeat_interleave((len(y) // counts.count_nonzero() // counts[y]).clamp(min=1))


def _trained(images: Gathered, spec: Annotator, model: nn.Module | None, flip: bool, seed: int) -> Tensor:
    default, rows = partial(models.build, spec.network, len(images.classes), spec.width, spec.dropout), _even(images.y)
    return annotators.annotate(
        spec.method,
        images.x[rows],
        images.y[rows],
        images.x[len(images.y) :],
        model=default if model is None else model,
        augment=variety.choose(images.x, flip),
        measure_every=spec.updates,
        seed=seed,
        **spec.settings(annotators.Training) | ({} if model is None else optimiser_for(model)),
    ).probabilities


def label_pool(
    images: Gathered,
    spec: Annotator,
    model: nn.Module | None,
    backbone: str | None,
    flip: bool,
    seed: int,
    *,
    all_labels: bool = False,
) -> Labelling:
    """Label the pool, which the held-out images join without their labels.

    Those labels reach no pseudo-label, unless `all_labels` lets the pretrained annotator learn from them too.
    """
    n, count, y, y_held = len(images.y), len(images.order), images.y, images.y_held
    if spec.name == "pretrained":
        z = features.extract([_Originals(images)], backbone or catalogue.BACKBONE, hardware.default_device())[0].float()
        estimate = f"cross-validation over all {n + len(y_held):,} labels"
        if all_labels:
            z, y, y_held = torch.cat([z[:n], z[n + count :], z[n : n + count]]), torch.cat([y, y_held]), y[:0]
        pool = z[len(y) :][:count]
        foreign = trust.foreign(z[: len(y)], y, pool)
        usable = torch.cat([~foreign, torch.zeros_like(y_held, dtype=torch.bool)])
        calibrated, guesses = probe.fit(z, y, len(images.classes), usable, seed)
        probabilities, truth = calibrated, torch.cat([y, y_held])
        guesses = torch.cat([guesses, calibrated[count:].argmax(1)])
    else:  # to train ten networks would take too long
        probabilities = _trained(images, spec, model, flip, seed)
        logits, estimate = probabilities.clamp(min=1e-30).log(), f"{len(y_held):,} held-out labels"
        calibrated, guesses, truth = trust.calibrated(logits, logits[count:], y_held), logits[count:].argmax(1), y_held
        z, pool = checks.features(images.x[: n + count]).split([n, count])
        foreign = trust.foreign(z, y, pool)
    ask, back = trust.worth_labelling(calibrated[:count], pool, ~foreign), images.order.argsort()
    return Labelling(
        annotator=spec.name,
        labels=probabilities[back].argmax(1),
        probabilities=probabilities[back],
        accuracy=scores.balanced(guesses == truth, truth, classes=len(images.classes)),
        estimate=estimate,
        confidence=calibrated[back].amax(1) * ~foreign[back],
        foreign=foreign[back],
        ask=images.order[ask],
        classes=images.classes,
        names=images.names or [str(i) for i in range(count)],
    )
