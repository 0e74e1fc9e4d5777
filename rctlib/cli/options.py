"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option


def _load(paths: list[Path] | None) -> list[Path] | None:
    for path in paths or ():
        from rctlib.support import additions

        additions.load(path)
    return paths


With = Annotated[
    list[Path] | None,
    Option("--with", callback=_load, help="A Python file that adds your own methods, networks, data or labels."),
]
