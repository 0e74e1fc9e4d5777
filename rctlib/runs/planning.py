"""Queue runs for `rct work`, and ask first if they would keep this machine busy for more than a week."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from rctlib.runs import cost
from rctlib.runs.spec import Spec
from rctlib.runs.store import Store
from rctlib.support import progress, terminal, values

WEEK = 7 * 24 * 3600


def _confirmed(question: str) -> bool:
    if values.flag("RCT_YES", os.environ.get("RCT_YES") or False):
        return True
    if terminal.ipython() or (sys.stdin and sys.stdin.isatty()):
        with suppress(EOFError, NotImplementedError):  # papermill's kernel has nobody to ask
            return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    return False


def queue(store: Store, priorities: Mapping[Spec, float], profile: str, *, yes: bool = False) -> bool:
    """Plan the runs that have no record, lower priorities first. Says whether they were queued.

    What is queued already counts towards the week, unless it is longer and so has been confirmed.
    """
    if not (wanted := [spec for spec in priorities if store.record(spec) is None]):
        return True
    clock, before = cost.Clock(store), store.missing(store.planned())
    after = store.missing([*before, *wanted])
    todo = after[len(before) :] if clock.elapsed(before) > WEEK else after
    if clock.elapsed(todo) > WEEK and not yes:
        size = f"{len(todo)} runs would take this machine about {cost.duration(clock.elapsed(todo))}."
        if not _confirmed(f"{size} Queue them?"):
            progress.say(f"{size} Nothing was queued; confirm with --yes, or with RCT_YES=1.")
            return False
    for spec in wanted:
        store.plan(spec, profile, priorities[spec])
    return True
