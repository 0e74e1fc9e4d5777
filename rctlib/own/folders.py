"""Find the images in a user's folders."""

import os
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rctlib.support import progress

# Those that cannot be decoded are listed too, so that such a file is named and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".heic", ".heif"}
LITTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}
LABELLED, POOL, TRAIN = ("labeled", "labelled"), ("unlabeled", "unlabelled"), ("train", "training")
HELD_OUT = ("test", "testing", "val", "valid", "validation")  # the first that is there judges the model


def text(name: str) -> str:
    """A file name as text that compares equal whichever system saved it."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in LITTER


@dataclass(frozen=True)
class Images:
    """Image files. With `labels`, an item is a pair, as in a torchvision data set."""

    root: Path
    paths: list[str]
    labels: list[int] | None = None
    classes: list[str] = field(default_factory=list)
    test: "Images | None" = None  # the test split that lies beside these

    @cached_property
    def names(self) -> list[str]:
        """The paths from `root`, as they stand in `labels.csv`."""
        skip = len(str(self.root / "_")) - 1
        return [text(path[skip:]).replace(os.sep, "/") for path in self.paths]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> object:
        return self.paths[i] if self.labels is None else (self.paths[i], self.labels[i])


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
        progress.say(f"Passed over {len(others):,} file(s) without an image's extension, such as {others[0]}")
    return sorted(found)


def _children(folder: Path) -> list[Path]:
    """The folders in `folder` in the order of their names, without saved models."""
    found = (path for path in folder.iterdir() if _visible(path.name) and path.is_dir())
    return sorted((path for path in found if not (path / "model.json").exists()), key=lambda path: text(path.name))


def _loose(folder: Path) -> Path | None:
    """An image that lies directly in `folder`."""
    images = (path for path in folder.iterdir() if _visible(path.name) and path.suffix.lower() in SUFFIXES)
    return next((path for path in images if path.is_file()), None)


def _by_class(root: Path, folder: Path, skip: list[Path]) -> Images:
    """The images of `folder/CLASS/…`. Classes are numbered in the order of their names."""
    if loose := _loose(folder):
        raise ValueError(f"{loose} has no class; move it into a folder named after its class")
    members = {path: find(path) for path in _children(folder) if path not in skip}
    if empty := [str(path) for path, paths in members.items() if not paths]:
        raise ValueError(f"no images in {', '.join(empty)}; add some, or remove the class")
    if not members or {path.name.lower() for path in members} <= {*TRAIN, *HELD_OUT}:
        raise ValueError(f"{folder} must hold a folder of images for each class, itself or in train/")
    labels = [label for label, paths in enumerate(members.values()) for _ in paths]
    return Images(root, [path for paths in members.values() for path in paths], labels, [text(p.name) for p in members])


def _named(folders: list[Path], spellings: tuple[str, ...]) -> list[Path]:
    return [path for name in spellings for path in folders if path.name.lower() == name]


def _split(folders: list[Path], spellings: tuple[str, ...]) -> list[Path]:
    """Those of these names that hold folders, and so are not classes themselves."""
    return [path for path in _named(folders, spellings) if _children(path)]


def _one(matches: list[Path]) -> Path | None:
    if len(matches) > 1:
        raise ValueError(f"both {matches[0]} and {matches[1]} exist; merge them into one")
    return matches[0] if matches else None


def layout(root: Path) -> tuple[Images, Images]:
    """The labelled images, with any test split, and the pool, which may be empty.

    The classes lie in `root`, `labeled/` or `train/`. A folder with a split's name is a class if it holds
    images and no folders, as `train/` does beside `car/`, and `valid/` beside `invalid/`.
    """
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder. It must hold a folder of images for each class")
    base, seen = root, _children(root)
    while inner := _one(_named(_children(base), LABELLED) + _split(_children(base), TRAIN)):
        base, seen = inner, seen + _children(inner)
    pool, splits = _one(_named(seen, POOL)), _split(seen, HELD_OUT)
    if set(splits) == set(_children(base)):  # nothing but a test split, as `rct evaluate` may be given
        base, splits = splits[0] if splits else base, []
    labelled = _by_class(root, base, [*splits, pool] if pool else splits)
    test = _by_class(root, splits[0], []) if splits else None
    unused = [path for path in seen if path.parent != base and not base.is_relative_to(path)] + splits
    if names := sorted({text(path.name) + "/" for path in unused if path not in (pool, *splits[:1])}):
        progress.say(f"Not used: {', '.join(names)}")
    return replace(labelled, test=test), Images(root, find(pool) if pool else [])
