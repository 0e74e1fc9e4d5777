"""What a user has added to the library in this process, and the files that add it.

A record names the additions that its run used. It is only ever compared with what is loaded.
"""

import inspect
import os
import re
import shlex
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from rctlib.support import fingerprint, startup

VARIABLE = "RCT_WITH"  # the files that `--with` named, for the processes that a command starts
_added: dict[tuple[str, str], tuple[Callable[[], str], str]] = {}
_after_running: dict[str, str] = {}
_modules: dict[Path, set[str]] = {}  # those that were there before each file was first loaded
_loaded: set[Path] = set()
_loading: list[Path] = []
lock = threading.RLock()


class Unloaded(ValueError):
    """A run needs an addition that is not loaded, or has changed."""


@dataclass(frozen=True)
class Use:
    """An addition as a run used it. `id` is its fingerprint; `file` is only ever shown."""

    kind: str
    name: str
    id: str
    file: str = field(default="", compare=False)


def add(kind: str, name: str, table: dict[str, Any], value: Any, content: str | None = None) -> None:
    """Put `value` in `table`, beside ours. Its fingerprint is `content`, or else that of its code when it is used."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d_][\w.+-]*", name):
        raise ValueError(f"the name of your {kind} must be a letter, then letters, digits or . + - _; got {name!r}")
    if name in table and (kind, name) not in _added:
        raise ValueError(f"the name {name} is the library's own; give your {kind} another")
    callers = (frame.f_globals for frame, _ in traceback.walk_stack(inspect.currentframe()))
    file = next((s.get("__file__") for s in callers if not fingerprint.is_library(s.get("__file__"))), None)
    table[name] = value
    _added[kind, name] = (lambda: content or fingerprint.of(value)), str(_loading[0] if _loading else file or "")


def names(kind: str) -> tuple[str, ...]:
    """The additions of one kind: `"annotator"`, `"loss"`, `"network"` or `"data"`."""
    return tuple(name for its_kind, name in _added if its_kind == kind)


def use(kind: str, name: str) -> Use | None:
    """An addition as it is now, or `None` if there is none of that name."""
    if (kind, name) not in _added:
        return None
    read, file = _added[kind, name]
    return Use(kind, name, _after_running.get(now := read(), now), file)


def require(uses: Iterable[Use]) -> None:
    """Raise `Unloaded`, saying what to do, unless all of these are loaded and unchanged."""
    absent: dict[str, list[str]] = {}
    for needed in uses:
        what = f"the {needed.kind} {needed.name}"
        if (now := use(needed.kind, needed.name)) is None:
            absent.setdefault(needed.file, []).append(what)
        elif now != needed:
            raise Unloaded(f"{what} has changed since (or Python's version has); bring it back, or plan anew")
    if absent:
        cell = "FILE (it was defined in a cell: put %%writefile FILE at the cell's top)"
        options = " ".join(f"--with {shlex.quote(file) if file else cell}" for file in absent)
        raise Unloaded(f"{options} is needed, for {' and '.join(what for some in absent.values() for what in some)}")


@contextmanager
def running() -> Iterator[None]:
    """What the user's code changes by running, such as a cache or a log in a list, is no change of that code."""
    before = {key: use(*key) for key in _added}
    try:
        yield
    finally:
        for key, old in before.items():
            if old and (now := _added[key][0]()) != old.id:
                _after_running[now] = old.id


def load(file: str | os.PathLike[str]) -> ModuleType:
    """Run a Python file that adds things, here and in every process started from here. This is what `--with` does.

    Loading it again takes up any edits.
    """
    module = run(file)
    os.environ[VARIABLE] = os.pathsep.join(dict.fromkeys([*named(), str(module.__file__)]))
    return module


def run(file: str | os.PathLike[str]) -> ModuleType:
    """Run such a file in this process alone."""
    path = Path(file).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise FileNotFoundError(f"{file} is not a Python file")
    with lock:
        for name in set(sys.modules) - _modules.setdefault(path, set(sys.modules)):
            at = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if Path(at).is_relative_to(path.parent) and not (
                fingerprint.is_library(at) or name.startswith(startup.USERS)
            ):
                del sys.modules[name]  # a helper beside the file, which may have been edited too
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = ModuleType(startup.USERS + re.sub(r"[^0-9A-Za-z]", "_", path.stem))
        module.__file__, sys.modules[module.__name__] = str(path), module
        _loaded.add(path)
        _loading.append(path)
        try:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            _loaded.remove(path)
            lines = [f", line {s.lineno}" for s in traceback.extract_tb(error.__traceback__) if s.filename == str(path)]
            raise ImportError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
        finally:
            _loading.pop()
    return module


def named() -> list[str]:
    """The files of `--with`."""
    return [file for file in os.environ.get(VARIABLE, "").split(os.pathsep) if file]


def load_named() -> None:
    """Load the files of `--with`, unless this process has done so."""
    for file in named():
        if Path(file).expanduser().resolve() not in _loaded:
            run(file)
