"""Check stored records by training them again, from an empty store."""

import random
import shutil
import zlib
from collections.abc import Sequence

from rctlib import catalogue, stats
from rctlib.runs import worker
from rctlib.runs.spec import Spec, from_json
from rctlib.runs.store import WEIGHTS, Record, Store
from rctlib.support import files

IDENTICAL, CLOSE, DIFFERENT = "identical", "within seed noise", "DIFFERENT"


def named(store: Store, ids: Sequence[str]) -> list[Spec]:
    """The finished runs with these ids."""
    known = {spec.id: spec for spec, _ in store.finished()}
    if unknown := [id for id in ids if id not in known]:
        for record in store.records():
            if record["id"] in unknown and "uses" in record["spec"]:
                from_json(record["spec"])  # it says which additions are not loaded
        raise ValueError(f"no finished run is called {', '.join(unknown)}; `rct results` lists them")
    return [known[id] for id in ids]


def at_random(store: Store, count: int, seed: int, device: str) -> list[Spec]:
    """Finished runs on real images that were made on a `"cpu"`, or on `"cuda"`."""
    runs = [spec for spec, record in store.finished() if record["hardware"]["device"] == device]
    runs = sorted(
        (spec for spec in runs if catalogue.DATA[spec.data].size and spec.data != "smoke"), key=lambda s: s.id
    )
    if count > len(runs):
        raise ValueError(f"runs is {count}, but only {len(runs)} are stored for this kind of device ({device})")
    return random.Random(seed).sample(runs, count)


def compare(stored: Record, again: Record) -> tuple[str, str]:
    """A verdict on two records of one run, and the metric in which they are furthest apart."""
    old, new = stored["metrics"], again["metrics"]
    shares = [name for name in old if isinstance(old[name], float) and name in new]
    name = max(shares, key=lambda name: abs(old[name] - new[name]))
    sides = [(metrics[name], metrics["images"]) for metrics in (old, new)]
    gap = old[name] - new[name]
    if all(stored[key] == again[key] for key in ("status", "metrics", "curves")):
        verdict = IDENTICAL
    else:
        close = stored["status"] == again["status"] and abs(gap) <= stats.margin([gap], stats.SEED_SPREAD, *sides)
        verdict = CLOSE if close else DIFFERENT
    return verdict, f"{name} {old[name]:.2%} on {stored['hardware']['name']}, now {new[name]:.2%}"


def empty_store(store: Store, specs: Sequence[Spec]) -> Store:
    """A store with nothing beneath it, in which `specs` are planned. It outlives an interruption."""
    root = store.root / "verifying" / f"{zlib.crc32(' '.join(spec.id for spec in specs).encode()):08x}"
    empty = Store(root, root / "results")
    for priority, spec in enumerate(empty.missing(specs)):
        empty.plan(spec, "verify", priority)
    return empty


def _keep(store: Store, empty: Store, spec: Spec, record: Record) -> None:
    """Move a repeated run into `store`, where its weights spare a later retraining."""
    for path in empty.root.glob(f"*/{spec.id}.*"):
        if path.suffix != ".json":
            files.write(store.root / path.relative_to(empty.root), path.read_bytes())
    store.finish(spec, record)


def report(store: Store, empty: Store, specs: Sequence[Spec]) -> bool:
    """Print how `specs` and the runs behind them came out, remove `empty`, and say whether all agree."""
    verdicts = []
    for spec in dict.fromkeys(run for top in specs for run in reversed(worker.lineage(top))):
        if (stored := store.record(spec)) and (again := empty.record(spec)):
            verdict, detail = compare(stored, again)
            verdicts.append(verdict)
            print(f"{spec.id:24} {verdict:18} {detail}")
            if verdict == IDENTICAL and empty.find(spec, WEIGHTS) and not store.provides(spec):
                _keep(store, empty, spec, again)
    shutil.rmtree(empty.root)
    return DIFFERENT not in verdicts
