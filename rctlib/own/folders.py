"""Find and decode the images in a user's folders."""

import os
import sys
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_PIXELS = 64_000_000
# Those that cannot be decoded are listed too, so that such a file is named and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".heic", ".heif"}
LITTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}


def text(name: str) -> str:
    """A file name as text that compares equal whichever system saved it."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in LITTER


def decode(path: str) -> NDArray[np.uint8]:
    """An image as upright 8-bit RGB, H×W×3."""
    try:
        with Image.open(path) as header:  # reads no pixels
            if header.width * header.height > MAX_PIXELS:
                raise Image.DecompressionBombError
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"{path} has more than {MAX_PIXELS:,} pixels; scale it down") from None
    except (OSError, cv2.error):
        image = None
    if image is None:
        raise ValueError(f"{path} cannot be read as an image; remove it or save it again as PNG or JPEG")
    return np.asarray(image[:, :, ::-1], np.uint8)


@dataclass(frozen=True)
class Images:
    """Image files, decoded when indexed. With `labels`, an item is a pair, as in a torchvision data set."""

    root: Path
    paths: list[str]
    labels: list[int] | None = None
    classes: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> list[str]:
        """The paths from `root`, as they stand in `labels.csv`."""
        skip = len(str(self.root / "_")) - 1
        return [text(path[skip:]).replace(os.sep, "/") for path in self.paths]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> object:
        image = decode(self.paths[i])
        return image if self.labels is None else (image, self.labels[i])


def find(folder: Path) -> list[str]:
    """Every image below `folder`, at any depth, in order."""
    found, others, seen = list[str](), list[str](), set[str]()

    def refuse(error: OSError) -> None:
        raise error

    for parent, children, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back to somewhere already searched
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(filter(_visible, children))
        for name in filter(_visible, names):
            is_image = name[name.rfind(".") :].lower() in SUFFIXES
            (found if is_image else others).append(f"{parent}{os.sep}{name}")
    if others:
        print(f"Passed over {len(others):,} file(s) without an image's extension, such as {others[0]}", file=sys.stderr)
    return sorted(found)


def by_class(folder: Path) -> Images:
    """The images of `folder/CLASS/…`. Classes are numbered in the order of their names."""
    entries = sorted((path for path in folder.iterdir() if _visible(path.name)), key=lambda path: text(path.name))
    if loose := [path for path in entries if path.is_file() and path.suffix.lower() in SUFFIXES]:
        raise ValueError(f"{loose[0]} has no class; move it into a folder named after its class")
    members = {path: find(path) for path in entries if path.is_dir()}
    if empty := [str(path) for path, paths in members.items() if not paths]:
        raise ValueError(f"no images in {', '.join(empty)}; add some, or remove the class")
    if not members:
        raise ValueError(f"{folder} must hold a folder of images for each class")
    labels = [label for label, paths in enumerate(members.values()) for _ in paths]
    return Images(
        folder, [path for paths in members.values() for path in paths], labels, [text(p.name) for p in members]
    )


def layout(root: Path) -> tuple[Images, Images]:
    """The images of `root/labeled/CLASS/…` and `root/unlabeled/…`, spelt either way. The second may be absent."""

    def child(*spellings: str) -> Path | None:
        matches = [path for path in root.iterdir() if path.name.lower() in spellings and path.is_dir()]
        if len(matches) > 1:
            raise ValueError(f"both {matches[0]} and {matches[1]} exist; merge them into one")
        return matches[0] if matches else None

    if not root.is_dir() or not (labelled := child("labeled", "labelled")):
        raise FileNotFoundError(f"{root / 'labeled'} does not exist. It must hold a folder of images for each class")
    pool = child("unlabeled", "unlabelled")
    return by_class(labelled), Images(root, find(pool) if pool else [])
