import ast
import os
import sys
from types import ModuleType

import pytest

from rctlib import annotators, catalogue, data, models, trainers
from rctlib.support import additions


@pytest.fixture(autouse=True)
def forget(tmp_path, monkeypatch):
    """Each test works outside the checkout, and leaves no addition behind. Calling this forgets them at once."""
    tables = [annotators.Method.known, trainers.Method.known, models.NETWORKS, catalogue.DATA, data.ADDED]
    tables += [additions._added, additions._after_running, additions._loaded]
    copies = [table.copy() for table in tables]

    def restore():
        os.environ.pop(additions.VARIABLE, None)
        for table, before in zip(tables, copies, strict=True):
            table.clear()
            table.update(before)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield restore
    restore()
    sys.modules.pop("helpers", None)


@pytest.fixture
def cell(monkeypatch):
    """Run source as IPython does: one statement at a time, in a `__main__` that lasts. Returns its scope."""
    monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))

    def run(source):
        for statement in ast.parse(source).body:
            exec(compile(ast.Module([statement], []), "<cell>", "exec"), vars(main))
        return main

    return run
