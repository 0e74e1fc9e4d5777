"""Take test data as people hold it, and hand a model the images that it was written for."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, RandomSampler

from rctlib import fastpath
from rctlib.fastpath import Runner
from rctlib.support import images, tensors
from rctlib.support.tensors import Array

Images = Array | Dataset[Any] | Iterable[Any]


def _is_array(x: Any) -> bool:
    """Whether this is a tensor, an array, or numbers in nested lists."""
    if hasattr(x, "__array__"):
        return not images.is_picture(x)
    while isinstance(x, list | tuple) and x:
        x = x[0]
        if not isinstance(x, list | tuple):
            return isinstance(x, Number)
    return isinstance(x, list | tuple)


def _batches(source: Any) -> Iterator[tuple[Tensor, Any]]:
    """The images and labels of a loader's batches, or of a data set's items as batches of one."""
    indexed = hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, IterableDataset)
    for item in (source[i] for i in range(len(source))) if indexed else source:
        x, y = tensors.split_item(item)
        if getattr(source, "batch_sampler", None) is not None or getattr(x, "ndim", 0) == 4:
            yield tensors.images(x), y
        else:
            picture = images.is_picture(x) or (not isinstance(x, Tensor) and x.ndim == 3)
            x = images.pixels(x) if picture else tensors.tensor(x, "x")
            yield x[None], None if y is None else tensors.tensor(y, "y")[None]


def _size(model: nn.Module) -> Any:
    """The `image_size` of the module that gets the images first. One further in may come after a resize."""
    size = getattr(model, "image_size", None)
    if size is None and isinstance(model, nn.Sequential | nn.DataParallel) and (first := list(model.children())[:1]):
        return _size(*first)
    return (size, size) if isinstance(size, int) else size


def _resized(x: Tensor, size: Any) -> Tensor:
    if size is None or x.ndim != 4 or x.shape[1] > 4 or x.shape[2:] == tuple(size):
        return x
    return torch.stack([images.resize(image, *size) for image in x.cpu()])


def _collected(source: Any, size: Any) -> tuple[Tensor, Tensor | None]:
    pairs = [(_resized(x, size), y) for x, y in _batches(source)]
    if not pairs:
        raise ValueError("x holds no images")
    xs, ys = zip(*pairs, strict=True)
    if len({x.dtype for x in xs}) > 1:
        xs = tuple(map(tensors.pixels, xs))
    if {x.shape[1] for x in xs if x.ndim == 4} == {1, 3}:
        xs = tuple(x.expand(-1, 3, -1, -1) for x in xs)
    if len(shapes := sorted({tuple(x.shape[1:]) for x in xs})) > 1:
        raise ValueError(
            f"the images differ in size, from {shapes[0]} to {shapes[-1]}. "
            "Resize them, or set model.image_size = (height, width)"
        )
    return torch.cat(xs), None if any(y is None for y in ys) else torch.cat([tensors.tensor(y, "y") for y in ys])


def read(model: nn.Module, x: Images, y: Array | None = None) -> tuple[Tensor, Array | None]:
    """One batch with the channels that the model takes, at its `image_size` if it has one, and any labels."""
    source: Any = x
    if isinstance(source, str | Mapping):
        raise ValueError(f"x must be images, a data set or a loader; got {type(x).__name__}")
    if y is None and isinstance(source, tuple) and len(source) == 2 and _is_pair(*source):
        source, y = source
    if y is not None and isinstance(source, DataLoader) and isinstance(source.sampler, RandomSampler):
        raise ValueError("the loader shuffles, so y would not match its images; leave y out")
    size = _size(model)
    batch, found = (source, None) if _is_array(source) else _collected(source, size)
    return _resized(fastpath.fitted(model, _resized(tensors.images(batch), size)), size), found if y is None else y


def _is_pair(x: Any, y: Any) -> bool:
    """Whether two things are images and their labels, and not two items."""
    return _is_array(y) and hasattr(x, "__len__") and len(x) == len(y) and tensors.tensor(y, "y").ndim <= 2


def labelled(model: nn.Module, x: Images, y: Array | None, fast: bool = True) -> tuple[Runner, Tensor, Tensor]:
    """A runner for the model, the images, and their labels on its device."""
    batch, y = read(model, x, y)
    if y is None:
        raise ValueError("there are no labels: give y, or a data set of (image, label) pairs")
    runner = Runner(model, batch, fast=fast)
    return runner, batch, tensors.labels(y, len(batch), runner.classes).to(runner.device, copy=True)
