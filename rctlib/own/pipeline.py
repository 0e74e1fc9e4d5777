"""Label a user's pool, and train a robust model on it."""

import copy
import hashlib
import html
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.nn import functional as F

import rctlib
from rctlib import evaluate, models, trainers
from rctlib.own import budget, checks, folders, framing, labelfile, report, saved, scores, sources, variety
from rctlib.own.gather import HELD_OUT, Gathered, gather
from rctlib.own.labelling import Labelling, choose, label_pool
from rctlib.own.sources import Items
from rctlib.runs import profiles
from rctlib.support import checkpoints, files, hardware, progress, seeds, values, weights

PLAIN_UPDATES = 400  # the most for the plainly trained model that the report compares with


@dataclass(frozen=True)
class Result:
    """A robust model on the CPU, all that `model.json` says of it, and its report as HTML."""

    model: nn.Module
    description: dict[str, Any]
    report: str
    labelling: Labelling | None

    def __repr__(self) -> str:
        return f"<Result: {report.headline(self.description)}>"

    def _repr_html_(self) -> str:
        """In Jupyter, the report."""
        style = "width:100%;height:36rem;border:1px solid #8884"
        return f'<iframe sandbox title="The report" style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'


@contextmanager
def _resuming(images: Gathered, model: nn.Module | None, *settings: object) -> Iterator[None]:
    """Checkpoint the block in the user's store. Not with a user's module, whose code could change unseen."""
    if model is not None:
        yield
        return
    content = weights.checksum({"x": images.x, "y": images.y, "y_held": images.y_held})
    key = "own-" + hashlib.sha256(repr((rctlib.__version__, content, settings)).encode()).hexdigest()[:12]
    folder, locks = files.runs_folder() / "checkpoints" / key, files.runs_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / key), checkpoints.Job(folder):
        yield
        shutil.rmtree(folder, ignore_errors=True)


def _sources(labelled: Any, pool: Any) -> tuple[Items, Items, Items | None]:
    """The labelled images, the pool and any test split. A folder brings all three."""
    if isinstance(labelled, str | os.PathLike):
        labelled, inside = folders.layout(Path(labelled))
        pool = inside if pool is None else pool
    test = labelled.test if isinstance(labelled, folders.Images) else None
    labelled, pool = sources.items(labelled), sources.items([] if pool is None else pool)
    classes = f" in {len(labelled.classes)} classes" if labelled.classes else ""
    progress.say(f"{len(labelled):,} labelled images{classes}, and {len(pool):,} unlabelled.")
    return labelled, pool, sources.items(test) if test else None


def _bare(model: nn.Module | None) -> nn.Module | None:
    return None if model is None else weights.unwrapped(model)


def _mirroring(images: Gathered, flip: bool | None) -> bool:
    if flip is None:
        flip = checks.mirroring_is_safe(images.x[: len(images.y)], images.y)
        reason = "are told apart as well as the others" if flip else "are confused more often than the others"
        progress.say(f"Mirroring is {'on' if flip else 'off'}: mirrored images {reason}.")
    return flip


def label(
    labelled: Any,
    pool: Any = None,
    *,
    out: Path | str | None = None,
    annotator: str | None = None,
    model: nn.Module | None = None,
    backbone: str | None = None,
    size: framing.Size = None,
    flip: bool | None = None,
    profile: str = "laptop",
    label_updates: int | None = None,
    seed: int = 0,
    force: bool = False,
) -> Labelling:
    """Pseudo-label `pool`, and estimate the labels' accuracy from `labelled`.

    `labelled` is a folder, which may hold the pool too; a pair `(images, labels)`; or a data set or
    loader of such pairs. Labels are indices or names. `pool` is a folder, images or a data set, whose
    labels are ignored. `size` is a side or (height, width), and `flip` whether to mirror images in training:
    both are chosen from the images by default. The annotator is `"pretrained"` if that extra is
    installed, otherwise `"fixmatch"`. `model` is a module to copy for it, in place of our network, and
    `label_updates` the length of its training. With `out`, the labels are written to that CSV file, which must be
    new unless `force` is set.
    """
    method, profile, model = choose(annotator), profiles.get(profile).name, _bare(model)
    with nullcontext() if out is None else files.claim(Path(out), force):
        labelled, pool, _ = _sources(labelled, pool)
        if not len(pool):
            raise ValueError("there are no unlabelled images to label; in a folder they belong in unlabeled/")
        frame, total = framing.choose(labelled, size, model), len(labelled) + len(pool)
        spec = budget.annotator(method, total, profile, label_updates)
        budget.announce(f"Labelling with {method}", label=budget.labelling_seconds(spec, model, frame, total))
        images = gather(labelled, pool, frame, seed)
        flip = method != "pretrained" and _mirroring(images, flip)
        settings = (spec, model, backbone, flip, seed)
        with _resuming(images, model, "label", *settings):
            labelling = label_pool(images, *settings, all_labels=True)
            if out is not None:
                saved.deliver(Path(out), labelling.write)
    return labelling


def _listed(path: Path, pool: Items, classes: Sequence[str] | None) -> tuple[Items, list[int]]:
    """The pool images that a CSV file labels, and their labels."""
    if not classes:
        raise ValueError(f"{path} names classes, so the labelled images must too; pass classes=")
    given = labelfile.read(path, pool.names or [str(i) for i in range(len(pool))], classes)
    progress.say(f"{path} labels {len(given):,} of them; {len(pool) - len(given):,} are left out.")
    return pool.take(given), list(given.values())


def _examples(images: Gathered, soft: Tensor, labelling: Labelling | None) -> tuple[Tensor, Tensor, bool]:
    """The images to train on, their soft labels, and whether the pool was found to do harm and left out.

    Of the pool, those that are not foreign and repeat no held-out image move to the front, in place.
    """
    n, accuracy = len(images.y), labelling.accuracy if labelling else 1
    usable = ~labelling.foreign[images.order] if labelling else torch.ones(len(soft), dtype=torch.bool)
    targets = torch.cat([F.one_hot(images.y, soft.shape[1]), soft[images.order]])
    usable[images.copies - n] = False
    rows = n + usable.nonzero()[:, 0]
    if harm := len(rows) > 0 and checks.pool_does_harm(images.x, targets, n, rows, accuracy):
        progress.say("The pool is left out: a trial on the labelled images finds its labels too poor to learn from.")
        rows = rows[:0]
    for start in range(0, len(rows), 4096):
        block = rows[start : start + 4096]
        images.x[n + start : n + start + len(block)] = images.x[block]
    return images.x[: n + len(rows)], torch.cat([targets[:n], targets[rows]]), harm


def _fit(model: nn.Module, x: Tensor, y: Tensor, eps: float, updates: int, flip: bool, seed: int) -> trainers.Trained:
    augment = variety.choose(x, flip, updates * budget.BATCH / len(x))
    return trainers.speedrun(x, y, eps=eps, updates=updates, model=model, augment=augment, balance=True, seed=seed)


def train(
    labelled: Any,
    pool: Any = None,
    *,
    out: Path | str | None = None,
    eps: float = 8 / 255,
    pool_labels: Any = None,
    classes: Sequence[str] | None = None,
    test: Any = None,
    annotator: str | None = None,
    model: nn.Module | None = None,
    backbone: str | None = None,
    size: framing.Size = None,
    flip: bool | None = None,
    profile: str = "laptop",
    label_updates: int | None = None,
    updates: int | None = None,
    seed: int = 0,
    force: bool = False,
) -> Result:
    """Label `pool` as `label` does, train a robust model, and judge it on images that it has not seen.

    Those are `test`, a folder's test split, or else some labelled images of every class. `pool_labels`,
    a list or a `labels.csv`, takes the annotator's place. `updates` sets the effort and the network's size,
    and by default suits the data and the machine. `model` is copied and the copy trained. With `out`,
    the weights, their description and the report are saved in that folder, which must be new unless `force` is set.
    """
    if (eps := values.radius("eps", eps)) >= 0.5:
        raise ValueError(f"eps is {eps:g}, which lets an attack turn any image grey. Did you mean {eps:g}/255?")
    method, profile, model = choose(annotator), profiles.get(profile).name, _bare(model)
    with nullcontext() if out is None else files.claim(Path(out), force, folder=True):
        labelled, pool, split = _sources(labelled, pool)
        offered, classes = len(pool), labelled.classes if classes is None else list(classes)
        if isinstance(pool_labels, str | os.PathLike):
            pool, pool_labels = _listed(Path(pool_labels), pool, classes)
        annotate, total = pool_labels is None and len(pool) > 0, len(labelled) + len(pool)
        frame = framing.choose(labelled, size, model)
        length = budget.updates(total, profile) if updates is None else values.count("updates", updates)
        spec = budget.annotator(method, total, profile, label_updates)

        def fresh(outputs: int) -> nn.Module:
            name, width = budget.network(length)
            with seeds.seeded(seed, "network"):
                built = models.build(name, outputs, width) if model is None else copy.deepcopy(model)
            return saved.sized(built, frame.size).to(hardware.default_device())

        batch = budget.batch_seconds(fresh(2), frame, total, ours=model is None)
        split = split if test is None else _sources(test, ())[0]
        seen = total + len(split or ())  # by the annotator
        budget.announce(
            f"Training for {length:,} updates on images of {frame.size[0]}×{frame.size[1]} pixels",
            label=annotate and budget.labelling_seconds(spec, model, frame, seen),
            train=batch * (1.7 * length + min(length, PLAIN_UPDATES)),
            attack=batch * min(HELD_OUT, len(split) if split else len(labelled) / 5),
        )
        images = gather(labelled, pool, frame, seed, test=split, classes=classes)
        names = images.classes
        if (outputs := evaluate.predict(fresh(len(names)), images.x[:2]).shape[1]) != len(names):
            raise ValueError(f"there are {len(names)} classes, but the model has {outputs} outputs")
        given = sources.numbered([] if pool_labels is None else list(pool_labels), names, "pool_labels")[0]
        if not annotate and len(given) != len(pool):
            raise ValueError(f"pool_labels must hold one label for each of {len(pool)} images; got {len(given)}")
        settings = (spec, model, backbone, mirror := _mirroring(images, flip), seed)

        with _resuming(images, model, eps, length, names, given.tolist(), *settings):
            labelling = label_pool(images, *settings) if annotate else None
            soft = labelling.probabilities if labelling else torch.eye(outputs)[given]
            x, targets, harm = _examples(images, F.pad(soft, (0, outputs - soft.shape[1])), labelling)
            if harm and updates is None:  # the very model that there would be without a pool
                length = budget.updates(len(labelled), profile)
            network, plain_updates = fresh(outputs), min(length, PLAIN_UPDATES)
            trained = _fit(network, x, targets, eps, length, mirror, seed)
            plain = _fit(fresh(outputs), x, targets, 0, plain_updates, mirror, seed).model
            counts = {"labelled": len(images.y), "pool": len(x) - len(images.y), "held_out": len(images.y_held)}
            training = {"method": "speedrun", "eps": eps, "updates": length, "seed": seed, "profile": profile}
            name, width = budget.network(length) if model is None else (None, None)
            description = {
                "network": name,
                "width": width,
                "classes": names,
                **vars(frame),
                "size": list(frame.size),
                "eps": eps,
                "images": counts | {"left_out": offered - counts["pool"], "test_split": bool(split)},
                "annotator": labelling.annotator if labelling else None,
                "label_accuracy": scores.figure(labelling.accuracy) if labelling else None,
                "training": training | {"flip": mirror, "flip_chosen": flip is None, "pool_did_harm": harm},
                **report.measure(network, plain, images, eps),
            }
            description["training"] |= {"overfitted": trained.overfitted, "plain_updates": plain_updates}
            page = report.render(description, network, plain, images, labelling)
            if out is not None:
                saved.deliver(Path(out), lambda path: saved.save(path, network, description, page))
    return Result(network.cpu(), description, page, labelling)
