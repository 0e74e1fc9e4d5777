"""Bring the labelled, unlabelled and held-out images into one uint8 tensor, without a second copy of the pool."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rctlib.own import framing, scores, sources
from rctlib.own.framing import Framing
from rctlib.own.sources import Items
from rctlib.support import images

HELD_OUT = 1000  # about the most images that are held out and attacked


def digests(x: Tensor) -> NDArray[np.int64]:
    """A 64-bit hash of each image's pixels."""
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in x.numpy()), np.int64)


def read_labelled(
    source: Items, frame: Framing, classes: Sequence[str] | None = None
) -> tuple[Tensor, Tensor, list[str]]:
    """Images, class indices and class names."""
    labels = frame.fill(x := frame.empty(len(source)), source)
    return x, *sources.numbered(labels, classes or source.classes)


def read_known(source: Items, frame: Framing, classes: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Test images, with their labels as indices of `classes`. Classes that have names are matched by name."""
    labels = frame.fill(x := frame.empty(len(source)), source)
    if source.classes:
        labels = [source.classes[i] for i in sources.numbered(labels, source.classes)[0].tolist()]
    return x, sources.numbered(labels, classes, "the test data")[0]


@dataclass(frozen=True)
class Gathered:
    """`x` holds the labelled images to train on, then the pool, then the held-out images.

    Each part is in the order of its pixels' hashes, so that file names cannot change a result.
    Row i of the pool here is image `order[i]` of the caller's.
    """

    x: Tensor
    y: Tensor
    y_held: Tensor
    order: Tensor
    copies: Tensor  # rows of `x` that repeat a held-out image
    names: list[str] | None  # of the pool's files
    classes: list[str]
    frame: Framing
    source: Items  # of every row of `x`

    @property
    def held(self) -> Tensor:
        """The held-out images."""
        return self.x[-len(self.y_held) :]

    def original(self, row: int) -> Image.Image:
        """A row of `x` at its full size, decoded anew."""
        return images.read(self.source.get(row)[0], self.frame.levels)


def _held_out(y: Tensor, tested: Tensor, seed: int) -> Tensor:
    """The test images and, of a class that has none, a tenth of its images, or a fifth if it is small."""
    counts = y.bincount()
    quota = (counts // 10).maximum((counts // 5).clamp(1, 10)).clamp(max=max(10, HELD_OUT // len(counts)))
    quota[(counts < 2) | (y[tested].bincount(minlength=len(counts)) > 0)] = 0
    return tested | (scores.ranks(y, seed, "hold out") < quota[y])


def gather(
    labelled: Any,
    pool: Any,
    frame: Framing | int | None,
    seed: int,
    *,
    test: Items | None = None,
    classes: Sequence[str] | None = None,
) -> Gathered:
    """Read and check all images, and hold out some of every class. `frame` may be a size to choose one by."""
    labelled, pool = sources.items(labelled), sources.items(pool)
    frame = frame if isinstance(frame, Framing) else framing.choose(labelled, frame)
    x, y, classes = read_labelled(labelled, frame, classes)
    if len(y.unique()) < 2:
        raise ValueError("the labelled images must cover at least two classes")
    extra = len(test or ())
    if test:  # first, so that an image in both splits counts as a test image
        x, y = map(torch.cat, zip(read_known(test, frame, classes), (x, y), strict=True))
        labelled = sources.joined([test, labelled])
    keys, first, twin = np.unique(digests(x), return_index=True, return_inverse=True)
    for i in (y != y[torch.from_numpy(first[twin])]).nonzero()[:, 0].tolist():
        one, other = (labelled.names[j] if labelled.names else f"labelled image {j}" for j in (first[twin[i]], i))
        raise ValueError(f"{one} and {other} are the same image under two classes; remove one")
    out = _held_out(y[torch.from_numpy(first)], torch.from_numpy(first < extra), seed).numpy()
    kept, held = first[~out], first[out]
    if not len(held):
        raise ValueError("holding images out needs a class with at least two labelled images")
    if lost := [classes[k] for k in set(y[extra:].tolist()) - set(y[kept].tolist())]:
        raise ValueError(f"every labelled image of {', '.join(lost)} is also a test image; keep the two apart")
    everything = frame.empty(len(first) + len(pool))
    everything[: len(kept)], everything[-len(held) :] = x[kept], x[held]
    frame.fill(middle := everything[len(kept) : -len(held)], pool)
    pool_keys = digests(middle)
    order = pool_keys.argsort(kind="stable")
    for columns in middle.flatten(1).split(256, dim=1):
        columns.copy_(columns[order])
    copies = torch.from_numpy(len(kept) + np.flatnonzero(np.isin(pool_keys[order], keys[out])))
    source = sources.joined([labelled.take(kept), pool.take(order), labelled.take(held)])
    return Gathered(everything, y[kept], y[held], torch.from_numpy(order), copies, pool.names, classes, frame, source)
