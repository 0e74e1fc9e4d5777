"""The commands that build the book and run its notebooks."""

import itertools
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rctlib.support import values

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
) -> None:
    """Run one notebook through papermill, training what is missing."""
    import yaml

    from rctlib.book import notebooks

    words, parameters = context.args, dict[str, Any]()
    if len(words) % 3 or set(words[::3]) - {"-p", "--parameters"}:
        raise ValueError(f"parameters are given as -p NAME VALUE; got: {' '.join(words)}")
    for name, text in zip(words[1::3], words[2::3], strict=True):
        try:  # numbers stay text, which YAML would misread ("010", "1e-3"); the notebook parses them
            parameters[name] = None if text in ("None", "null") else yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            raise ValueError(f"the value of {name} cannot be read: {text}") from None
    source = notebooks.locate(notebook)
    names = (Path(f"{source.stem}{f'-{n}' * (n > 1)}.ipynb") for n in itertools.count(1))
    out = out or next(name for name in names if not name.exists())
    if out.resolve() == source.resolve() or out.suffix != ".ipynb":
        raise ValueError(f"--out must be an .ipynb file other than the notebook itself; got {out}")
    began = time.time()
    notebooks.execute(source, out, parameters)
    print(f"Wrote {out}")
    _fail_on_failures(began)


def _fail_on_failures(since: float) -> None:
    from rctlib.runs.store import Store

    if failures := [f"{id}: {f['cause']}" for id, f in Store().failures().items() if f["time"] >= since]:
        raise ValueError("these runs failed, and are marked so in the figure:\n" + "\n".join(failures))
