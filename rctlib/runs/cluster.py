"""Work through the planned runs on a Dask cluster whose workers share the store's folder."""

import math
import time
import uuid
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any

from rctlib.runs import worker
from rctlib.runs.spec import Spec, from_json
from rctlib.runs.store import Record, Store
from rctlib.support import additions, files


@cache
def _load(folder: Path, paths: tuple[str, ...], _token: Path) -> None:
    """Load the files of `--with` anew for each command, since a worker outlives edits to them."""
    for path in paths:
        with chdir(folder if folder.is_dir() else "."):  # where the command's relative paths start
            additions.run(path)


def _run(
    runs: list[Record],
    code: tuple[Path, tuple[str, ...]],
    root: Path,
    shipped: Path,
    token: Path,
    deadline: float,
    since: float,
    *_: object,
) -> None:
    """One task: a run, then those that need it. The trailing argument is the parent's task, which Dask runs first."""
    with additions.lock:
        _load(*code, token)
    store, (spec, *needed_by) = Store(root, shipped), map(from_json, runs)

    def stop(seconds: float) -> bool:
        return not token.exists() or time.time() + seconds + worker.EXIT_SECONDS > deadline

    def wanted() -> list[Spec]:  # a finished run is redone only for a child that lacks its weights
        return [spec] if store.record(spec) is None else needed_by[:1]

    worker.drain(wanted, store, stop=stop, since=since)


def work(store: Store, address: str, profile: str | None = None, *, deadline: float = math.inf) -> bool:
    """Train the planned runs on the workers of the scheduler at `address`. Says whether all went well."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ImportError('Dask is an optional extra: pip install ".[cluster]" in a clone') from error

    since, todo, well = time.time(), store.missing(store.planned(profile)), True
    token = store.root / "locks" / f"cluster-{uuid.uuid4().hex}"  # workers pause once it is gone
    with Client(address, timeout=10) as client:
        files.write(token, b"")
        try:
            worker.on_signal(lambda: token.unlink(missing_ok=True))
            if not client.nthreads():
                print("Waiting for a worker.", flush=True)
            probe = client.submit(token.exists, pure=False)
            while not probe.done() and token.exists() and time.time() < deadline:  # workers may still be queued
                time.sleep(0.1)
            if not probe.done() or not token.exists():
                return True
            if not (probe.result() and all(client.run(token.exists).values())):
                raise FileNotFoundError(
                    f"the workers cannot see {store.root}; set RCT_RUNS to a folder that they share"
                )
            futures, specs = dict[str, Any](), dict[str, Spec]()
            code = Path.cwd(), tuple(additions.named())
            for rank, spec in enumerate(todo):
                runs = [run.to_json() for run in (spec, *(child for child in todo if child.parent == spec))]
                after = [futures[spec.parent.id]] if spec.parent and spec.parent.id in futures else []
                arguments = (runs, code, store.root, store.shipped, token, deadline, since, *after)
                futures[spec.id] = client.submit(_run, *arguments, key=f"{spec.id}-{token.name}", priority=-rank)
                specs[futures[spec.id].key] = spec
            for future in as_completed(futures.values()):
                spec, failure = specs[future.key], store.failures().get(specs[future.key].id)
                if future.status == "error":
                    if isinstance(cause := future.exception(), KilledWorker):
                        cause = RuntimeError(
                            "its workers were killed; start them with --memory-limit 0, or a higher one"
                        )
                    worker.note_failure(store, spec, cause)
                    well = False
                elif failure and failure["time"] >= since:
                    print(f"{spec.id} ({spec.name}) failed: {failure['cause']}", flush=True)
                    well = False
                elif record := store.record(spec):
                    print(f"{spec.id} ({spec.name}): {record['status']}", flush=True)
        finally:
            token.unlink(missing_ok=True)
    return well
