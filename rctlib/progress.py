"""Long loops that show their progress and, inside a `Sitting`, checkpoint, pause and resume."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
import tqdm.auto
from torch import Tensor

from rctlib import files, weights


class Paused(Exception):
    """The work stopped on request. Its checkpoint is saved."""


class Sitting:
    """One stretch of work on a job that may need several.

    Inside `with Sitting(folder):`, the n-th long loop keeps its state in `folder/n.safetensors`,
    so the same calls with the same arguments go on where the last sitting ended. Between steps,
    `stop` is asked whether to pause rather than work for so many more seconds.
    """

    def __init__(self, folder: Path, stop: Callable[[float], bool] = lambda _: False) -> None:
        self.folder, self.stop = folder, stop
        self.every = float(os.environ.get("RCT_CHECKPOINT_SECONDS", 30))
        self.loops, self.earlier, self.saving = 0, 0.0, 0.0
        self.started = self.saved = time.monotonic()

    def __enter__(self) -> "Sitting":
        self.token = _sitting.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _sitting.reset(self.token)

    @property
    def seconds(self) -> float:
        """Time spent on the job, earlier sittings included."""
        return self.earlier + time.monotonic() - self.started

    def steps(self, total: int, state: Mapping[str, Tensor] | None, notes: dict[str, Any]) -> Iterator[int]:
        """Yield the steps still to do, saving between them."""
        self.loops += 1
        path = self.folder / f"{self.loops}.safetensors"
        start = self.restore(path, state, notes) if state is not None and path.exists() else 0
        longest = 0.0
        for step in range(start, total):
            began = time.monotonic()
            yield step
            longest = max(longest, time.monotonic() - began)
            stop = self.stop(1.5 * longest + self.saving)
            if state is not None and (stop or step + 1 == total or time.monotonic() - self.saved >= self.every):
                began = time.monotonic()
                weights.save(path, state, {"done": step + 1, "seconds": self.seconds, "notes": notes})
                self.saved = time.monotonic()
                self.saving = max(self.saving, self.saved - began)
            if stop:
                raise Paused

    def restore(self, path: Path, state: Mapping[str, Tensor], notes: dict[str, Any]) -> int:
        """Fill `state` and `notes` from a checkpoint, and return the number of steps done."""
        try:
            tensors, saved = weights.load(path)
            if {k: v.shape for k, v in tensors.items()} != {k: v.shape for k, v in state.items()}:
                raise files.Unreadable("it holds other tensors than this run")
        except ValueError as error:
            files.set_aside(path, error, self.folder.parent.parent)
            return 0
        with torch.no_grad():
            for name, tensor in state.items():
                tensor.copy_(tensors[name])
        notes.update(saved["notes"])
        self.earlier = max(self.earlier, saved["seconds"])
        return int(saved["done"])


_sitting: ContextVar[Sitting | None] = ContextVar("sitting", default=None)
_inside: ContextVar[bool] = ContextVar("inside", default=False)


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and os.environ.get("RCT_PROGRESS") != "terminal"


def say(line: str) -> None:
    """Tell whoever is watching, in the place where the bars appear."""
    print(line, file=sys.stdout if _in_notebook() else sys.__stderr__, flush=True)


def _bar(title: str, total: int) -> "tqdm.tqdm[Any]":
    options: dict[str, Any] = {"desc": title, "total": total, "leave": False, "delay": 2, "smoothing": 0.05}
    if _in_notebook():
        return tqdm.auto.tqdm(**options)
    stream = sys.__stderr__ or sys.stderr
    if not stream.isatty():  # a log file gets a line now and then
        options |= {"delay": 30, "mininterval": 30, "maxinterval": 60}
    return tqdm.tqdm(file=stream, position=int(os.environ.get("RCT_BAR_ROW", 0)), **options)


@contextmanager
def resumable(
    title: str, total: int, state: Mapping[str, Tensor] | None, notes: dict[str, Any] | None = None
) -> Iterator[Iterator[int]]:
    """Count to `total`. `state` and `notes`, changed in place, are all that the loop remembers.

    With no `state`, the loop can be paused but is not checkpointed.
    A loop inside another is part of the outer one's step: it has no bar and no checkpoint.
    """
    if _inside.get():
        yield iter(range(total))
        return

    def counted() -> Iterator[int]:
        sitting = _sitting.get()
        for step in sitting.steps(total, state, {} if notes is None else notes) if sitting else range(total):
            if step > bar.n:  # resumed: steps of earlier sittings do not count towards the rate
                bar.n = bar.last_print_n = bar.initial = step
            yield step
            bar.update()

    token = _inside.set(True)
    try:
        with _bar(title, total) as bar:
            yield counted()
    finally:
        _inside.reset(token)
