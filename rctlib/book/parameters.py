"""Read a notebook's parameters, which may arrive as text, and tell which of them were changed."""

import shlex
from functools import partial
from typing import Any, get_args, get_origin

from rctlib.support import additions, values


def _item(name: str, value: Any, like: Any) -> Any:
    """`value` as the kind of thing that `like`, a type or an example, is."""
    kind = like if isinstance(like, type) else type(like)
    if kind is str:
        return str(value)
    if kind is bool:
        return values.flag(name, value)
    if like is int:
        return values.integer(name, value)
    number = values.number(name, value)
    return int(number) if kind is int and number.is_integer() else number


def _parse(name: str, value: Any, named: Any) -> Any:
    if isinstance(named, list) or get_origin(named) is list:
        return values.listed(name, value, partial(_item, like=(get_args(named) or named)[0]))
    return _item(name, value, named)


def read(scope: dict[str, Any], named: dict[str, Any]) -> dict[str, Any]:
    """Parse the parameters in `scope`, in place. Returns those that differ from their `named` value.

    A type, such as `int` or `list[int]`, names the value `None`, which leaves the choice to the profile.
    """
    changed = {}
    for name, like in named.items():
        default = None if isinstance(like, type) or get_origin(like) else like
        scope[name] = default if scope.get(name) is None else _parse(name, scope[name], like)
        if scope[name] != default:
            changed[name] = scope[name]
    return changed


def for_ours(method: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A notebook's settings, if the method is the library's. One that a user added keeps its own."""
    return {} if method in (*additions.names("annotator"), *additions.names("loss")) else settings


def options(parameters: dict[str, Any]) -> str:
    """The parameters as `rct run` takes them."""
    words = {name: ",".join(map(str, v)) if isinstance(v, list) else str(v) for name, v in parameters.items()}
    return " ".join(f"-p {name} {shlex.quote(word)}" for name, word in words.items())
