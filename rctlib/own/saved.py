"""A saved model: a folder with `model.safetensors`, `model.json` and `report.html`."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

import rctlib
from rctlib import models
from rctlib.support import files, weights


def deliver(out: Path, write: Callable[[Path], None]) -> None:
    """Write finished work to `out`. If that fails, keep it somewhere else, and say where."""
    try:
        write(out)
    except OSError as error:
        for spare in (files.runs_folder() / "rescued", Path(tempfile.gettempdir())):
            try:
                spare.mkdir(parents=True, exist_ok=True)
                write(kept := Path(tempfile.mkdtemp(prefix="rct-", dir=spare)) / out.absolute().name)
            except OSError:
                continue
            raise OSError(f"cannot write {out} ({error.strerror or error}). The result is safe in {kept}") from error
        raise OSError(f"cannot write {out} ({error.strerror or error}). Make room and run it again") from error


def save(out: Path, model: nn.Module, description: dict[str, Any], report: str) -> None:
    """Write the three files."""
    content = {"format": files.FORMAT, "rctlib": rctlib.__version__, **description}
    weights.save(out / "model.safetensors", weights.of(model))
    files.write(out / "model.json", json.dumps(content, indent=1, ensure_ascii=False).encode())
    files.write(out / "report.html", report.encode())


def sized(model: nn.Module, size: Sequence[int]) -> nn.Module:
    """Note on the model the size that it was trained at, so that `evaluate` brings images to it."""
    vars(model)["image_size"] = tuple(size)
    return model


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
        weights.restore(model, weights.load(path)[0])
    except (ValueError, RuntimeError) as error:
        raise files.Unreadable(f"cannot use {path}: {error}") from error
    return sized(model, description["size"]).eval()
