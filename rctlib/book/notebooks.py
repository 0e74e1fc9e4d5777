"""Run a Jupytext notebook through papermill, or only as far as its runs and claims."""

import ast
import difflib
import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from rctlib.support import cores, files

if TYPE_CHECKING:
    from rctlib.book.study import Study
    from rctlib.runs.spec import Spec

FOLDER = files.PROJECT / "notebooks"


def names() -> list[str]:
    """The book's notebooks."""
    return sorted(path.stem for path in FOLDER.glob("*.py"))


def _unknown(what: str, name: str, known: list[str]) -> ValueError:
    guess = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
    return ValueError(f"there is no {what} {name}.{guess} There are: {', '.join(known)}")


def locate(notebook: str) -> Path:
    """The file of one of the book's notebooks, or of the user's own."""
    for path in (Path(notebook), FOLDER / f"{notebook}.py"):
        if path.is_file():
            return path
    raise _unknown("notebook", notebook, names())


def execute(source: Path, out: Path, parameters: Mapping[str, Any], *, many: bool = False) -> None:
    """Run `source` into `out`. A parameter that the notebook lacks is refused before it starts.

    If this process will run `many` notebooks, their kernels share one import of the large libraries.
    """
    import jupytext
    import papermill

    from rctlib.book import kernels

    notebook = jupytext.read(source)
    declared = "\n".join(cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    known = [n.id for n in ast.walk(ast.parse(declared)) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    for name in parameters:
        if name not in known:
            raise _unknown("parameter", name, known)
    out.parent.mkdir(parents=True, exist_ok=True)
    os.environ |= {"RCT_PROGRESS": "terminal", "RCT_STATIC": "1"}
    logging.getLogger("papermill").setLevel(logging.ERROR)
    partial_out = out.with_name(f".{out.stem}.{os.getpid()}.ipynb")  # a failed run leaves an earlier `out` alone
    try:
        papermill.execute_notebook(
            notebook,
            partial_out,
            {name: value for name, value in parameters.items() if value is not None},  # None: the default
            progress_bar=False,
            request_save_on_cell_execute=False,
            **kernels.options(many),
        )
        partial_out.replace(out)
    except papermill.PapermillExecutionError as error:
        raise ValueError(f"{source.stem} stopped: {error.ename}: {error.evalue}") from None
    finally:
        partial_out.unlink(missing_ok=True)


def study(name: str, profile: str) -> "Study | None":
    """A notebook's study, if it has one. Only the cells tagged `grid` or `claims` run, in this process."""
    import jupytext

    from rctlib.book.study import QUIET

    source, scope = FOLDER / f"{name}.py", dict[str, Any]()
    for cell in jupytext.read(source, fmt="py:percent").cells if source.exists() else ():
        if (tags := set(cell.metadata.get("tags", ()))) & {"parameters", "grid", "claims"}:
            exec(compile(cell.source, source, "exec"), scope)
        if "parameters" in tags:
            scope |= {"profile": profile, "train": False, QUIET: True}
    return scope.get("study")


def studies(profile: str) -> list["Study"]:
    """Each notebook's study, in the book's order."""
    contents = yaml.safe_load((files.PROJECT / "_toc.yml").read_text("utf-8"))
    pages = [Path(chapter["file"]).name for part in contents["parts"] for chapter in part["chapters"]]
    return [found for name in dict.fromkeys([*pages, *names()]) if (found := study(name, profile))]


def claims() -> list[dict[str, Any]]:
    """Every claim's row, as `verdicts.row` makes it, from the stored runs."""
    from rctlib.book import verdicts

    return verdicts.corrected([row for study in studies("laptop") for row in study.claims])


def wanted(profile: str) -> list["Spec"]:
    """The book's runs that have no record: any that `order.yml` puts first, the headline claims', then the rest."""
    import pandas as pd

    found = {study.name: study for study in studies(profile)}
    runs = [
        found[name].specs[run]
        for step in yaml.safe_load((FOLDER / "order.yml").read_bytes()).get(profile, ())
        for name, query in step.items()
        if name in found
        for run in pd.concat(found[name].tables).query(f"profile == '{profile}' and ({query})").run
    ]
    runs += [run for _, run in sorted((pair for s in found.values() for pair in s.wanted), key=lambda pair: pair[0])]
    store = next(iter(found.values())).store
    return [run for run in dict.fromkeys(runs) if store.record(run) is None]


def execute_all(folder: Path, parameters: Mapping[str, Any]) -> None:
    """Run every notebook into `folder`, several at a time and on one thread each."""
    import papermill  # noqa: F401 (two threads must not import it at once)

    from rctlib.book import recorded

    os.environ["OMP_NUM_THREADS"] = "1"
    for name in recorded.names():
        recorded.write(name, folder / f"{name}.ipynb", parameters["profile"])

    def run(name: str) -> None:
        execute(FOLDER / f"{name}.py", folder / f"{name}.ipynb", parameters, many=True)

    with ThreadPoolExecutor(min(4, cores.count())) as pool:
        list(pool.map(run, [name for name in names() if name not in recorded.names()]))
