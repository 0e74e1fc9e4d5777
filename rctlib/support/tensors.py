"""Check images and labels at the door, and turn stored bytes into pixels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Array = Tensor | ArrayLike

_IMAGE_KEYS = ("image", "images", "img", "pixel_values", "x")
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")


def split_item(item: Any) -> tuple[Any, Any]:
    """The image and the label of a data set's item, or of a loader's batch. Without a label, that is `None`.

    A tuple or list holds the image, then the label, then anything. A dict names them.
    """
    if isinstance(item, Mapping):
        image, label = (next((item[key] for key in keys if key in item), None) for keys in (_IMAGE_KEYS, _LABEL_KEYS))
        if image is None:
            raise ValueError(f"an item has the keys {', '.join(map(str, item))}; name them image and label")
        return image, label
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def tensor(x: Array, name: str) -> Tensor:
    """Numbers in any container as a tensor, which shares their memory where PyTorch can."""
    if isinstance(x, Tensor):
        return x.detach()
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers; got {array.dtype.name} values, such as {array.flat[0]!r:.60}")
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def images(x: Array, name: str = "x", *, allow_empty: bool = False) -> Tensor:
    """Return a batch as uint8, or as floats in [0, 1]. Arrays of N×H×W×C become N×C×H×W."""
    batch = tensor(x, name)
    if batch.ndim < 2:
        raise ValueError(f"{name} must be a batch, N×3×H×W; got shape {tuple(batch.shape)}")
    if len(batch) == 0 and not allow_empty:
        raise ValueError(f"{name} holds no images")
    if not isinstance(x, Tensor) and batch.ndim == 4 and batch.shape[3] in (1, 3) and batch.shape[1] > 3:
        batch = batch.permute(0, 3, 1, 2)
    if batch.dtype == torch.uint16:
        return batch.float().div_(65535)
    if batch.dtype == torch.uint8:
        return batch
    low, high = (float(end) for end in torch.aminmax(batch)) if batch.numel() else (0, 1)
    if not 0 <= low <= high <= 1:
        raise ValueError(
            f"{name} must hold pixels in [0, 1], but spans [{low:g}, {high:g}]. "
            "Divide by 255, and make any normalisation a layer of the model"
        )
    return batch


def labels(y: Array, n: int, classes: int | None = None, name: str = "y") -> Tensor:
    """Return `n` class indices as int64, from indices, a column of them, or one-hot rows."""
    targets = tensor(y, name)
    if targets.shape == (n, 1):
        targets = targets[:, 0]
    elif targets.ndim == 2 and ((targets == 1).sum(1) == 1).all() and ((targets != 0).sum(1) == 1).all():
        targets = (targets == 1).nonzero()[:, 1]
    if targets.shape != (n,):
        raise ValueError(f"{name} must hold one label for each of {n} images; got shape {tuple(targets.shape)}")
    if targets.is_floating_point() and not targets.eq(targets.round()).all():
        raise ValueError(f"{name} must hold whole class indices")
    targets = targets.long()
    if n and targets.min() < 0:
        raise ValueError(f"{name} holds the label {int(targets.min())}; classes are numbered from 0")
    if n and classes is not None and int(targets.max()) >= classes:
        raise ValueError(f"{name} holds the label {int(targets.max())}, but the model has {classes} classes")
    return targets


def pixels(x: Tensor) -> Tensor:
    """Floats in [0, 1] from a batch that `images` returned."""
    return x.float().div_(255) if x.dtype == torch.uint8 else x.float()


def _grey(x: Tensor) -> Tensor:
    if all(torch.equal(x[:, 0], x[:, channel]) for channel in (1, 2)):
        return x[:, :1]
    red, green, blue = x.split(1, dim=1)
    return (0.299 * pixels(red) + 0.587 * pixels(green) + 0.114 * pixels(blue)).clamp_(0, 1)


def layouts(shape: torch.Size) -> list[Callable[[Tensor], Tensor]]:
    """The ways in which a model might want a batch of this shape, the likeliest first."""
    ways: list[Callable[[Tensor], Tensor]] = [lambda x: x]
    if len(shape) == 3:
        return [lambda x: x[:, None], lambda x: x[:, None].expand(-1, 3, -1, -1), *ways]
    if len(shape) == 4 and shape[1] in (1, 3):
        ways += [_grey] if shape[1] == 3 else [lambda x: x.expand(-1, 3, -1, -1), lambda x: x[:, 0]]
        ways += [lambda x: x.permute(0, 2, 3, 1)]
    elif len(shape) == 4 and shape[3] <= 4:
        ways += [lambda x: x.permute(0, 3, 1, 2)]
    return ways
