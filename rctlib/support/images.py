"""The one way from a file, a PIL image or an array to pixels. An image is what a viewer shows."""

import base64
import io
import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rctlib.support import tensors

if TYPE_CHECKING:
    from PIL import Image

MAX_PIXELS = 64_000_000
Levels = tuple[float, float]  # the values shown as black and as white; an integer's are in units of 65,535


def _samples(image: "Image.Image") -> NDArray[Any]:
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        return np.asarray(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(mode + "A" * image.has_transparency_data))


def _file(path: str) -> NDArray[Any]:
    from PIL import Image

    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            tiles, high = list(image.tile), _samples(image)
        args: Any = tiles[0].args if tiles else None
        packing = args[0] if isinstance(args, tuple) and args else args
        if not re.fullmatch("RGBA?;16[BLN]", str(packing)):
            return high.view(np.uint32) if packing == "I;32N" else high  # Pillow holds unsigned samples as signed
        # Of 16-bit colour Pillow keeps the high bytes. Told the opposite byte order, it gives the low ones.
        other = packing[:-1] + ("L" if packing.endswith("B") else "B")
        with Image.open(path) as image:
            image.tile = [tile._replace(args=(other, *args[1:]) if args != packing else other) for tile in tiles]
            return np.asarray(high.astype(np.uint16) << 8 | _samples(image))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels; scale it down") from None
    except (OSError, SyntaxError, ValueError) as error:
        advice = getattr(error, "strerror", None) or "remove it or save it again as PNG or JPEG"
        raise ValueError(f"{path} cannot be read as an image; {advice}") from None


def is_picture(source: object) -> bool:
    """Whether this is a file's path or a PIL image, and not an array."""
    pillow = sys.modules.get("PIL.Image")
    return isinstance(source, str | os.PathLike) or bool(pillow and isinstance(source, pillow.Image))


def decode(source: Any) -> NDArray[Any]:
    """Upright samples at their full depth, H×W×C: grey or RGB, then any alpha."""
    if isinstance(source, str | os.PathLike):
        array = _file(os.fspath(source))
    elif is_picture(source):  # one that is not loaded yet is read as its file is, and stays unloaded
        unread = getattr(source, "tile", None) and source.filename and not source.tell()
        array = _file(source.filename) if unread else _samples(source)
    else:
        tensor = isinstance(source, Tensor)
        array = np.asarray(
            (source.float() if source.is_floating_point() else source).numpy(force=True) if tensor else source
        )
        if array.ndim == 3 and array.shape[0] <= 4 and (tensor or array.shape[2] > 4):
            array = array.transpose(1, 2, 0)
        if array.ndim not in (2, 3) or array.shape[2:] > (4,) or not array.size or array.dtype.kind not in "buif":
            raise ValueError(f"an image must be H×W, H×W×C or C×H×W, with up to 4 channels; got shape {array.shape}")
        if array.dtype.kind == "f":  # any other range is most likely a normalisation, which would falsify ε
            tensors.images(np.array([[array.min(), array.max()]], float), "images")
        elif array.dtype == np.int64 and 0 <= array.min() <= array.max() <= 255:  # NumPy's default, not a depth
            array = array.astype(np.uint8 if array.max() > 1 else bool)
    array = array * np.uint8(255) if array.dtype == bool else array
    return array if array.ndim == 3 else array[:, :, None]


def _scaled(array: NDArray[Any]) -> NDArray[np.float64]:
    white: int = 1 if array.dtype.kind == "f" else 255 if array.dtype == np.uint8 else 65535
    return array.astype(np.float64) / white


def _colours(array: NDArray[Any]) -> NDArray[Any]:
    return array[:, :, : 3 if array.shape[2] > 2 else 1]


def levels(decoded: Iterable[NDArray[Any]]) -> Levels | None:
    """The range to show for a set of images of more than 8 bits, or `None` where their type's own range serves.

    One range for all keeps a dim image dimmer than a bright one. A few hot pixels do not set it.
    """
    ends, dim = [], 1 / 2
    for array in decoded:
        if array.dtype != np.uint8 and np.isfinite(samples := _scaled(_colours(array))).any():
            ends.append(np.quantile(samples[np.isfinite(samples)], [0, 0.002, 0.998, 1], method="nearest"))
            dim = 1 / 8 if array.dtype.kind == "f" else dim  # floats in [0, 1] are mostly meant as they are
    if not ends:
        return None
    (least, low, _, _), (_, _, high, most) = np.min(ends, 0), np.max(ends, 0)
    low, high = (low, high) if low < high else (least, most)
    return None if least >= 0 and most <= 1 and not 0 < high - low < dim else (float(low), float(high))


def shown(array: NDArray[Any], span: Levels | None = None) -> Tensor:
    """What `decode` gave, as C×H×W with 1 or 3 channels: uint8 if it has 8 bits, otherwise floats in [0, 1].

    Transparent parts are white, or black behind a drawing that is itself nearly white.
    """
    out, deep = _colours(array), array.dtype != np.uint8
    if deep or out.shape != array.shape:
        out = _scaled(out)
        if deep:
            low, high = span or ((0, 1) if out.min() >= 0 and out.max() <= 1 else levels([array]) or (0, 1))
            out = np.nan_to_num((out - low) / (high - low or 1)).clip(0, 1)
        if out.shape != array.shape:
            alpha = _scaled(array[:, :, -1:]).clip(0, 1)
            out = alpha * out + (1 - alpha) * ((alpha * out).mean() <= 0.8 * alpha.mean())
        out = out.astype(np.float32) if deep else (255 * out).round().astype(np.uint8)
    return torch.from_numpy(out.copy()).permute(2, 0, 1)


def pixels(source: Any, span: Levels | None = None) -> Tensor:
    """A file, a PIL image or an array, as `shown` gives it."""
    return shown(decode(source), span)


def as_bytes(image: Tensor) -> Tensor:
    """An image that `pixels` gave, as uint8."""
    return image if image.dtype == torch.uint8 else (255 * image).round().byte()


def read(source: Any, span: Levels | None = None) -> "Image.Image":
    """The same as `pixels`, as a PIL image in 8-bit RGB."""
    from PIL import Image

    return Image.fromarray(as_bytes(pixels(source, span)).expand(3, -1, -1).permute(1, 2, 0).numpy())


def address(image: "Image.Image", kind: str = "png") -> str:
    """An image as an address that holds it, for a page that asks for nothing outside itself."""
    image.save(buffer := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@lru_cache(maxsize=64)
def _overlaps(before: int, after: int) -> Tensor:
    edges, left = torch.linspace(0, before, after + 1, dtype=torch.float64)[:, None], torch.arange(before)
    return ((edges[1:].minimum(left + 1) - edges[:-1].maximum(left)).clamp(min=0) * after / before).float()


def resize(image: Tensor, height: int, width: int) -> Tensor:
    """Each new pixel is the mean of the area that it covers, so none moves further than the old pixels do."""
    if image.shape[1:] == (height, width):
        return image
    channels, old_height, old_width = image.shape
    rows = _overlaps(old_height, height) @ image.permute(1, 2, 0).flatten(1).float()
    out = rows.view(height, old_width, channels).permute(2, 0, 1) @ _overlaps(old_width, width).T
    return out.add_(0.501).byte() if image.dtype == torch.uint8 else out.clamp_(0, 1)
