"""A hash of what a function or a class does: its code in memory, and all that the code names.

Comments, docstrings and the place of the code do not count. Installed libraries count by name only.
"""

import copyreg
import dataclasses
import dis
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

from rctlib.support import files, weights

# These depend on the lines, or on whether a module was imported in the same cell or file.
_IDLE = {"NOP", "NOT_TAKEN", "EXTENDED_ARG", "PUSH_NULL"}
_HEAP_TYPE = 1 << 9


def is_library(file: str | None) -> bool:
    """Whether a source file is Python's, an installed package's or ours."""
    path = PurePath(file or "")
    roots = (PurePath(sysconfig.get_path("stdlib")), files.PACKAGE)
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, roots))


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    """The instructions, with each jump as a number of steps from the start."""
    bytecode = dis.Bytecode(code)
    kept = [step for step in bytecode if step.opname not in _IDLE]

    def place(offset: int) -> int:
        return sum(step.offset < offset for step in kept)

    steps: list[tuple[str, Any]] = []
    for step in kept:
        value = place(step.argval) if step.opcode in dis.hasjrel else step.argval
        if step.opcode in dis.hasconst:
            value = code.co_consts[step.arg or 0]
        if step.opname == "STORE_NAME" and value in ("__doc__", "__firstlineno__"):
            steps[-1] = ("", None)
        steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), value))
    handlers: Any = bytecode.exception_entries  # type: ignore[attr-defined]
    return steps + [("TRY", place(entry.target)) for entry in handlers]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class _Reader:
    """Turns any value into nested lists of text. `package` is read even if it is installed."""

    def __init__(self, package: str) -> None:
        self.package, self.seen = package, dict[int, tuple[int, object]]()

    def foreign(self, module: str) -> bool:
        top = module.partition(".")[0]
        if top in (self.package, "__main__"):
            return False
        return top in sys.stdlib_module_names or is_library(getattr(sys.modules.get(module), "__file__", None))

    def read(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if type(value) is tuple:
            return ["tuple", *map(self.read, value)]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(repr(self.read(item)) for item in sorted(value, key=repr))]
        if isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            return [arguments, value.co_argcount, *([name, self.read(item)] for name, item in _steps(value))]
        if id(value) in self.seen:
            return self.seen[id(value)][0]
        self.seen[id(value)] = len(self.seen), value
        if isinstance(value, Tensor):
            return weights.checksum({"": value})
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, ModuleType):
            return self.module(value, {name for name in vars(value) if not name.startswith("__")})
        if isinstance(value, FunctionType):
            return self.function(value)
        return self.kind(value) if isinstance(value, type) else self.instance(value)

    def named(self, scope: Mapping[str, Any], names: set[str], attributes: set[str]) -> list[Any]:
        found = [(name, scope[name]) for name in sorted(names) if name in scope and not name.startswith("__")]
        return [[name, self.module(v, attributes) if isinstance(v, ModuleType) else self.read(v)] for name, v in found]

    def module(self, module: ModuleType, attributes: set[str]) -> Any:
        if self.foreign(module.__name__):
            return module.__name__
        inner = {name for name in attributes if isinstance(vars(module).get(name), ModuleType)}
        return [
            self.named(vars(module), {name}, attributes - inner.intersection([name])) for name in sorted(attributes)
        ]

    def function(self, f: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in f.__closure__ or () if cell != type(cell)()]
        if self.foreign(module := f.__globals__.get("__name__", "__main__")):  # it may hold the user's own
            return [module, f.__code__.co_qualname, self.read(getattr(f, "__wrapped__", tuple(cells)))]
        names, attributes, scope = set[str](), set[str](), dict(f.__globals__)
        for code in _nested(f.__code__):
            attributes.update(code.co_names)
            for i, (step, name) in enumerate(steps := _steps(code)):
                if step in ("LOAD_GLOBAL", "LOAD_NAME"):
                    names.add(name)
                elif step == "IMPORT_NAME" and (inner := self.imported(name, *steps[i - 2 : i], scope=scope)):
                    scope[f"import {name}"] = inner
                    names.add(f"import {name}")
        held = (f.__code__, f.__defaults__, f.__kwdefaults__, tuple(cells), vars(f))
        return [self.read(held), self.named(scope, names, attributes)]

    def imported(self, name: str, *operands: tuple[str, Any], scope: dict[str, Any]) -> ModuleType | None:
        """A module of the user's that a function imports when it is called."""
        (_, level), (_, wanted) = operands
        found = None if level else importlib.util.find_spec(top := name.partition(".")[0])
        if level or (
            found and top not in sys.stdlib_module_names and (top == self.package or not is_library(found.origin))
        ):
            return importlib.__import__(name, scope, None, wanted or (), level)
        return None

    def kind(self, cls: type) -> Any:
        nameless = cls.__module__ == "builtins" and cls.__flags__ & _HEAP_TYPE  # made by `exec`, in a bare scope
        if self.foreign(cls.__module__) and not nameless:
            return [cls.__module__, cls.__qualname__]

        def written(name: str, member: Any) -> bool:  # and not put there by Python
            code = getattr(inspect.unwrap(member), "__code__", None) if name.startswith("__") else None
            generated = not code or code.co_qualname.startswith("__create_fn__") or name.startswith("__annotate")
            return not generated if name.startswith("__") else name != "_abc_impl"

        members = sorted((name, member) for name, member in vars(cls).items() if written(name, member))
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        settings = [(f.name, f.default_factory, dict(f.metadata)) for f in fields]
        return self.read((cls.__bases__, tuple(members), tuple(settings)))

    def instance(self, value: Any) -> Any:
        """What pickling would keep of it; of a lock or an open file, only the type."""
        if isinstance(value, property):
            return self.read((value.fget, value.fset))
        if inspect.ismethod(value):
            return self.read((value.__func__, value.__self__))
        if callable(value) and hasattr(value, "__wrapped__") or isinstance(value, classmethod):
            return self.read((type(value), value.__wrapped__))
        if type(value) is dict or type(value) is list:
            return self.read(tuple(value.items() if isinstance(value, dict) else value))
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            parts = ()
        if not isinstance(parts, str):
            parts = tuple(tuple(part) if isinstance(part, Iterator) else part for part in parts)
        return self.read((type(value), parts))


def of(value: Any) -> str:
    """The fingerprint of a function or a class, or of any value. It differs between minor versions of Python."""
    home = value.__module__ if isinstance(value, type | FunctionType) else None
    package = (home or "").partition(".")[0]
    text = repr(_Reader("" if package in ("rctlib", "builtins") else package).read(value))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
