"""Let Ctrl-C wait for a moment at which nothing is lost or left half done."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from rctlib.support import terminal

DOUBLE_CLICK = 2.0  # seconds within which two interrupts are one
LONGEST_IMPORT = 60.0  # seconds after which a further interrupt does break an import


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """Hold Ctrl-C until the block ends, and give it a way to ask whether one waits. A second is not held.

    A process that handles Ctrl-C in its own way is left to do so.
    """
    before, times = signal.getsignal(signal.SIGINT), list[float]()
    if threading.current_thread() is not threading.main_thread() or before not in (
        signal.default_int_handler,
        _patient,
    ):
        yield lambda: False
        return

    def hold(number: int, frame: FrameType | None) -> None:
        times.append(time.monotonic())
        if times[-1] - times[0] > DOUBLE_CLICK:
            before(number, frame)  # type: ignore[misc, operator]

    signal.signal(signal.SIGINT, hold)
    try:
        yield lambda: bool(times)
    finally:
        signal.signal(signal.SIGINT, before)
    if times:
        raise KeyboardInterrupt


_waiting: list[float] = []  # when the interrupts came that wait for an import


def _patient(_: int, frame: FrameType | None) -> None:
    """Raise `KeyboardInterrupt` now or, inside an import, as the outermost one returns."""
    outermost = None
    while frame:
        if (frame.f_code.co_filename, frame.f_code.co_name) == ("<frozen importlib._bootstrap>", "_find_and_load"):
            outermost = frame
        frame = frame.f_back

    def watch(frame: FrameType | None, event: str, _: object) -> None:
        if event == "return" and frame is outermost:
            sys.setprofile(None)
            _waiting.clear()
            raise KeyboardInterrupt

    _waiting.append(time.monotonic())
    if outermost is None or _waiting[-1] - _waiting[0] > LONGEST_IMPORT:
        watch(outermost, "return", None)
    sys.setprofile(watch)


def spare_imports() -> None:
    """Under IPython, let an interrupt wait for imports: half of PyTorch stays broken until a restart."""

    def install() -> None:
        if threading.current_thread() is threading.main_thread() and (
            signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ):
            signal.signal(signal.SIGINT, _patient)

    if shell := terminal.ipython():
        shell.events.register("pre_execute", install)  # the kernel puts Python's handler back before each cell
        install()
