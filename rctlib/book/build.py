"""Build the book: run the notebooks, gather their verdicts for the front page, and call Jupyter Book."""

import base64
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from rctlib.book import figures, notebooks, verdicts
from rctlib.support import files

MARK = ".rct-book"  # in a folder that this command made, and may therefore replace


def _tidy(path: Path) -> list[dict[str, Any]]:
    """Remove what papermill and the training left in a notebook. Returns its outputs."""
    notebook = json.loads(path.read_bytes())
    notebook["metadata"].pop("papermill", None)
    notebook["cells"] = [c for c in notebook["cells"] if "injected-parameters" not in c["metadata"].get("tags", ())]
    for cell in notebook["cells"]:
        cell["metadata"] = {"tags": cell["metadata"].get("tags", [])}
        if "parameters" in cell["metadata"]["tags"]:
            cell["metadata"]["mystnb"] = {
                f"code_prompt_{verb}": f"{verb.title()} the parameters" for verb in ("show", "hide")
            }
        if "outputs" in cell:
            cell["outputs"] = [output for output in cell["outputs"] if output["output_type"] != "stream"]
    path.write_text(json.dumps(notebook), encoding="utf-8")
    return [output for cell in notebook["cells"] for output in cell.get("outputs", ())]


def _front_page(root: Path) -> None:
    """Write the claims and the headline figures, for the front page and the README."""
    summary: dict[str, Any] = {"claims": []}
    headlines: dict[str, tuple[dict[str, str], str]] = {}
    parts = yaml.safe_load((root / "_toc.yml").read_bytes())["parts"]
    for page in (chapter["file"] for part in parts for chapter in part["chapters"]):
        for output in _tidy(path) if (path := root / f"{page}.ipynb").exists() else ():
            metadata = output.get("metadata", {})
            summary["claims"] += [row | {"link": f"{path.stem}.html"} for row in metadata.get("rct_claims", ())]
            if "rct_headline" in metadata:  # of several profiles, the last is the largest
                figure = {mime: "".join(content) for mime, content in output["data"].items()}
                headlines[path.stem] = figure, metadata["rct_headline"]
    generated = root / "book" / "generated"
    files.write(generated / "claims.html", verdicts.html_summary(summary["claims"]).encode())
    for name, (figure, caption) in headlines.items():
        files.write(generated / f"{name}.html", (figure["text/html"] + figures.caption(caption)).encode())
    figure, summary["caption"] = next(iter(headlines.values()))
    files.write(generated / "headline.png", base64.b64decode(figure["image/png"]))
    files.write(generated / "summary.json", json.dumps(summary).encode())


def build(out: Path, profile: str = "auto") -> Path:
    """Build the HTML into `out`, strictly, and return its front page. Only the `smoke` profile trains."""
    if out.exists() and not (out / MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise FileExistsError(f"{out} holds something other than this book; give a new or empty folder")
    with tempfile.TemporaryDirectory() as scratch:
        root = files.PROJECT
        # A clone is built in place. An installed package is not written to, and smoke pages are not left behind.
        if root != files.PACKAGE.parent or profile != "auto":
            root = Path(scratch) / "source"
            shutil.copytree(files.PROJECT / "book", root / "book")
            shutil.copytree(files.PACKAGE, root / "rctlib", ignore=shutil.ignore_patterns("project", "__pycache__"))
            for name in ("_config.yml", "_toc.yml"):
                shutil.copy(files.PROJECT / name, root)
        notebooks.execute_all(root / "book", {"profile": profile, "train": profile == "smoke"})
        _front_page(root)
        command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(root)]
        done = subprocess.run(
            [*command, "--path-output", scratch, "-q", "-W", "-n", "--keep-going"], capture_output=True, text=True
        )
        if done.returncode:
            raise ValueError(f"Jupyter Book failed:\n{done.stdout}{done.stderr}")
        files.write(out / MARK, b"")
        shutil.copytree(Path(scratch) / "_build" / "html", out, dirs_exist_ok=True)
    return out / "index.html"
