"""Where the user is: in IPython, or at streams that may lack Greek letters, as redirected ones do on Windows."""

import codecs
import io
import sys
import unicodedata
from typing import Any


def ipython() -> Any:
    """The IPython shell that runs this code, if there is one."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    name = unicodedata.name(letter := error.object[error.start], "")
    return name.split()[-1].lower() if name.startswith("GREEK") else ascii(letter)[1:-1], error.start + 1


def tolerate() -> None:
    """Have standard output and error spell ε as `epsilon`, and escape the rest, where they cannot encode it."""
    codecs.register_error("rct-spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="rct-spell")


def utf8() -> None:
    """Make standard output UTF-8, for data that a program will read."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
