"""The commands that plan, train, check and list runs."""

import math
import re
import shlex
import sys
import time
from collections import Counter
from typing import Annotated

import typer
from typer import Argument, Option

from rctlib.cli.options import With
from rctlib.support import terminal

app = typer.Typer()
STARTED = time.time()


@app.command()
def plan(
    profile: Annotated[str | None, Option(help="smoke, laptop (the default), gpu or paper.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Queue more than a week of work without asking.")] = False,
    clear: Annotated[bool, Option("--clear", help="Take back what is planned: all, or one --profile's.")] = False,
    with_: With = None,
) -> None:
    """List the missing runs, most valuable first, and leave them for `rct work`."""
    from rctlib.book import notebooks
    from rctlib.runs import cost, listing, planning, profiles
    from rctlib.runs.store import Store

    store, name = Store(), profiles.get(profile or "laptop").name
    if clear:
        print(f"Cleared {store.clear(profile)} planned runs. Their checkpoints are kept.")
        return
    wanted = notebooks.wanted(name)
    todo, clock = store.missing([*wanted, *store.planned(name)]), cost.Clock(store)
    for spec in todo:
        print(f"{spec.id:24} {cost.duration(clock.seconds(spec)):>8}  {listing.describe(spec.to_json())}")
    print(f"{len(todo)} runs, {clock.total(todo)}." if todo else "Nothing is missing.", flush=True)
    if not planning.queue(store, {spec: place for place, spec in enumerate(wanted)}, name, yes=yes):
        raise typer.Exit(1)
    if todo:
        print("Start them with: rct work", *(f"--with {shlex.quote(str(path))}" for path in with_ or ()))


def seconds(budget: str) -> float:
    """Seconds from a time such as `90s`, `9m` or `1h30m`."""
    if not re.fullmatch(r"(\d+(\.\d+)?[smh])+", budget):
        raise ValueError(f"budget must be a time with its unit, such as 90s, 9m or 1h30m; got {budget!r}")
    return sum(float(n) * {"s": 1, "m": 60, "h": 3600}[unit] for n, unit in re.findall(r"([\d.]+)([smh])", budget))


Jobs = Annotated[int | None, Option(min=1, help="Runs at a time: one for each core, or one with a GPU.")]


@app.command()
def work(
    budget: Annotated[str | None, Option(help="Stop within this time, such as 9m; the next call goes on.")] = None,
    profile: Annotated[str | None, Option(help="Only the runs planned for this profile.")] = None,
    jobs: Jobs = None,
    threads: Annotated[int, Option(min=1, help="CPU threads for each run.")] = 1,
    scheduler: Annotated[str | None, Option(help="Address of a Dask scheduler to run them on.")] = None,
    with_: With = None,
) -> None:
    """Train the planned runs."""
    from rctlib.runs import cluster, cost, profiles, worker
    from rctlib.runs.store import Store

    deadline, store = STARTED + seconds(budget) if budget else math.inf, Store()
    todo = store.missing(store.planned(profile and profiles.get(profile).name))
    for cause, count in Counter(store.waiting.values()).items():
        print(f"{count} runs stay planned: {cause}.")
    if not todo:
        print("Nothing else is planned." if store.waiting else "Nothing is planned. `rct plan` finds the missing runs.")
        return
    print(f"{len(todo)} runs, {cost.Clock(store).total(todo)}.", flush=True)
    counted = {record["id"] for record in store.records()}
    if scheduler:
        well = cluster.work(store, scheduler, profile, deadline=deadline)
    else:
        well = worker.work(store, profile, deadline=deadline, jobs=jobs, threads=threads)
    print(f"{len(store.missing(store.planned(profile))) + len(store.waiting)} runs are left.")
    if stale := counted - {record["id"] for record in store.records()}:
        print(f"{len(stale)} stored runs used labels or weights that have now changed. `rct plan` queues them again.")
    if not well:
        raise ValueError("some runs failed; `rct results` lists their causes")


@app.command()
def verify(
    ids: Annotated[list[str] | None, Argument(help="The runs to check; without any, some at random.")] = None,
    runs: Annotated[int, Option(min=1, help="How many to pick.")] = 3,
    seed: Annotated[int, Option(min=0, help="Seeds the pick.")] = 0,
    jobs: Jobs = None,
    with_: With = None,
) -> None:
    """Train stored runs again from nothing, and compare the numbers."""
    from rctlib.runs import cost, listing, verify, worker
    from rctlib.runs.store import Store

    store, device = Store(), cost.device()
    specs = verify.named(store, ids) if ids else verify.at_random(store, runs, seed, device)
    for spec in specs:
        print(f"{spec.id:24} {listing.describe(spec.to_json())}")
    todo = (empty := verify.empty_store(store, specs)).missing(specs)
    print(f"With those that they need, {len(todo)} runs, {cost.Clock(store, device).total(todo)}.", flush=True)
    worker.work(empty, jobs=jobs)
    if left := empty.missing(specs):
        raise ValueError(f"{len(left)} runs are left; the same command goes on")
    if not verify.report(store, empty, specs):
        raise ValueError("some runs do not match their records")


@app.command()
def results(csv: Annotated[bool, Option("--csv", help="Every column, as CSV.")] = False) -> None:
    """Show the stored runs as a table."""
    from rctlib.runs import listing
    from rctlib.runs.store import Store

    if csv:
        terminal.utf8()
    (listing.write_csv if csv else listing.write_text)(listing.rows(Store()), sys.stdout)
