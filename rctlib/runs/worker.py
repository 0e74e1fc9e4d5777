"""Work through many runs on this machine, inside a time budget, sharing the store with others."""

import math
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_bool
from pathlib import Path
from types import FrameType

from rctlib.runs import cost
from rctlib.runs.spec import Spec
from rctlib.runs.store import Store
from rctlib.runs.store import lineage as lineage
from rctlib.support import startup, terminal

EXIT_SECONDS = 1.5  # kept in hand for the interpreter to shut down


def note_failure(store: Store, spec: Spec, error: BaseException) -> str:
    """Report why a run failed, and keep the cause in the store if the disk allows."""
    cause = f"{type(error).__name__}: {error}"
    print(f"{spec.id} ({spec.name}) failed: {cause}", file=sys.stderr, flush=True)
    with suppress(OSError):
        store.fail(spec, cause)
    return cause


def drain(
    wanted: Callable[[], list[Spec]],
    store: Store,
    *,
    stop: Callable[[float], bool] = lambda _: False,
    since: float | None = None,
    report: Callable[[str], object] = lambda _: None,
) -> dict[str, str]:
    """Run what is missing of `wanted()`, in order, until none is left or `stop` says so.

    Returns the causes of the runs that failed, by id. Those that failed after the time `since`,
    in any process, are not tried again, nor are the runs that depend on them.
    """
    from rctlib import data
    from rctlib.runs.executor import execute
    from rctlib.support import progress

    since = time.time() if since is None else since
    failed: dict[str, str] = {}
    absent: dict[str, Exception] = {}  # data sets that could not be loaded
    known: set[Spec] = set()
    with progress.counter() as show:
        while not stop(0):
            failed |= {id: failure["cause"] for id, failure in store.failures().items() if failure["time"] >= since}
            todo = store.missing(specs := wanted())
            todo = [spec for spec in todo if not any(run.id in failed for run in lineage(spec))]
            if not todo:
                break
            known.update(todo)
            for place, spec in enumerate(
                (spec for spec in todo if spec.parent not in todo), len(known) - len(todo) + 1
            ):
                if len(known) > 1:
                    show(f"Run {place} of {len(known)}")
                try:
                    if spec.data in absent:
                        raise absent[spec.data]
                    try:
                        data.load(spec.data)
                    except (OSError, ValueError) as error:
                        absent[spec.data] = error
                        raise
                    outcome = execute(spec, store, lambda spec=spec, specs=specs: spec in store.missing(specs), stop)  # type: ignore[misc]
                except Exception as error:
                    failed[spec.id], outcome = note_failure(store, spec, error), "failed"
                if outcome in ("ok", "collapsed", "paused"):
                    report(f"{spec.id} ({spec.name}): {outcome}")
                if outcome == "paused":
                    return failed
                if outcome != "busy":
                    break
            else:
                time.sleep(0.5)  # all that could start is running elsewhere
    return failed


def on_signal(action: Callable[[], object]) -> None:
    """Call `action` at SIGTERM or Ctrl-C. A second Ctrl-C ends the process at once."""

    def handle(number: int, _: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL if number == signal.SIGINT else handle)
        action()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def _work(
    root: Path, shipped: Path, profile: str | None, deadline: float, since: float, threads: int, halt: c_bool, row: int
) -> None:
    on_signal(lambda: setattr(halt, "value", True))
    terminal.tolerate()
    os.environ["RCT_BAR_ROW"] = str(row)
    import torch

    torch.set_num_threads(threads)
    store, parent = Store(root, shipped), multiprocessing.parent_process()

    def stop(seconds: float) -> bool:
        orphaned = parent is not None and not parent.is_alive()
        return halt.value or orphaned or time.time() + seconds + EXIT_SECONDS > deadline

    report = lambda line: print(line, flush=True)  # noqa: E731
    failed = drain(lambda: store.planned(profile), store, stop=stop, since=since, report=report)
    startup.leave()
    sys.exit(bool(failed))


def work(
    store: Store, profile: str | None = None, *, deadline: float = math.inf, jobs: int | None = 1, threads: int = 1
) -> bool:
    """Train the planned runs in `jobs` processes until `deadline`. Says whether all went well.

    With `jobs=None`, as many run at a time as suit the machine.
    """
    jobs = jobs or max(1, min(cost.jobs(cost.device(), threads), len(store.missing(store.planned(profile)))))
    context, since = multiprocessing.get_context("spawn"), time.time()
    halt = context.RawValue(c_bool)  # a shared flag, as Windows has no signal that lets a process save first
    arguments = (store.root, store.shipped, profile, deadline, since, threads, halt)
    workers = [context.Process(target=_work, args=(*arguments, row)) for row in range(jobs)]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the workers inherit this until their imports are done
    try:
        for worker in workers:
            worker.start()
    finally:
        on_signal(lambda: setattr(halt, "value", True))
    for worker in workers:
        worker.join()
    return all(worker.exitcode in (0, -signal.SIGTERM, -signal.SIGINT) for worker in workers)
