"""Time contenders in turn, so that a drift in the machine's speed touches all alike."""

import contextlib
import io
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

ROUNDS = 3


def seconds(work: Callable[[], object]) -> tuple[float, object]:
    """How long `work` takes, with its output silenced, and what it returns."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    began = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        result = work()
    wait()
    return time.perf_counter() - began, result


def race(contenders: Mapping[str, Callable[[], object]], items: int, **own: int) -> dict[str, dict[str, Any]]:
    """Items a second for each contender: median, lowest and highest. The first call's excess is start-up.

    A contender named in `own` does that many items instead.
    """
    runs = [{name: seconds(work) for name, work in contenders.items()} for _ in range(ROUNDS + 1)]
    results = {}
    for name in contenders:
        first, *times = (run[name][0] for run in runs)
        median, n = statistics.median(times), own.get(name, items)
        results[name] = {"rate": n / median, "low": n / max(times), "high": n / min(times)}
        results[name]["start_up"] = max(0, first - median)
        if isinstance(value := runs[-1][name][1], float):
            results[name]["accuracy"] = value
    return results
