"""The commands that build the book and run its notebooks."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rctlib.cli.options import With
from rctlib.support import files, terminal, values

app = typer.Typer()


@app.command()
def book(
    out: Annotated[Path, Option(help="Folder for the HTML.")] = Path("_build/html"),
    profile: Annotated[str, Option(help="auto shows the largest complete one; smoke trains on tiny data.")] = "auto",
) -> None:
    """Run every notebook on the stored runs, and build the HTML."""
    from rctlib.book import build
    from rctlib.runs import profiles

    print(f"Open {build.build(out, values.choice('profile', profile, ['auto', *profiles.PROFILES]))}")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    notebook: Annotated[str, Argument(help="A notebook's name or file, followed by any number of: -p NAME VALUE")],
    out: Annotated[Path | None, Option(help="The executed notebook; by default a new file named after it.")] = None,
    force: Annotated[bool, Option("--force", help="Replace --out if it exists.")] = False,
    with_: With = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Queue more than a week of work without asking.")] = False,
) -> None:
    """Run one notebook through papermill, training what is missing."""
    import yaml

    from rctlib.book import figures, notebooks

    words, parameters = context.args, dict[str, Any]()
    if len(words) % 3 or set(words[::3]) - {"-p", "--parameters"}:
        raise ValueError(f"parameters are given as -p NAME VALUE; got: {' '.join(words)}")
    for name, text in zip(words[1::3], words[2::3], strict=True):
        try:  # numbers stay text, which YAML would misread ("010", "1e-3"); the notebook parses them
            parameters[name] = None if text in ("None", "null") else yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            raise ValueError(f"the value of {name} cannot be read: {text}") from None
    source = notebooks.locate(notebook)
    if out and (out.resolve() == source.resolve() or out.suffix != ".ipynb"):
        raise ValueError(f"--out must be an .ipynb file other than the notebook itself; got {out}")
    if yes:
        os.environ["RCT_YES"] = "1"
    began = time.time()
    with files.claim(out, force) if out else files.claim_new(Path(f"{source.stem}.ipynb")) as out:
        notebooks.execute(source, out, parameters)
        figures.portable(out)
    print(f"Wrote {out}")
    _fail_on_failures(began)


@app.command()
def claims(
    csv: Annotated[bool, Option("--csv", help="One row a claim, with the ids of its runs.")] = False, with_: With = None
) -> None:
    """Judge every claim on the stored runs."""
    from rctlib.book import notebooks, verdicts

    if csv:
        terminal.utf8()
    (verdicts.write_csv if csv else verdicts.write_text)(notebooks.claims(), sys.stdout)


@app.command()
def record(notebook: str) -> None:
    """Run a chapter that needs data, and keep its outputs for the book."""
    from rctlib.book import recorded

    print(f"Wrote {recorded.refresh(notebook)}")


def _fail_on_failures(since: float) -> None:
    from rctlib.runs.store import Store

    if failures := [f"{id}: {f['cause']}" for id, f in Store().failures().items() if f["time"] >= since]:
        raise ValueError("these runs failed, and are marked so in the figure:\n" + "\n".join(failures))
