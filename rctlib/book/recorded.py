"""Chapters that need a data set ship their outputs, so that the book builds without one.

A chapter is of this kind once `book/recorded/` has a file of its name. Its prose may change freely;
after a change to its code, `rct record NAME` runs it again.
"""

import hashlib
import json
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import rctlib
from rctlib.book import notebooks
from rctlib.support import files

FOLDER = files.PROJECT / "book" / "recorded"


def names() -> list[str]:
    """The chapters that ship their outputs."""
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def _source(name: str) -> tuple[Any, list[Any], str]:
    """A chapter, its code cells, and a hash of their text."""
    import jupytext

    notebook = jupytext.read(notebooks.FOLDER / f"{name}.py")
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return notebook, cells, hashlib.sha256(json.dumps([cell.source for cell in cells]).encode()).hexdigest()[:12]


def refresh(name: str) -> Path:
    """Run a chapter with its default parameters, and keep its outputs. Returns their file."""
    from rctlib.support import hardware, values

    code = _source(values.choice("chapter", name, notebooks.names()))[2]
    with tempfile.TemporaryDirectory() as scratch:
        before = os.times()
        notebooks.execute(notebooks.FOLDER / f"{name}.py", executed := Path(scratch) / f"{name}.ipynb", {})
        after, cells = os.times(), json.loads(executed.read_bytes())["cells"]
    record = {
        "format": files.FORMAT,
        "code": code,
        "seconds": round(after.elapsed - before.elapsed),
        "core_seconds": round(sum(after[2:4]) - sum(before[2:4])),  # the kernel's, user and system
        "hardware": hardware.describe(),
        "versions": {"torch": version("torch"), "rctlib": rctlib.__version__, "python": platform.python_version()},
        "outputs": [
            [output for output in cell["outputs"] if output["output_type"] != "stream"]
            for cell in cells
            if cell["cell_type"] == "code" and "injected-parameters" not in cell["metadata"].get("tags", ())
        ],
    }
    files.write(path := FOLDER / f"{name}.json", f"{json.dumps(record, indent=1)}\n".encode())
    return path


def replay(name: str) -> Any:
    """The chapter as it reads now, with its stored outputs. Refuses outputs that other code made."""
    import nbformat

    (notebook, cells, code), record = _source(name), json.loads((FOLDER / f"{name}.json").read_bytes())
    files.check_format(record["format"])
    if record["code"] != code:
        raise ValueError(f"the code of {name} has changed since its outputs were recorded. Run: rct record {name}")
    for count, (cell, outputs) in enumerate(zip(cells, record["outputs"], strict=True), 1):
        cell.outputs, cell.execution_count = nbformat.from_dict(outputs), count
    hardware = record["hardware"]
    time = f"{record['core_seconds']} core-seconds" if hardware["device"] == "cpu" else f"{record['seconds']} seconds"
    note = (
        f"The outputs on this page were recorded from its code in {time} ({hardware['name']}, "
        f"{hardware['precision']}, PyTorch {record['versions']['torch']})."
    )
    notebook.cells.append(nbformat.v4.new_markdown_cell(f'<p class="provenance">{note}</p>'))
    return nbformat.reads(json.dumps(notebook), 4)  # which joins the outputs' lines


def write(name: str, out: Path, profile: str) -> None:
    """Write a chapter's page for the book: run for real at `smoke`, and otherwise replayed."""
    if profile == "smoke":
        notebooks.execute(notebooks.FOLDER / f"{name}.py", out, {"profile": profile}, many=True)
    else:
        files.write(out, json.dumps(replay(name)).encode())
