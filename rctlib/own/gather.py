"""Bring images from tensors, arrays, data sets or files into one uint8 tensor, without a second copy."""

import hashlib
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rctlib import data
from rctlib.support import cores, progress, tensors, values

BLOCK = 256


def _rgb(image: Any) -> NDArray[np.uint8]:
    """H×W×3 bytes from a PIL image, an array of H×W×3 or H×W, or anything C×H×W."""
    if isinstance(image, Image.Image):
        return np.asarray(image.convert("RGB"))
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        return image
    batch = tensors.images(image[None], "images").cpu()
    if batch.ndim == 3:
        batch = batch[:, None]
    if batch.ndim != 4 or batch.shape[1] not in (1, 3):
        raise ValueError(f"an image must have one or three channels; got shape {tuple(image.shape)}")
    return (tensors.pixels(batch[0]) * 255).round().byte().expand(3, -1, -1).permute(1, 2, 0).numpy()


def _parts(item: Any) -> tuple[Any, Any]:
    return (item[0], item[-1]) if isinstance(item, tuple | list) else (item, None)


def fill(out: Tensor, images: Any) -> list[Any]:
    """Resize every item of `images` into its row of `out`, and return the items' labels, if any."""
    rows, faults = out.numpy(), list[str]()

    def read(i: int) -> Any:
        try:
            image, label = _parts(images[i])
            rgb = _rgb(image)
        except ValueError as error:
            return faults.append(str(error))
        if rgb.shape[:2] != rows.shape[2:]:
            rgb = np.asarray(
                cv2.resize(np.ascontiguousarray(rgb), rows.shape[:1:-1], interpolation=cv2.INTER_AREA), np.uint8
            )
        rows[i] = rgb.transpose(2, 0, 1)
        return label

    labels: list[Any] = []
    # Threads pay for photographs, where decoding dominates, and cost for thumbnails.
    large = len(out) > 0 and _rgb(_parts(images[0])[0]).size > 200_000
    with (
        ThreadPoolExecutor(min(8, cores.count())) as pool,
        progress.resumable("Reading images", math.ceil(len(out) / BLOCK), None) as steps,
    ):
        for step in steps:
            labels += (pool.map if large else map)(read, range(step * BLOCK, min(len(out), (step + 1) * BLOCK)))
            if len(faults) >= 20:
                break
    if faults:
        raise ValueError("\n".join(sorted(set(faults))[:20]))
    return labels


def read_labelled(labelled: Any, shape: tuple[int, ...] | None) -> tuple[Tensor, Tensor]:
    """Images and labels from a pair `(x, y)` or from a data set of pairs."""
    images, y = labelled if isinstance(labelled, tuple) else (labelled, None)
    if not len(images):
        raise ValueError("there are no labelled images")
    shape = shape or _rgb(_parts(images[0])[0]).shape[:2]
    found = fill(x := torch.empty(len(images), 3, *shape, dtype=torch.uint8), images)
    if y is None and any(label is None for label in found):
        raise ValueError("labelled must be a pair (images, labels), or a data set of (image, label) pairs")
    return x, tensors.labels([int(label) for label in found] if y is None else y, len(x), name="labels").cpu()


def digests(x: Tensor) -> NDArray[np.int64]:
    """A 64-bit hash of each image's pixels."""
    return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in x.numpy()), np.int64)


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

    @property
    def held(self) -> Tensor:
        """The held-out images."""
        return self.x[-len(self.y_held) :]


def gather(labelled: Any, pool: Any, size: int | None, seed: int) -> Gathered:
    """Read and check all images, and hold out a tenth of the labelled ones."""
    x, y = read_labelled(labelled, None if size is None else (values.count("size", size),) * 2)
    if len(y.unique()) < 2:
        raise ValueError("the labelled images must cover at least two classes")
    keys, first, twin = np.unique(digests(x), return_index=True, return_inverse=True)
    for i in (y != y[first[twin]]).nonzero()[:, 0].tolist():
        names = getattr(labelled, "paths", None) or [f"labelled image {j}" for j in range(len(y))]
        raise ValueError(f"{names[first[twin[i]]]} and {names[i]} are the same image under two classes; remove one")
    x, y = x[first], y[first]
    kept, held = data.hold_out(y, seed=seed)
    everything = torch.empty(len(x) + len(pool), *x.shape[1:], dtype=torch.uint8)
    everything[: len(kept)], everything[-len(held) :] = x[kept], x[held]
    fill(middle := everything[len(kept) : -len(held)], pool)
    pool_keys = digests(middle)
    order = pool_keys.argsort(kind="stable")
    for columns in middle.flatten(1).split(256, dim=1):
        columns.copy_(columns[order])
    copies = len(kept) + np.flatnonzero(np.isin(pool_keys[order], keys[held.numpy()]))
    return Gathered(
        everything, y[kept], y[held], torch.from_numpy(order), torch.from_numpy(copies), getattr(pool, "names", None)
    )
