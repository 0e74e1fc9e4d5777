import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import typer
from typer.testing import CliRunner

from rctlib import cli
from rctlib.runs import profiles, worker
from rctlib.support import files


def own_records(store):
    return [json.loads(path.read_bytes()) for path in store.root.glob("results/*.json")]


def test_run_understands_fractions_and_lists(rct, store, tmp_path):
    settings = ["-p", "eps", "8/255", "-p", "pools", "[40, 50]", "-p", "columns", "4", "-p", "lambda1", "1e-3"]
    (tmp_path / "final_accuracy.ipynb").write_text("mine")
    rct("run", "final_accuracy", "-p", "profile", "smoke", *settings, "-p", "train", "false", cwd=tmp_path)
    models = [spec for spec in store.planned() if spec.kind == "robust"]
    assert {(spec.eps, spec.pool) for spec in models} == {(8 / 255, 40), (8 / 255, 50)} and not own_records(store)
    assert 0.001 in {spec.labels.to_json().get("lambda1") for spec in models if spec.labels}
    assert "Nothing to draw" in (tmp_path / "final_accuracy-2.ipynb").read_text()
    assert (tmp_path / "final_accuracy.ipynb").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["final_accuracy", "-p", "epz", "0.1"], "no parameter epz. Did you mean eps?"),
        (["final_accuracy", "-p", "eps", "8"], "8/255"),
        (["hard_mining", "-p", "epochs", "[4, many]"], "epochs must be a number"),
        (["hard_minig"], "Did you mean hard_mining?"),
        (["hard_mining", "-p", "alpha"], "-p NAME VALUE"),
    ],
)
def test_bad_input_stops_before_any_training(words, cause, rct, store, tmp_path):
    done = rct("run", *words, "-p", "profile", "smoke", check=False, cwd=tmp_path)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
    assert not own_records(store) and not list(tmp_path.glob("*.ipynb"))


def test_the_long_form_runs_through_papermill(store, unshipped, tmp_path):
    bin, source = Path(sys.executable).parent, files.PROJECT / "notebooks" / "hard_mining.py"
    notebook = subprocess.run(
        [bin / "jupytext", "--to", "ipynb", "-o", "-", source], capture_output=True, check=True
    ).stdout
    subprocess.run(
        [bin / "papermill", "-", tmp_path / "out.ipynb", "-p", "profile", "smoke", "-p", "alpha", "1/5"],
        input=notebook,
        check=True,
    )
    assert {r["spec"]["alpha"] for r in own_records(store) if r["spec"].get("sampling") == "priority"} == {0.2}


def test_the_papers_plan_is_queued_only_when_confirmed_and_can_be_cleared(store, monkeypatch):
    def plan(*words):
        return CliRunner().invoke(cli.app, ["plan", *words], catch_exceptions=False)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    runs = [profiles.PAPER.robust("cifar", "trades", "cnn13", seed=seed) for seed in range(40)]
    monkeypatch.setattr("rctlib.book.notebooks.wanted", lambda profile: runs)
    shown = plan("--profile", "paper")
    assert shown.exit_code == 1 and "days of one CPU core" in shown.stdout and not store.planned()
    assert plan("--profile", "paper", "--yes").exit_code == 0 and store.planned() == runs
    assert "Cleared 0" in plan("--clear", "--profile", "gpu").stdout and "Cleared 40" in plan("--clear").stdout
    assert not store.planned()


def test_a_notebook_does_not_queue_a_week_unasked(rct, store, tmp_path):
    done = rct("run", "hard_mining", "-p", "train", "false", "-p", "epochs", 10**9, "-p", "alpha", "None", cwd=tmp_path)
    assert "Nothing was queued" in done.stderr and not store.planned()


def test_results_as_text_and_csv(rct, store):
    run = profiles.SMOKE.evaluation(profiles.SMOKE.robust("cifar", "madry", "resnet10"), "pgd-5")
    worker.drain(lambda: [run], store)
    store.fail(failed := profiles.SMOKE.mining("uniform", 1), "=oops")
    rows = {row["id"]: row for row in csv.DictReader(rct("results", "--csv").stdout.splitlines())}
    assert (
        float(rows[run.id]["accuracy"]) == store.record(run)["metrics"]["accuracy"]
        and rows[failed.id]["cause"] == "'=oops"
    )
    assert rows[run.id]["hardware"] == store.record(run)["hardware"]["name"] and rows[run.id]["threads"] == "1"
    assert re.search(rf"{run.id} .* pgd-5 at 0.031 .*% \[.*%, .*%\] +64", rct("results").stdout)


def test_output_survives_the_windows_code_page(store, monkeypatch):
    def printed(*words):
        monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        monkeypatch.setattr(sys, "argv", ["rct", *words])
        with pytest.raises(SystemExit, match="0"):
            cli.main()
        out.flush()
        return out.buffer.getvalue()

    for command in ["", *typer.main.get_command(cli.app).commands]:
        assert b"Usage" in printed(*command.split(), "--help")
    store.fail(profiles.SMOKE.mining("uniform", 1), "ε é 猫")
    assert r"epsilon é \u732b" in printed("results").decode("cp1252")
    assert "ε é 猫" in printed("results", "--csv").decode("utf-8")


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("import rctlib.cli, rctlib.runs.listing", "torch pandas"),
        (
            "import rctlib.runs.executor, rctlib.runs.worker, rctlib.masking; from rctlib import data, trainers;"
            "rctlib.runs.cost.Clock(rctlib.runs.store.Store());"
            "trainers.speedrun(*data.load('smoke')[:2], eps=0.03, updates=2, device='cpu')",
            "IPython ipykernel ipywidgets matplotlib cv2 torch._dynamo",
        ),
    ],
)
def test_layers_import_no_more_than_they_need(program, absent):
    loaded = subprocess.run(
        [sys.executable, "-c", f"import sys; {program}; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not set(absent.split()) & set(loaded.stdout.split())


@pytest.mark.parametrize("page", ["api", "evaluation"])
def test_the_manuals_examples_run(page, capsys):
    text = (files.PROJECT / "book" / "manual" / f"{page}.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(example, {})
    assert "95% interval" in capsys.readouterr().out
