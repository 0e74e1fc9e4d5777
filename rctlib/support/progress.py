"""Long loops that show their progress and, inside a `checkpoints.Job`, checkpoint, pause and resume."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import tqdm.auto
from torch import Tensor

from rctlib.support import checkpoints, interrupts

# tqdm's own lock starts a helper process that ignores SIGTERM, and a Jupyter kernel waits 30 s for it at exit.
tqdm.tqdm.set_lock(threading.RLock())

_inside: ContextVar[bool] = ContextVar("inside", default=False)
_place: ContextVar[str] = ContextVar("place", default="")


def _in_notebook() -> bool:
    kernels = sys.modules.get("ipykernel.kernelbase")
    return bool(kernels and kernels.Kernel.initialized()) and os.environ.get("RCT_PROGRESS") != "terminal"


def say(line: str) -> None:
    """Tell whoever is watching, in the place where the bars appear."""
    print(line, file=sys.stdout if _in_notebook() else sys.__stderr__, flush=True)


def _bar(title: str, total: int) -> "tqdm.tqdm[Any]":
    options: dict[str, Any] = {
        "desc": _place.get() + title,
        "total": total,
        "leave": False,
        "delay": 2,
        "smoothing": 0.05,
    }
    if _in_notebook():
        return tqdm.auto.tqdm(**options)
    stream = sys.__stderr__ or sys.stderr
    if not stream.isatty():  # a log file gets a line now and then
        options |= {"delay": 30, "mininterval": 30, "maxinterval": 60}
    return tqdm.tqdm(file=stream, position=int(os.environ.get("RCT_BAR_ROW", 0)), **options)


@contextmanager
def counter() -> Iterator[Callable[[str], None]]:
    """Give a function that shows which run is under way: above the bars in a notebook, else in their titles."""
    bars: list[tqdm.tqdm[Any]] = []

    def show(place: str) -> None:
        if not _in_notebook():
            _place.set(f"{place}. ")
        elif bars:
            bars[0].set_description_str(place)
        else:
            bars.append(stack.enter_context(tqdm.auto.tqdm(desc=place, bar_format="{desc}", leave=False)))

    with ExitStack() as stack:
        stack.callback(_place.set, _place.get())
        yield show


@contextmanager
def resumable(
    title: str, total: int, state: Mapping[str, Tensor] | None, notes: dict[str, Any] | None = None
) -> Iterator[Iterator[int]]:
    """Count to `total`. `state` and `notes`, changed in place, are all that the loop remembers.

    With no `state`, the loop can be paused but is not checkpointed. With one, Ctrl-C waits for a checkpoint.
    A loop inside another is part of the outer one's step: it has no bar and no checkpoint.
    """
    if _inside.get():
        yield iter(range(total))
        return

    def counted() -> Iterator[int]:
        for step in job.steps(total, state, {} if notes is None else notes, interrupted) if job else range(total):
            if step > bar.n:  # resumed: earlier steps do not count towards the rate
                bar.n = bar.last_print_n = bar.initial = step
            yield step
            bar.update()

    job, token = checkpoints.current.get(), _inside.set(True)
    patience = interrupts.deferred() if job and state is not None else nullcontext(lambda: False)
    try:
        with patience as interrupted, _bar(title, total) as bar:
            yield counted()
    finally:
        _inside.reset(token)
