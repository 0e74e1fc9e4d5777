"""Label a user's pool, and train a robust model on it with the stronger recipe."""

import copy
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.nn import functional as F

import rctlib
from rctlib import data, evaluate, models, trainers
from rctlib.own import report, saved
from rctlib.own.gather import Gathered, gather
from rctlib.own.labelling import Labelling, augmentation, choose, label_pool
from rctlib.runs import profiles
from rctlib.support import checkpoints, files, hardware, seeds, tensors, weights

REPORT_IMAGES = 1000  # at most so many held-out images are attacked


@dataclass(frozen=True)
class Result:
    """A robust model on the CPU, all that `model.json` says of it, and its report as HTML."""

    model: nn.Module
    description: dict[str, Any]
    report: str
    labelling: Labelling | None


@contextmanager
def _resuming(images: Gathered, model: nn.Module | None, *settings: object) -> Iterator[None]:
    """Checkpoint the block in the user's store. Not with a user's module, whose code could change unseen."""
    if model is not None:
        yield
        return
    content = weights.checksum({"x": images.x, "y": images.y})
    key = "own-" + hashlib.sha256(repr((rctlib.__version__, content, settings)).encode()).hexdigest()[:12]
    folder, locks = files.runs_folder() / "checkpoints" / key, files.runs_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / key), checkpoints.Job(folder):
        yield
        shutil.rmtree(folder, ignore_errors=True)


def label(
    labelled: Any,
    pool: Any,
    *,
    annotator: str | None = None,
    model: nn.Module | None = None,
    backbone: str | None = None,
    size: int | None = None,
    flip: bool = True,
    profile: str = "laptop",
    label_updates: int | None = None,
    seed: int = 0,
) -> Labelling:
    """Pseudo-label `pool`, and estimate the labels' accuracy on a held-out tenth of `labelled`.

    `labelled` is a pair `(images, labels)` or a data set of such pairs; `pool` is images or a data
    set, whose labels are ignored. All are resized to `size` pixels a side, or else to the first
    image's shape. The annotator is `"pretrained"` if that extra is installed, otherwise
    `"fixmatch"`. `model` is a module to copy for it, in place of the profile's CNN13.
    """
    settings = (choose(annotator), model, backbone, flip, profiles.get(profile).name, label_updates, seed)
    if not len(pool):
        raise ValueError("there are no unlabelled images to label")
    images = gather(labelled, pool, size, seed)
    with _resuming(images, model, "label", *settings):
        return label_pool(images, *settings)


def train(
    labelled: Any,
    pool: Any = (),
    *,
    out: Path | str | None = None,
    eps: float = 8 / 255,
    pool_labels: Sequence[int] | Tensor | None = None,
    classes: Sequence[str] | None = None,
    annotator: str | None = None,
    model: nn.Module | None = None,
    backbone: str | None = None,
    size: int | None = None,
    flip: bool = True,
    profile: str = "laptop",
    label_updates: int | None = None,
    updates: int | None = None,
    seed: int = 0,
    force: bool = False,
) -> Result:
    """Label `pool` as `label` does, train a robust model, and judge it on the held-out images.

    `pool_labels` takes the annotator's place. `model` is copied and the copy trained; by default
    it is the profile's ResNet10. With `out`, the weights, their description and the report are
    saved in that folder, which must be new unless `force` is set.
    """
    spec = profiles.get(profile).robust("cifar", "trades", "resnet10", eps=eps, updates=updates, **profiles.RECIPE)
    settings = (choose(annotator), model, backbone, flip, profile, label_updates, seed)
    if out is not None:
        saved.claim(Path(out), force)
    images = gather(labelled, pool, size, seed)
    data.hold_out(images.y)  # the recipe holds out again; fail now if it cannot
    n, count = len(images.y), int(images.y.max()) + 1
    names = [str(name) for name in classes or getattr(labelled, "classes", None) or range(count)]
    with seeds.seeded(seed, "network"):
        network = models.build(spec.network, len(names), spec.width) if model is None else copy.deepcopy(model)
    if not count <= len(names) == (outputs := evaluate.predict(network, images.x[:2]).shape[1]):
        raise ValueError(
            f"the labels span {count} classes, {len(names)} are named, and the model has {outputs} outputs"
        )
    given = torch.arange(0) if pool_labels is None else tensors.labels(pool_labels, len(pool), outputs, "pool_labels")

    with _resuming(images, model, spec.id, names, weights.checksum({"given": given}), *settings):
        labelling = label_pool(images, *settings) if pool_labels is None and len(pool) else None
        soft = labelling.probabilities if labelling else torch.eye(outputs)[given]
        doubts = report.least_certain(images, labelling.probabilities, names) if labelling else []
        targets = torch.cat([torch.eye(outputs)[images.y], F.pad(soft, (0, outputs - soft.shape[1]))[images.order]])
        # A held-out image that is also in the pool must not be trained on: a labelled one takes its row.
        stand_ins = torch.arange(len(images.copies)) % n
        images.x[images.copies], targets[images.copies] = images.x[stand_ins], targets[stand_ins]
        options = ("eps", "steps", "updates", "batch_size", "lr", *profiles.RECIPE)
        training: dict[str, Any] = {
            name: getattr(spec, name) for name in options if name not in ("soft", "trades_lambda")
        } | {
            "method": spec.name,
            **spec.method.settings(),
            "eps_warmup": 0.2,
            "seed": seed,
        }
        augment = augmentation(images, flip)
        network.to(hardware.default_device())
        trained = trainers.adversarial(
            network, images.x[: len(targets)], targets, labelled=n, augment=augment, **training
        )
        description = {
            "network": spec.network if model is None else None,
            "width": spec.width if model is None else None,
            "classes": names,
            "size": list(images.x.shape[2:]),
            "eps": spec.eps,
            "images": {"labelled": n, "pool": len(pool), "held_out": len(images.y_held)},
            "annotator": labelling.annotator if labelling else None,
            "label_accuracy": report.figure(labelling.accuracy) if labelling else None,
            "training": training | {"profile": profile, "flip": flip, "overfitted": trained.overfitted},
        }
        description |= report.measure(
            network, images.held[:REPORT_IMAGES], images.y_held[:REPORT_IMAGES], spec.eps, names
        )
        page = report.render(description, doubts)
        if out is not None:
            saved.save(Path(out), network, description, page)
    return Result(network.cpu(), description, page, labelling)
