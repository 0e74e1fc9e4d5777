"""Frozen, checked settings, and methods that are found by their name."""

from collections.abc import Callable, Collection
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

from rctlib.support import additions, values

Parser = Callable[[str, Any], Any]
_BY_TYPE: dict[str, Parser] = {
    "bool": values.flag,
    "int": partial(values.integer, low=-(2**63)),
    "float": partial(values.number, low=-float("inf")),
}


def option(parse: Parser, default: Any = MISSING) -> Any:
    """A field whose value goes through `parse`. Any other field is parsed by its type."""
    return field(default=default, metadata={"parse": parse})


def one_of(options: Collection[str]) -> Parser:
    """A parser for a set of names, which may still grow."""
    return partial(values.choice, options=options)


@dataclass(frozen=True)
class Settings:
    """A dataclass whose fields are parsed and checked when it is made."""

    def __post_init__(self) -> None:
        for f in fields(self):
            if parse := f.metadata.get("parse", _BY_TYPE.get(getattr(f.type, "__name__", str(f.type)))):
                object.__setattr__(self, f.name, parse(f.name, getattr(self, f.name)))
            elif isinstance(value := getattr(self, f.name), list):  # as JSON gives a tuple back
                object.__setattr__(self, f.name, tuple(value))
        self.check()

    def check(self) -> None:
        """Refuse impossible requests, and forget settings that cannot affect the result."""

    def forget(self, *names: str) -> None:
        """Put fields back to their defaults."""
        for f in fields(self):
            if f.name in names:
                object.__setattr__(self, f.name, f.default)

    def settings(self, part: "type[Settings] | None" = None) -> dict[str, Any]:
        """Every field by name, or those that come from the base class `part`."""
        return {f.name: getattr(self, f.name) for f in fields(part or self)}

    def chosen(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}


class Method(Settings):
    """One of a family of methods. Defining a subclass with a `name` makes it `known` to its family.

    In the library a default must never change, since it stays out of a run's id, and `version` is
    raised when results do. A user's method needs neither rule: its code enters the id.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    known: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and cls.ours():
            cls.known[cls.name] = cls
        elif "name" in vars(cls):
            additions.add(cls.role(), cls.name, cls.known, cls)

    @classmethod
    def role(cls) -> str:
        """The family, in a word."""
        return "loss" if hasattr(cls, "single_step") else "annotator"

    @classmethod
    def ours(cls) -> bool:
        """Whether the method comes with the library."""
        return cls.__module__.startswith("rctlib.")

    @classmethod
    def take(cls, method: "str | Method", settings: dict[str, Any]) -> Self:
        """The method with those of `settings` that it has. They are taken out, as are our other methods'."""
        kind = type(method) if isinstance(method, cls) else cls.known[values.choice("method", method, cls.known)]
        own = {f.name: settings.pop(f.name) for f in fields(kind) if f.name in settings}
        for f in (f for other in cls.known.values() if other.ours() for f in fields(other)):
            settings.pop(f.name, None)
        return replace(method, **own) if isinstance(method, cls) else kind(**own)
