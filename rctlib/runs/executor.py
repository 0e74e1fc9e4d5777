"""Carry out one run: alone, from its last checkpoint, and with its provenance on the record."""

import json
import platform
import shutil
import subprocess
import threading
from collections.abc import Callable
from functools import cache
from importlib import metadata

from filelock import FileLock, Timeout

import rctlib
from rctlib.runs import artefacts, compute
from rctlib.runs.spec import Spec
from rctlib.runs.store import Store
from rctlib.support import checkpoints, files, hardware

_one_at_a_time = threading.Lock()  # runs in one process would share PyTorch's random state


@cache
def commit() -> str | None:
    """The commit of this code, if it runs from a clone or was installed from a git URL."""
    if (files.PROJECT / ".git").exists() and shutil.which("git"):
        git = ["git", "-C", str(files.PROJECT)]
        head = subprocess.run([*git, "rev-parse", "--short=12", "HEAD"], capture_output=True, text=True).stdout.strip()
        changed = subprocess.run([*git, "status", "--porcelain", "rctlib"], capture_output=True).stdout
        return head + "+changes" * bool(changed) if head else None
    origins = (json.loads(d.read_text("direct_url.json") or "{}") for d in metadata.distributions(name="rctlib"))
    return next((str(origin["vcs_info"]["commit_id"][:12]) for origin in origins if "vcs_info" in origin), None)


def execute(spec: Spec, store: Store, wanted: Callable[[], bool], stop: Callable[[float], bool]) -> str:
    """Run `spec` if no other process is running it and it is still `wanted`.

    Returns `"busy"`, `"skipped"`, `"paused"`, or the status on its record. Failures are raised.
    """
    (store.root / "locks").mkdir(parents=True, exist_ok=True)
    folder = store.root / "checkpoints" / spec.id
    try:
        lock = FileLock(store.root / "locks" / spec.id).acquire(timeout=0)
    except Timeout:
        return "busy"
    with lock, _one_at_a_time:
        if not wanted():
            return "skipped"
        code, basis = {"commit": commit()}, store.basis(spec)
        # A checkpoint of format 1 does not name its basis, so it resumes only on a parent as old as itself.
        unnamed = not spec.parent or (store.record(spec.parent) or {}).get("format") == 1
        try:
            with checkpoints.Job(folder, stop, basis, unnamed) as job:
                record = compute.compute(spec, store)
        except checkpoints.Paused:
            return "paused"
        except artefacts.Absent:  # the parent's file was damaged; the parent is now missing, and runs first
            return "skipped"
        versions = {name: metadata.version(name) for name in ("torch", "numpy")}
        versions |= {"rctlib": rctlib.__version__, "python": platform.python_version()}
        record |= {"seconds": round(job.seconds, 1), "hardware": hardware.describe(), "versions": versions, **code}
        store.finish(spec, record, basis)
        shutil.rmtree(folder, ignore_errors=True)
    return str(record["status"])
