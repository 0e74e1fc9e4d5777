"""The user's store of runs, read on top of the shipped records.

A record counts only while its parent's visible record is the one whose labels or weights it used.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rctlib.runs import records
from rctlib.support import files

if TYPE_CHECKING:  # specs load PyTorch, and listing a store does without it
    from rctlib.runs.spec import Spec

Record = dict[str, Any]
LABELS, WEIGHTS = ".npz", ".safetensors"


def _suffix(spec: Spec) -> str:
    return LABELS if spec.kind == "annotator" else WEIGHTS


def lineage(spec: Spec | None) -> list[Spec]:
    """A run and all that it depends on."""
    return [spec, *lineage(spec.parent)] if spec else []


class Store:
    """A folder of `results/`, `weights/`, `checkpoints/`, `planned/`, `failed/` and `locks/`."""

    def __init__(self, root: Path | None = None, shipped: Path | None = None) -> None:
        self.root = root or files.runs_folder()
        self.shipped = shipped or Path(os.environ.get("RCT_SHIPPED") or files.PROJECT / "results").resolve()
        self.unreadable: set[Path] = set()
        self.waiting: dict[str, str] = {}  # why `planned` last left runs out, by their ids
        self.seen: dict[Path, tuple[object, Record | None]] = {}

    def path(self, spec: Spec, suffix: str) -> Path:
        """Where this store writes a run's record, labels or weights."""
        return self.root / ("weights" if suffix == WEIGHTS else "results") / f"{spec.id}{suffix}"

    def find(self, spec: Spec, suffix: str) -> list[Path]:
        """The copies of a run's file, the user's first. Labels and weights are those behind its visible record."""
        paths = (self.path(spec, suffix), self.shipped / f"{spec.id}{suffix}")
        found = [path for path in paths if path not in self.unreadable and path.exists()]
        if suffix != _suffix(spec) or not found or (visible := self.record(spec)) is None:
            return found

        def belongs(path: Path) -> bool:
            own = path == paths[0]
            beside = self._read(self._copies(spec.id)[0 if own else 1]) or visible
            if not records.same(records.digest(beside), records.digest(visible)):
                return False
            return records.artefact(path) == beside.get("artefact") or not (own or "artefact" in beside)

        return [path for path in found if self.first_readable([path], belongs)]

    def first_readable[T](self, paths: Iterable[Path], read: Callable[[Path], T]) -> T | None:
        """Read the first of `paths` that is whole, and set aside those before it."""
        for path in paths:
            try:
                return read(path)
            except FileNotFoundError:  # another process moved it
                continue
            except ValueError as error:
                files.set_aside(path, error, self.root)
                if path.exists():
                    self.unreadable.add(path)
        return None

    def _copies(self, id: str) -> list[Path]:
        return [self.root / "results" / f"{id}.json", self.shipped / f"{id}.json"]

    def _read(self, path: Path) -> Record | None:
        """A file's record, read again whenever another process has replaced it."""
        try:
            stat = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if path not in self.seen or self.seen[path][0] != stamp:
            self.seen[path] = stamp, self.first_readable([path], records.read)
        return self.seen[path][1]

    def _first(self, paths: Iterable[Path]) -> Record:
        return next(filter(None, map(self._read, paths)), {})

    def _visible(self, ids: list[str]) -> tuple[Path, Record] | None:
        """The file and the record that count for a run, given its id and then its ancestors'."""
        for place, path in enumerate(self._copies(ids[0])):
            if (record := self._read(path)) is None:
                continue
            if len(ids) == 1:
                return path, record
            if (parent := self._visible(ids[1:])) is None:
                return None
            if record["format"] == 1:  # it belongs to the parent in its own folder, or else to the shipped one
                beside = self._first(self._copies(ids[1])[place:])
                used = (beside and records.original(beside) or {}).get("result")
            else:
                used = record.get("parent", {}).get("result")
            if used and records.same(used, records.digest(parent[1])):
                return path, record
        return None

    def record(self, spec: Spec) -> Record | None:
        """The run's record, if it has finished on the labels or weights that are visible now."""
        return found[1] if (found := self._visible([run.id for run in lineage(spec)])) else None

    def source(self, spec: Spec) -> Path | None:
        """The file that `record` comes from."""
        return found[0] if (found := self._visible([run.id for run in lineage(spec)])) else None

    def _all[T](self, folder: Path, read: Callable[[Path], T | None]) -> list[T]:
        found = (self.first_readable([p], read) for p in sorted(folder.glob("[!.]*.json")) if p not in self.unreadable)
        return [item for item in found if item is not None]

    def records(self) -> list[Record]:
        """Every record that counts. Where both have one, the user's hides the shipped one."""
        paths = (path for folder in (self.shipped, self.root / "results") for path in sorted(folder.glob("[!.]*.json")))
        stored = list(filter(None, map(self._read, paths)))
        by_spec = {old["spec"]: record["id"] for record in stored if (old := records.original(record))}
        parents = {r["id"]: by_spec.get(key, "unknown") for r in stored if (key := records.parent_spec(r))}
        parents |= {record["id"]: record["parent"]["id"] for record in stored if "parent" in record}

        def ancestry(id: str) -> list[str]:
            return [id, *(ancestry(parents[id]) if id in parents else [])]

        found = (self._visible(ancestry(id)) for id in dict.fromkeys(record["id"] for record in stored))
        return [pair[1] for pair in found if pair]

    def finished(self) -> Iterator[tuple[Spec, Record]]:
        """Every run that this release could repeat, with its record."""
        from rctlib.runs.spec import from_json

        for record in self.records():
            with suppress(TypeError, KeyError, ValueError):  # an option of a newer release
                if (spec := from_json(record["spec"])).id == record["id"]:
                    yield spec, record

    def basis(self, spec: Spec) -> str | None:
        """The digest of the parent's result that a run would start from now."""
        return records.digest(parent) if spec.parent and (parent := self.record(spec.parent)) else None

    def finish(self, spec: Spec, record: Record, basis: str | None = None) -> None:
        """Write the record, which marks the run as done. Its labels or weights are already there.

        `basis` is the one that the run started from; by default, the present one.
        """
        ties: Record = {"parent": {"id": spec.parent.id, "result": basis or self.basis(spec)}} if spec.parent else {}
        if (left := self.path(spec, _suffix(spec))).exists() and (checksum := records.artefact(left)):
            ties["artefact"] = checksum
        if (before := self._first(self._copies(spec.id))) and (old := records.original(before)):
            ties["follows"] = old
        rest = {key: value for key, value in record.items() if key not in ("id", "spec", "artefact", "follows")}
        records.write(self.path(spec, ".json"), {"id": spec.id, "spec": spec.to_json(), **rest, **ties})
        self.seen.pop(self.path(spec, ".json"), None)
        for folder in ("planned", "failed"):
            (self.root / folder / f"{spec.id}.json").unlink(missing_ok=True)

    def fail(self, spec: Spec, cause: str) -> None:
        """Note why a run did not finish. It stays planned."""
        content = {"id": spec.id, "spec": spec.to_json(), "status": "failed", "cause": cause, "time": time.time()}
        records.write(self.root / "failed" / f"{spec.id}.json", content)

    def failures(self) -> dict[str, Record]:
        """The last failure of each run that has not finished since."""
        return {failure["id"]: failure for failure in self._all(self.root / "failed", records.read)}

    def plan(self, spec: Spec, profile: str, priority: float) -> None:
        """Leave a run for a worker. Lower priorities run first."""
        content = {"id": spec.id, "spec": spec.to_json(), "profile": profile, "priority": priority}
        path = self.root / "planned" / f"{spec.id}.json"
        before = self.first_readable([path], records.read)
        if before is None or before["profile"] != profile or before["priority"] > priority:
            records.write(path, content)

    def planned(self, profile: str | None = None) -> list[Spec]:
        """The planned runs, most valuable first. Those whose additions are not loaded are left `waiting`."""
        from rctlib.runs.spec import from_json
        from rctlib.support.additions import Unloaded

        self.waiting = {}

        def read(path: Path) -> tuple[Record, Spec] | None:
            try:
                entry = records.read(path)
                return (entry, from_json(entry["spec"])) if profile in (None, entry["profile"]) else None
            except Unloaded as error:
                self.waiting[path.stem] = str(error)
                return None
            except (TypeError, KeyError) as error:
                raise files.Unreadable(f"it was planned by a newer release ({error})") from error

        entries = sorted(self._all(self.root / "planned", read), key=lambda pair: pair[0]["priority"])
        return [spec for _, spec in entries]

    def clear(self, profile: str | None = None) -> int:
        """Take back a profile's planned runs, or all, and count them. Records and checkpoints stay."""
        entries = self._all(self.root / "planned", records.read)
        ids = [entry["id"] for entry in entries if profile in (None, entry["profile"])]
        for id in ids:
            (self.root / "planned" / f"{id}.json").unlink(missing_ok=True)
        return len(ids)

    def missing(self, specs: Iterable[Spec]) -> list[Spec]:
        """The runs without a record, each after those that must run to give it labels or weights."""
        todo: dict[str, Spec] = {}

        def add(spec: Spec) -> None:
            if (parent := spec.parent) and not self.provides(parent):
                add(parent)
            todo.setdefault(spec.id, spec)

        for spec in specs:
            if self.record(spec) is None:
                add(spec)
        return list(todo.values())

    def provides(self, spec: Spec) -> bool:
        """Whether a run has finished and its labels or weights are at hand."""
        return bool(self.record(spec) and self.find(spec, _suffix(spec)))
