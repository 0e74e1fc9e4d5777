"""The examples of the manual's page on extending, used from outside the checkout."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import jupytext
import pytest
from typer.testing import CliRunner

from rctlib import cli, custom
from rctlib.book import notebooks
from rctlib.runs import cluster, outcomes
from rctlib.runs.profiles import SMOKE
from rctlib.support import files

QUICK = type(SMOKE).evaluation
PAGE = (files.PROJECT / "book" / "manual" / "extending.md").read_text("utf-8")
*ADDITIONS, LOOP, TUNING = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.fixture
def mine(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # commands take over Ctrl-C
    Path("mine.py").write_text("\n".join(ADDITIONS), "utf-8")
    return Path("mine.py")


def everything():
    """Runs that use all five additions."""
    model = SMOKE.robust("bars", "mixed", "small", SMOKE.annotator("bars", "consistency", updates=2), updates=2)
    return [SMOKE.evaluation(model, "pgd-1"), SMOKE.annotator("cifar", "teacher")]


def test_each_example_is_short_and_stands_alone(capsys):
    assert len(ADDITIONS) == 5
    for example in (*ADDITIONS, LOOP, TUNING):
        assert example.count("\n") < 30
        exec(example, {})
    assert "95% interval" in capsys.readouterr().out


def test_a_file_reaches_a_notebooks_kernel(mine, rct, store, unshipped):
    options = "-p profile smoke -p datasets cifar -p pools 80 -p methods pre-determined,consistency,teacher"
    rct("run", "annotator_comparison", "--with", mine, *options.split())
    shown = Path("annotator_comparison.ipynb").read_text("utf-8")
    assert "<td>consistency</td>" in shown and "<td>teacher</td>" in shown
    custom.load(mine)
    assert outcomes.load(store, SMOKE.annotator("cifar", "teacher", pool=80))["accuracy"].mean() == pytest.approx(
        0.8, abs=0.1
    )


def test_a_cell_above_the_grid_joins_the_figure(cell, monkeypatch):
    scope, shown = cell("\n".join(ADDITIONS[1:4])), []
    monkeypatch.setattr("rctlib.book.figures.show", lambda *arguments: shown.append(arguments[-1]))
    monkeypatch.setattr(type(SMOKE), "evaluation", lambda p, model, attack, **_: QUICK(p, model, "pgd-1", images=8))
    for part in jupytext.read(notebooks.locate("final_accuracy"), fmt="py:percent").cells:
        if part.cell_type == "code" and not shown:
            cell(part.source)
        if "parameters" in part.metadata.get("tags", ()):
            vars(scope).update(profile="smoke", columns=[4], pools=[80])
    done = scope.runs[scope.runs.status.isin(["ok", "collapsed"])]
    assert {run.split("\n")[0] for run in done.setting} == {"built-in smoke data", "bars"}
    assert all(shown[0].setting.str.contains(name).any() for name in ("bars", "mixed", "small"))


def test_work_says_which_file_it_needs_and_hands_it_to_its_workers(mine, cell, store, forget):
    cell(mine.read_text("utf-8"))
    for run in (runs := everything()):
        store.plan(run, "smoke", 0)
    forget()
    assert "stay planned: --with" in CliRunner().invoke(cli.app, ["work"]).output
    assert "0 runs are left" in CliRunner().invoke(cli.app, ["work", "--with", "mine.py", "--jobs", "1"]).output
    assert all(map(store.record, runs))


def test_a_dask_worker_reads_the_file_anew_for_each_command(mine, store, tmp_path):
    distributed = pytest.importorskip("distributed")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with distributed.LocalCluster(0, host="127.0.0.1", processes=True, dashboard_address="127.0.0.1:0") as local:
        words = ["worker", local.scheduler_address, "--host", "127.0.0.1", "--no-nanny", "--no-dashboard"]
        words += ["--dashboard-address", "127.0.0.1:0", "--nthreads", "2", "--memory-limit", "0"]
        process, done = subprocess.Popen([sys.executable, "-m", "dask", *words], cwd=elsewhere), set()
        try:
            for edit in ("clean: float = 0.5", "clean: float = 0.25"):
                mine.write_text(mine.read_text("utf-8").replace("clean: float = 0.5", edit), "utf-8")
                custom.load(mine)
                for run in everything():
                    store.plan(run, "smoke", 0)
                assert cluster.work(store, local.scheduler_address)
                done |= {run.id for run in everything() if store.record(run)}
        finally:
            process.kill()
            process.wait()
    assert len(done) == 3
