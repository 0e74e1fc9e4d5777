"""The preprocessing: how any image becomes the model's input. Training, evaluation and prediction share it."""

import copy
import math
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rctlib.own.sources import Items
from rctlib.support import cores, images, progress, values

BLOCK = 256
SIDE = 32  # photographs are scaled to about SIDE² pixels
SMALLEST = 12  # the networks' least height and width
MARGIN = 128  # the grey beside an image of another shape
Size = int | tuple[int, int] | None


@dataclass(frozen=True)
class Framing:
    """The defaults are those of a model of format 1. `fit` is `"pad"` or `"squeeze"`; see `images.levels`."""

    size: tuple[int, int]
    channels: int = 3
    fit: str = "squeeze"
    levels: images.Levels | None = None

    @classmethod
    def of(cls, description: dict[str, Any]) -> Self:
        """The framing that a `model.json` records."""
        known = {name: description[name] for name in ("channels", "fit", "levels") if name in description}
        return cls(tuple(description["size"]), **known)

    def empty(self, count: int) -> Tensor:
        """Room for so many images."""
        return torch.empty(count, self.channels, *self.size, dtype=torch.uint8)

    def put(self, row: Tensor, source: Any) -> None:
        """Write one image into `row`."""
        image, (height, width) = images.pixels(source, self.levels), self.size
        if len(image) > self.channels:
            grey = torch.tensordot(torch.tensor([[0.299, 0.587, 0.114]]), image.float(), 1)
            image = grey.round().byte() if image.dtype == torch.uint8 else grey.clamp(0, 1)
        if self.fit == "pad" and image.shape[1:] != self.size:
            scale = min(height / image.shape[1], width / image.shape[2])
            inner = [max(1, round(scale * side)) for side in image.shape[1:]]
            if max(height - inner[0], width - inner[1]) > 1:
                top, left, (height, width) = (height - inner[0]) // 2, (width - inner[1]) // 2, inner
                row = row.fill_(MARGIN)[:, top : top + height, left : left + width]
        row.copy_(images.as_bytes(images.resize(image, height, width)))

    def fill(self, out: Tensor, source: Items) -> list[Any]:
        """Write every item into its row of `out`, and return the items' labels, if any."""
        faults, labels = list[str](), list[Any]()

        def read(i: int) -> Any:
            image, label = source.get(i)
            try:
                self.put(out[i], image)
            except ValueError as error:
                faults.append(str(error))
            return label

        # Threads pay for photographs, where decoding dominates, and cost for thumbnails.
        large = len(out) > 0 and images.decode(source.get(0)[0]).size > 200_000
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


def _decoded(source: Items) -> Iterator[Any]:
    """The items that can be read. `Framing.fill` names the others."""
    for i in range(len(source)):
        with suppress(ValueError):
            yield images.decode(source.get(i)[0])


def _channels(model: nn.Module, size: tuple[int, int]) -> int:
    """Whether a user's module takes three channels or one."""
    trial, fault = copy.deepcopy(model).float().cpu().eval(), ""
    for channels in (3, 1):
        try:
            with torch.no_grad():
                out = trial(torch.zeros(2, channels, *size))
            if not isinstance(out, Tensor) or len(out) == 2:
                return channels
        except (RuntimeError, ValueError, AssertionError) as error:
            fault = fault or f" ({error})"
    raise ValueError(f"the model does not take images of {size[0]}×{size[1]} pixels{fault}; pass size= to resize them")


def choose(labelled: Items, size: Size, model: nn.Module | None = None) -> Framing:
    """Frame images like these. Arrays of one shape keep it, and so does whatever is meant for a user's module.

    Other images that are larger are scaled to about `SIDE`² pixels, in the shape that most of them have.
    """
    if not len(labelled):
        raise ValueError("there are no labelled images")
    seen = [(array.shape[:2], array.dtype.name) for array in _decoded(labelled.spread(100))]
    shapes = [shape for shape, _ in seen] or [images.decode(labelled.get(0)[0]).shape[:2]]
    height, width = sorted(shapes, key=lambda shape: (shape[0] / shape[1], shape))[len(shapes) // 2]
    if size is None and model is not None:
        size = getattr(model, "image_size", None)
    if size is not None:
        height, width = (values.count("size", side) for side in np.broadcast_to(size, 2).tolist())
    elif model is None and (len(set(shapes)) > 1 or images.is_picture(labelled.get(0)[0])):
        area = statistics.median(h * w for h, w in shapes)
        if area > (SIDE + 4) ** 2 or len(set(shapes)) > 1 or min(height, width) < SMALLEST:
            side, stretch = min(SIDE, math.sqrt(area)), math.sqrt(height / width)
            height, width = (max(SMALLEST, 4 * round(side * factor / 4)) for factor in (stretch, 1 / stretch))
    span = images.levels(_decoded(labelled)) if any(kind != "uint8" for _, kind in seen) else None
    return Framing((height, width), 3 if model is None else _channels(model, (height, width)), "pad", span)
