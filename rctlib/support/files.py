"""Where files live, how they are written whole or not at all, and what happens to bad ones."""

import itertools
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

FORMAT = 2  # written; every earlier one is read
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


@contextmanager
def claim(out: Path, force: bool = False, *, folder: bool = False) -> Iterator[Path]:
    """Hold `out`, a file or a `folder`, for the work that will write it.

    Raises `FileExistsError` at once if another command holds it or, without `force`, if something
    would be lost, and `OSError` if it cannot be written. The claim ends with its process.
    """
    real = out.resolve()
    marker = real.with_name(f".{real.name}.lock")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(marker).acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"another command is writing {out}; choose another name") from None
    except OSError as error:
        raise OSError(f"cannot write {out}: {error.strerror} ({real.parent})") from error
    with held:
        try:
            if out.exists() and out.is_dir() != folder:
                raise FileExistsError(
                    f"{out} exists and is not a {'folder' if folder else 'file'}; choose another name"
                )
            if out.exists() and not force and (not folder or any(out.iterdir())):
                raise FileExistsError(f"{out} already exists; choose another name, or replace it with --force")
            if out.is_dir() and not os.access(out, os.W_OK):
                raise PermissionError(f"cannot write {out}: Permission denied")
            yield out
        finally:
            with suppress(OSError):  # on Windows it goes when the lock is released
                marker.unlink()


@contextmanager
def claim_new(out: Path) -> Iterator[Path]:
    """Claim the first free file of `name.ext`, `name-2.ext`, `name-3.ext` and so on."""
    with ExitStack() as stack:
        for n in itertools.count(1):
            with suppress(FileExistsError):
                free = stack.enter_context(claim(out.with_stem(out.stem + f"-{n}" * (n > 1))))
                break
        yield free


def check_format(version: object) -> None:
    """Refuse a format version that this release does not know."""
    if version not in range(1, FORMAT + 1):
        raise Unreadable(f"it has format {version}, and this release reads formats 1 to {FORMAT}; upgrade rctlib")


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
