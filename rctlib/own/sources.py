"""One view of images and labels, however a user holds them."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from rctlib.own import folders
from rctlib.support import images, tensors


@dataclass(frozen=True)
class Items:
    """`get(i)` is an image, not yet decoded, and its label or `None`. `names` are those of the files."""

    count: int
    get: Callable[[int], tuple[Any, Any]]
    classes: list[str] | None = None
    names: list[str] | None = None

    def __len__(self) -> int:
        return self.count

    def take(self, indices: Iterable[int]) -> "Items":
        """These items only."""
        rows = [int(i) for i in indices]
        names = self.names and [self.names[i] for i in rows]
        return Items(len(rows), lambda i: self.get(rows[i]), self.classes, names)

    def spread(self, most: int) -> "Items":
        """At most so many items, evenly spaced."""
        return self.take(range(0, self.count, max(1, -(-self.count // most))))


def joined(parts: list[Items]) -> Items:
    """One after another. Parts that number their classes differently are matched by name."""
    ends, lists = np.cumsum([0, *map(len, parts)]), [part.classes for part in parts if part.classes]
    alike = all(names == lists[0] for names in lists)

    def get(i: int) -> tuple[Any, Any]:
        k = int(ends.searchsorted(i, "right")) - 1
        (image, label), names = parts[k].get(i - int(ends[k])), parts[k].classes
        return image, label if alike or not names or label is None else names[int(label)]

    classes = None if not lists else lists[0] if alike else sorted({name for names in lists for name in names})
    names = [name for part in parts for name in part.names or []]
    return Items(int(ends[-1]), get, classes, names if len(names) == ends[-1] else None)


def _loaded(loader: "data.DataLoader[Any]") -> Items:
    """A loader's data set in its own order: shuffling and a dropped last batch are no part of the data."""
    source, stream = loader.dataset, isinstance(loader.dataset, data.IterableDataset)
    if stream or loader.collate_fn not in (data.default_collate, data.default_convert):
        batches = map(tensors.split_item, loader)
        pairs = [(image, None if y is None else y[i]) for x, y in batches for i, image in enumerate(x)]
        return replace(items(pairs), classes=None if stream else items(source).classes)
    if isinstance(loader.sampler, data.RandomSampler | data.WeightedRandomSampler):
        return items(source)
    return items(source).take(sorted(set(map(int, loader.sampler))))


def _classes(source: Any, found: Items) -> list[str] | None:
    """A data set's class names, or those of the data set that it wraps, if it leaves the labels alone."""
    column = getattr(source, "features", None)
    names = getattr(column.get("label"), "names", None) if isinstance(column, dict) else None
    if (names := getattr(source, "classes", names)) is not None and np.ndim(names) == 1:
        relabel = getattr(source, "target_transform", None)
        changed = relabel and any(np.ndim(new := relabel(k)) == 0 and new != k for k in range(len(names)))
        return None if changed else [str(name) for name in names]
    for inner in getattr(source, "__dict__", {}).values():
        if isinstance(inner, data.Dataset) and not isinstance(inner, data.IterableDataset):
            inside = items(inner).take(source.indices) if isinstance(source, data.Subset) else items(inner)
            ours, theirs = found.spread(50), inside.spread(50)
            if len(inside) == len(found) and all(
                np.array_equal(ours.get(i)[1], theirs.get(i)[1]) for i in range(len(ours))
            ):
                return inside.classes
    return None


def items(source: Any) -> Items:
    """From a batch, a list, a data set, a loader, a pair `(images, labels)`, a file or a folder of files."""
    if isinstance(source, Items):
        return source
    if isinstance(source, str | os.PathLike):
        if not (path := Path(source)).exists():
            raise FileNotFoundError(f"{path} does not exist")
        return items(folders.Images(path, folders.find(path)) if path.is_dir() else [path])
    if isinstance(source, tuple) and len(source) == 2 and not images.is_picture(source[1]):
        x, y = items(source[0]), source[1] if isinstance(source[1], Tensor) else np.asarray(source[1])
        if len(y) != len(x):
            raise ValueError(f"labels must hold one label for each of {len(x)} images; got {len(y)}")
        return replace(x, get=lambda i: (x.get(i)[0], y[i]), classes=None)
    if isinstance(source, data.DataLoader):
        return _loaded(source)
    if type(source) is data.Subset:
        return items(source.dataset).take(source.indices)
    if type(source) is data.ConcatDataset:
        return joined([items(part) for part in source.datasets])
    if isinstance(source, data.IterableDataset) or not hasattr(source, "__getitem__") or hasattr(source, "iloc"):
        source = list(source)
    names = source.names if isinstance(source, folders.Images) else None
    if getattr(getattr(source, "loader", None), "__name__", "") in ("default_loader", "pil_loader"):
        source = copy.copy(source)  # torchvision's loader would drop transparency, depth and orientation
        source.loader = images.read if getattr(source, "transform", None) else str
    if isinstance(source, list) and all(isinstance(item, str | os.PathLike) for item in source):
        names = [folders.text(os.fspath(item)) for item in source]
    found = Items(len(source), lambda i: tensors.split_item(source[i]), None, names)
    return replace(found, classes=_classes(source, found) or None)


def numbered(labels: list[Any], classes: Sequence[str] | None, name: str = "labels") -> tuple[Tensor, list[str]]:
    """Class indices for labels that are indices or names, and the names of all the classes."""
    if any(label is None for label in labels):
        raise ValueError("labelled images must be a pair (images, labels), or a data set of (image, label) pairs")
    names = [str(name) for name in classes or []]
    if any(isinstance(label, str) for label in labels):
        words = [str(label) for label in labels]
        names = names or sorted(set(words))
        number = {word: i for i, word in enumerate(names)}
        if unknown := sorted(set(words) - set(number)):
            raise ValueError(f"{name} holds {', '.join(unknown[:10])}, but the classes are: {', '.join(names)}")
        return torch.tensor([number[word] for word in words]), names
    plain = np.array([label.tolist() if isinstance(label, Tensor) else label for label in labels])
    y = tensors.labels(plain, len(labels), len(names) or None, name)
    return y, names or [str(i) for i in range(max(y.tolist(), default=-1) + 1)]
