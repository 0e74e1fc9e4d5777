"""Where files live, how they are written whole or not at all, and what happens to bad ones."""

import os
import sys
import uuid
from pathlib import Path

FORMAT = 1
PACKAGE = Path(__file__).parents[1]
# A wheel carries the notebooks, the chapters and the records inside the package.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent


class Unreadable(ValueError):
    """A stored file is damaged, or comes from a newer release."""


def data_folder() -> Path:
    """The folder of data sets: `RCT_DATA`, or `~/.rct/data`."""
    return Path(os.environ.get("RCT_DATA") or "~/.rct/data").expanduser().resolve()


def runs_folder() -> Path:
    """The user's store: `RCT_RUNS`, or `~/.rct/runs`."""
    return Path(os.environ.get("RCT_RUNS") or "~/.rct/runs").expanduser().resolve()


def write(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format(version: object) -> None:
    """Refuse a format version that this release does not know."""
    if version != FORMAT:
        raise Unreadable(f"it has format {version}, and this release reads format {FORMAT}; upgrade rctlib")


def set_aside(path: Path, cause: object, store: Path) -> None:
    """Name an unreadable file and, if it is in `store`, move it to `set-aside/` there."""
    fate = "It is ignored."
    if path.is_relative_to(store):
        target = store / "set-aside" / uuid.uuid4().hex[:8] / path.relative_to(store)
        try:
            target.parent.mkdir(parents=True)
            fate = f"It was moved to {path.rename(target)}."
        except OSError:  # a read-only store, or another process was first
            pass
    print(f"Cannot use {path}: {cause}. {fate}", file=sys.stderr)
