"""Build the book: run the notebooks, gather their verdicts for the front page, and call Jupyter Book."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from rctlib.book import figures, notebooks
from rctlib.support import files

MARK = ".rct-book"  # in a folder that this command made, and may therefore replace


def _tidy(path: Path, opening: str) -> None:
    """Remove what papermill and the training left in a notebook, and put its `opening` under the first cell."""
    notebook = nbformat.read(path, 4)
    notebook.metadata.pop("papermill", None)
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata.get("tags", ())]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
        if "parameters" in cell.metadata.tags:
            cell.metadata.mystnb = {f"code_prompt_{v}": f"{v.title()} the parameters" for v in ("show", "hide")}
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
    notebook.cells[1:1] = [nbformat.v4.new_markdown_cell(opening)] if opening else []
    nbformat.write(notebook, path)


def prepare(root: Path, profile: str) -> None:
    """Put the executed notebooks and the generated pieces under `root`'s `book/`. Only the `smoke` profile trains."""
    from rctlib.book import summary

    notebooks.execute_all(root / "book", {"profile": profile, "train": profile == "smoke"})
    rows = notebooks.claims()
    for name in notebooks.names():
        own = [row for row in rows if row["chapter"] == name and profile != "smoke"]
        _tidy(root / "book" / f"{name}.ipynb", summary.chapter(own) if own else "")
    shutil.rmtree(root / "book" / "generated", ignore_errors=True)
    summary.write(root, rows)


def render(root: Path, out: Path) -> None:
    """Turn a prepared `root` into HTML, strictly. `out` is changed only if that succeeds."""
    with tempfile.TemporaryDirectory() as scratch:
        program = "import rctlib; from jupyter_book.cli.main import main; main()"  # see `support.startup`
        command = [sys.executable, "-c", program, "build", str(root)]
        done = subprocess.run(
            [*command, "--path-output", scratch, "-q", "-W", "-n", "--keep-going"], capture_output=True, text=True
        )
        if done.returncode:
            raise ValueError(f"Jupyter Book failed:\n{done.stdout}{done.stderr}")
        site = Path(scratch) / "_build" / "html"
        for download in (site / "_sources").rglob("*.ipynb"):
            figures.portable(download)
        files.write(out / MARK, b"")
        for pages in ("book", "_sources"):  # or the page of a chapter that has gone would stay
            shutil.rmtree(out / pages, ignore_errors=True)
        shutil.copytree(site, out, dirs_exist_ok=True)


def build(out: Path, profile: str = "auto") -> Path:
    """Build the HTML into `out`, and return its front page."""
    if out.exists() and not (out / MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise FileExistsError(f"{out} holds something other than this book; give a new or empty folder")
    with tempfile.TemporaryDirectory() as scratch:
        root = files.PROJECT
        # A clone is built in place. An installed package is not written to, and smoke pages are not left behind.
        if root != files.PACKAGE.parent or profile != "auto":
            root = Path(scratch)
            shutil.copytree(files.PROJECT / "book", root / "book")
            shutil.copytree(files.PACKAGE, root / "rctlib", ignore=shutil.ignore_patterns("project", "__pycache__"))
            for name in ("_config.yml", "_toc.yml"):
                shutil.copy(files.PROJECT / name, root)
        prepare(root, profile)
        render(root, out)
    return out / "index.html"
