"""Add your own networks, data sets and labels to the runs and the figures. A method needs only a `name`."""

import hashlib
import inspect
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rctlib import annotators, catalogue, data, models
from rctlib.custom import labelfile
from rctlib.own import folders, framing, gather, sources
from rctlib.runs import given
from rctlib.support import additions, images, progress, seeds, values
from rctlib.support.additions import load

__all__ = ["dataset", "labels", "load", "network"]

_rows: dict[str, tuple[Tensor, int]] = {}  # which of the images given as `train` are trained on, and of how many


def network[Make: Callable[..., nn.Module]](make: Make, name: str | None = None) -> Make:
    """Add a network under the name of `make(num_classes, width)`, a function or a class that builds it.

    It takes pixels N×3×H×W in [0, 1]. If `make` has a parameter `shape`, that gets (3, H, W).
    """
    if isinstance(make, nn.Module):
        raise ValueError("each run needs fresh weights, so give a function or a class: make(num_classes, width)")
    signature = inspect.signature(make)
    try:
        signature.bind(10, 16, **({"shape": ()} if "shape" in signature.parameters else {}))
    except TypeError:
        raise ValueError(f"a network is built from (num_classes, width), but this one takes {signature}") from None
    additions.add("network", name or getattr(make, "__name__", ""), models.NETWORKS, make)
    return make


def _digest(*parts: Tensor | int) -> str:
    total = hashlib.sha256()
    for part in map(torch.as_tensor, parts):
        total.update(f"{tuple(part.shape)}{part.dtype}".encode())
        total.update(part.contiguous().numpy().data)
    return total.hexdigest()[:16]


def _frame(train: sources.Items, size: int | tuple[int, int] | None) -> framing.Framing:
    """Images of one shape keep it, unless it is too small for the networks."""
    frame, sample = framing.choose(train, None), train.spread(100)
    first, again = ([images.decode(sample.get(i)[0]) for i in range(len(sample))] for _ in range(2))
    if any(one.tobytes() != other.tobytes() for one, other in zip(first, again, strict=True)):
        raise ValueError("the images differ each time they are read; take the random augmentation out of `transform`")
    if size is not None:
        height, width = (
            values.integer("size", side, framing.SMALLEST) for side in torch.as_tensor(size).expand(2).tolist()
        )
    elif len({image.shape[:2] for image in first}) == 1:
        height, width = (side * math.ceil(framing.SMALLEST / min(first[0].shape[:2])) for side in first[0].shape[:2])
    else:
        return frame
    return replace(frame, size=(height, width))


def dataset(
    name: str,
    train: Any,
    test: Any = None,
    *,
    size: int | tuple[int, int] | None = None,
    flip: bool = False,
    classes: Sequence[str] | None = None,
) -> catalogue.Entry:
    """Add labelled images: `(images, labels)`, a data set, a loader, or a folder with a folder for each class.

    Without a `test` split, here or in the folder, a fifth of each class is held out. `size` scales the images.
    `flip` says that a mirrored image keeps its class. `classes` names the labels.
    """
    if name in ("cifar", "svhn"):
        raise ValueError(f"the name {name} is the library's own; give your data another")
    train, test = (
        folders.layout(Path(s).expanduser())[0] if isinstance(s, str | os.PathLike) else s for s in (train, test)
    )
    if test is None and isinstance(train, folders.Images):
        test = train.test
    frame = _frame(train := sources.items(train), size)
    x, y, names = gather.read_labelled(train, frame, classes)
    if len(y.unique()) < 2 or len(y) < len(names) + 3:
        raise ValueError(f"{name} needs at least two classes, and a few more images than classes")
    rows, count = torch.arange(len(y)), len(y)
    if test is None:
        rows, held = data.split(y, max(count - max(1, count // 5), len(names) + 2))
        rows = rows.sort().values
        x, y, x_test, y_test = x[rows], y[rows], x[held], y[held]
        progress.say(f"{name} has no test split, so {len(held):,} of its images are held out as one.")
    else:
        x_test, y_test = gather.read_known(sources.items(test), frame, names)
        if not len(y_test):
            raise ValueError("test holds no images")
    order = seeds.permutation(len(y_test), 0, "test")  # the strong attack takes the first so many
    found, flip = data.Data(x, y, x_test[order], y_test[order]), values.flag("flip", flip)
    content, validation = _digest(*found, flip, len(names)), min(5000, max(1, len(y) // 10))
    entry = catalogue.Entry(
        name, content, len(y), len(order), validation, flip, len(names), tuple(x.shape[1:]), tuple(names)
    )
    additions.add("data", name, catalogue.DATA, entry, content)
    data.ADDED[name], _rows[name] = found, (rows, count)
    return entry


def labels(name: str, path: str | os.PathLike[str], *, data: str = "cifar10", column: str | None = None) -> None:
    """Add pseudo-labels for the training images of `data`, from a CSV or `.npy` file, as an annotator.

    They are classes, or rows of probabilities. `column` names a CSV file's column of classes, if that is not `label`.
    """
    entry = catalogue.DATA[values.choice("data", data, catalogue.DATA)]
    rows, count = _rows.get(data) or (torch.arange(entry.train), entry.train)
    targets = labelfile.read(Path(path).expanduser(), count, catalogue.class_names(data), column)[rows]

    def unchanged(_: object) -> Tensor:
        if catalogue.DATA[data] != entry:
            raise ValueError(f"{data} has changed since the labels {name} were added; add them again")
        return targets

    method = type(name, (given.Given,), {"__module__": "__main__", "data": data, "targets": unchanged})
    method.name = name  # type: ignore[attr-defined]
    additions.add("annotator", name, annotators.Method.known, method, _digest(targets))
