"""A saved model: a folder with `model.safetensors`, `model.json` and `report.html`."""

import json
import tempfile
from pathlib import Path
from typing import Any

from torch import nn

import rctlib
from rctlib import models
from rctlib.support import files, weights


def claim(out: Path, force: bool, *, folder: bool = True) -> None:
    """Make sure, before any training, that `out` can be written and that nothing is lost by it."""
    if out.exists() and out.is_dir() != folder:
        raise FileExistsError(f"{out} exists and is not a {'folder' if folder else 'file'}; choose another name")
    if out.exists() and not force and (not folder or any(out.iterdir())):
        raise FileExistsError(f"{out} already exists; choose another name, or replace it with --force")
    nearest = out if out.is_dir() else next(path for path in out.absolute().parents if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"cannot write {out}: {error.strerror} ({nearest})") from error


def save(out: Path, model: nn.Module, description: dict[str, Any], report: str) -> None:
    """Write the three files."""
    content = {"format": files.FORMAT, "rctlib": rctlib.__version__, **description}
    weights.save(out / "model.safetensors", weights.of(model))
    files.write(out / "model.json", json.dumps(content, indent=1, ensure_ascii=False).encode())
    files.write(out / "report.html", report.encode())


def describe(folder: Path | str) -> dict[str, Any]:
    """The content of a saved model's `model.json`."""
    if not (path := Path(folder) / "model.json").is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no model.json")
    try:
        description: dict[str, Any] = json.loads(path.read_bytes())
        files.check_format(description["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise files.Unreadable(f"cannot use {path}: {error}") from error
    return description


def load(folder: Path | str, model: nn.Module | None = None) -> nn.Module:
    """A saved model as a plain module, on the CPU and in eval mode. No code from the folder is run.

    If it was trained from a module of your own, pass a new instance of that as `model`.
    """
    description, path = describe(folder), Path(folder) / "model.safetensors"
    if model is None:
        if description["network"] is None:
            raise ValueError(f"{folder} was trained from your own module; load it with own.load(folder, YourModule())")
        model = models.build(description["network"], len(description["classes"]), description["width"])
    try:
        model.load_state_dict(weights.load(path)[0])
    except (ValueError, RuntimeError) as error:
        raise files.Unreadable(f"cannot use {path}: {error}") from error
    return model.eval()
