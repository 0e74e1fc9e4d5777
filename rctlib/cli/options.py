"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option


def _load(paths: list[Path] | None) -> list[Path] | None:
    """Load the files here, and name them to every process that this one starts."""
    if paths:
        from rctlib.support import additions

        os.environ[additions.VARIABLE] = os.pathsep.join([*additions.named(), *(str(p.resolve()) for p in paths)])
        additions.load_named()
    return paths


With = Annotated[
    list[Path] | None,
    Option("--with", callback=_load, help="A Python file that adds your own methods, networks, data or labels."),
]
