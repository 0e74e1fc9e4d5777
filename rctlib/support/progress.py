"""Long loops that show their progress and, inside a `checkpoints.Job`, checkpoint, pause and resume."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tqdm.auto
from torch import Tensor

from rctlib.support import checkpoints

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
        job = checkpoints.current.get()
        for step in job.steps(total, state, {} if notes is None else notes) if job else range(total):
            if step > bar.n:  # resumed: earlier steps do not count towards the rate
                bar.n = bar.last_print_n = bar.initial = step
            yield step
            bar.update()

    token = _inside.set(True)
    try:
        with _bar(title, total) as bar:
            yield counted()
    finally:
        _inside.reset(token)
