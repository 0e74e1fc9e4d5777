"""Parse and check single settings, which may arrive as text from a command line or YAML."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from fractions import Fraction


def number(name: str, value: object, low: float = 0, high: float = math.inf) -> float:
    """Return `value` as a finite float in [low, high]. `"8/255"` and `"1e-3"` are numbers."""
    try:
        if isinstance(value, bool):
            raise TypeError
        parsed = float(Fraction(value.replace(" ", "")) if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, ArithmeticError):
        raise ValueError(f"{name} must be a number, such as 0.5 or 8/255; got {value!r}") from None
    if not (math.isfinite(parsed) and low <= parsed <= high):
        bounds = f"at least {low:g} and finite" if high == math.inf else f"in [{low:g}, {high:g}]"
        raise ValueError(f"{name} must be {bounds}; got {value}")
    return parsed + 0.0  # -0.0 becomes 0.0


def positive(name: str, value: object) -> float:
    """Return `value` as a float above zero."""
    if (parsed := number(name, value, -math.inf)) <= 0:
        raise ValueError(f"{name} must be above 0; got {value}")
    return parsed


def share(name: str, value: object) -> float:
    """Return `value` as a float in [0, 1]."""
    return number(name, value, 0, 1)


def integer(name: str, value: object, low: int = 0) -> int:
    """Return `value` as a whole number of at least `low`."""
    if not (parsed := number(name, value, low)).is_integer():
        raise ValueError(f"{name} must be a whole number; got {value}")
    return value if isinstance(value, int) else int(parsed)


def count(name: str, value: object) -> int:
    """Return `value` as a whole number of at least one."""
    return integer(name, value, 1)


def radius(name: str, value: object, norm: str = "linf") -> float:
    """Return `value` as a distance between images whose pixels lie in [0, 1].

    The whole range is for a program that checks an attack; a typed `1` means one grey level.
    """
    choice("norm", norm, ("linf", "l2"))
    if ((parsed := number(name, value)) > 1 or (parsed == 1 and isinstance(value, str))) and norm == "linf":
        raise ValueError(f"{name} is {parsed:g}, but pixels lie in [0, 1]. Did you mean {parsed:g}/255?")
    return parsed


def threat(name: str, value: object, norm: str = "linf") -> float:
    """Return `value` as a radius that a model can be trained to withstand."""
    if (parsed := radius(name, value, norm)) >= 0.5 and norm == "linf":
        raise ValueError(
            f"{name} is {parsed:g}, at which all images can be made one grey. Did you mean {parsed:g}/255?"
        )
    return parsed


def choice(name: str, value: object, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def attack(name: str, value: object) -> str:
    """Return `value` if it names an attack for evaluation."""
    if not re.fullmatch(r"strong|autoattack|pgd-[1-9]\d*", str(value)):
        raise ValueError(f"{name} must be strong, autoattack, or pgd- and a number of steps; got {value!r}")
    return str(value)


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool. The text `"false"` is false."""
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if (word := str(value).lower()) not in words:
        raise ValueError(f"{name} must be true or false; got {value!r}")
    return words[word]


def listed[T](name: str, value: object, parse: Callable[[str, object], T]) -> list[T]:
    """Return a list without repeats from a list, one value, `"[1, 2]"` or `"1,2"`. `None` gives an empty one."""
    if value is None:
        return []
    if isinstance(value, str):
        value = [item.strip(" '\"") for item in value.strip(" []()").split(",") if item.strip()]
    items = list(value) if isinstance(value, Iterable) else [value]
    if not items:
        raise ValueError(f"{name} must hold at least one value")
    return list(dict.fromkeys(parse(name, item) for item in items))
