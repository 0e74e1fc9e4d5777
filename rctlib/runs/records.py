"""One record on disk, and the digests that tie it to its parent and to its labels or weights."""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from rctlib.support import files

Record = dict[str, Any]


def _checksum(content: Record) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def write(path: Path, content: Record) -> None:
    """Write a record, a plan or a failure, whole or not at all."""
    content = {"format": files.FORMAT} | {key: value for key, value in content.items() if key != "format"}
    content["checksum"] = _checksum(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    files.write(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read(path: Path) -> Record:
    """Read what `write` wrote. Raises `files.Unreadable`."""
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


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def digest(record: Record) -> str:
    """Names a run's result: a hash of its status, metrics and curves, then any checksum of its labels or weights."""
    return _hash([record[key] for key in ("status", "metrics", "curves")]) + str(record.get("artefact", ""))


def same(one: str, other: str) -> bool:
    """Whether two digests name one result. Those of format 1 lack the checksum."""
    return one.startswith(other) or other.startswith(one)


def original(record: Record) -> Record | None:
    """The hashes of the `spec` and the `result` of the format-1 record that this one is, or took the place of."""
    return {"spec": _hash(record["spec"]), "result": digest(record)} if record["format"] == 1 else record.get("follows")


def parent_spec(record: Record) -> str | None:
    """The hash of the parent's spec, by which a format-1 record names it."""
    parent = record["spec"].get("model") or record["spec"].get("labels")
    return _hash(parent) if parent and record["format"] == 1 else None


def artefact(path: Path) -> str | None:
    """The checksum of the labels or weights in a file, from its header. Format 1 has none. Raises `Unreadable`."""
    try:
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive, archive.open("format.npy") as version:
                return None if np.lib.format.read_array(version) == 1 else f"{archive.getinfo('labels.npy').CRC:08x}"
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
        return None if header["rct_format"] == "1" else str(header["checksum"])
    except (zipfile.BadZipFile, zlib.error, safetensors.SafetensorError, KeyError, EOFError) as error:
        raise files.Unreadable(f"it is damaged ({error})") from error
