"""The user's store of runs, read on top of the shipped records."""

import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rctlib.runs.spec import Annotator, Spec, from_json
from rctlib.support import files

Record = dict[str, Any]
T = TypeVar("T")
LABELS, WEIGHTS = ".npz", ".safetensors"


def _checksum(content: Record) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def _write(path: Path, content: Record) -> None:
    content = {"format": files.FORMAT, **content}
    content["checksum"] = _checksum(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    files.write(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _read(path: Path) -> Record:
    try:
        content: Record = json.loads(path.read_bytes())
        files.check_format(content["format"])
        if content.pop("checksum") != _checksum(content):
            raise files.Unreadable("its checksum is wrong")
        if content["id"] != path.stem:
            raise files.Unreadable(f"it belongs to {content['id']}")
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise files.Unreadable(f"it is damaged ({error!r})") from error
    return content


class Store:
    """A folder of `results/`, `weights/`, `checkpoints/`, `planned/`, `failed/` and `locks/`."""

    def __init__(self, root: Path | None = None, shipped: Path | None = None) -> None:
        self.root = root or files.runs_folder()
        self.shipped = shipped or Path(os.environ.get("RCT_SHIPPED") or files.PROJECT / "results").resolve()
        self.unreadable: set[Path] = set()
        self.seen: dict[str, Record] = {}

    def path(self, spec: Spec, suffix: str) -> Path:
        """Where this store writes a run's record, labels or weights."""
        return self.root / ("weights" if suffix == WEIGHTS else "results") / f"{spec.id}{suffix}"

    def find(self, spec: Spec, suffix: str) -> list[Path]:
        """The copies of a run's file, the user's first."""
        paths = (self.path(spec, suffix), self.shipped / f"{spec.id}{suffix}")
        return [path for path in paths if path not in self.unreadable and path.exists()]

    def first_readable(self, paths: Iterable[Path], read: Callable[[Path], T]) -> T | None:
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

    def record(self, spec: Spec) -> Record | None:
        """The run's record, if it has finished."""
        if spec.id not in self.seen and (record := self.first_readable(self.find(spec, ".json"), _read)):
            self.seen[spec.id] = record
        return self.seen.get(spec.id)

    def _all(self, folder: Path, read: Callable[[Path], T]) -> list[T]:
        found = (self.first_readable([p], read) for p in sorted(folder.glob("[!.]*.json")) if p not in self.unreadable)
        return [item for item in found if item is not None]

    def records(self) -> list[Record]:
        """Every record. Where both have one, the user's hides the shipped one."""
        return list(
            {r["id"]: r for folder in (self.shipped, self.root / "results") for r in self._all(folder, _read)}.values()
        )

    def finished(self) -> Iterator[tuple[Spec, Record]]:
        """Every run that this release could repeat, with its record."""
        for record in self.records():
            with suppress(TypeError, KeyError, ValueError):  # an option of a newer release
                if (spec := from_json(record["spec"])).id == record["id"]:
                    yield spec, record

    def finish(self, spec: Spec, record: Record) -> None:
        """Write the record, which marks the run as done. Its labels or weights are already there."""
        _write(self.path(spec, ".json"), {"id": spec.id, "spec": spec.to_json(), **record})
        self.seen.pop(spec.id, None)
        for folder in ("planned", "failed"):
            (self.root / folder / f"{spec.id}.json").unlink(missing_ok=True)

    def fail(self, spec: Spec, cause: str) -> None:
        """Note why a run did not finish. It stays planned."""
        content = {"id": spec.id, "spec": spec.to_json(), "status": "failed", "cause": cause, "time": time.time()}
        _write(self.root / "failed" / f"{spec.id}.json", content)

    def failures(self) -> dict[str, Record]:
        """The last failure of each run that has not finished since."""
        return {failure["id"]: failure for failure in self._all(self.root / "failed", _read)}

    def plan(self, spec: Spec, profile: str, priority: float) -> None:
        """Leave a run for a worker. Lower priorities run first."""
        content = {"id": spec.id, "spec": spec.to_json(), "profile": profile, "priority": priority}
        path = self.root / "planned" / f"{spec.id}.json"
        before = self.first_readable([path], _read)
        if before is None or before["profile"] != profile or before["priority"] > priority:
            _write(path, content)

    def planned(self, profile: str | None = None) -> list[Spec]:
        """The planned runs, most valuable first."""

        def read(path: Path) -> tuple[Record, Spec]:
            try:
                return (entry := _read(path)), from_json(entry["spec"])
            except (TypeError, KeyError) as error:
                raise files.Unreadable(f"it was planned by a newer release ({error})") from error

        entries = sorted(self._all(self.root / "planned", read), key=lambda pair: pair[0]["priority"])
        return [spec for entry, spec in entries if profile in (None, entry["profile"])]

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
        return bool(self.record(spec) and self.find(spec, LABELS if isinstance(spec, Annotator) else WEIGHTS))
