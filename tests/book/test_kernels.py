"""Kernels that share their imports are as separate as any others."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from rctlib.book import notebooks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems start each kernel anew")
HEADER = "# ---\n# jupyter:\n#   kernelspec: {name: python3, language: python, display_name: Python}\n# ---\n\n# %%\n"
LATE_FLUSH = """
import pathlib, time
kernel = get_ipython().kernel
answer = kernel.control_handlers["shutdown_request"]

async def slowly(*request):
    await answer(*request)
    time.sleep(0.5)
    pathlib.Path({!r}).write_text(str(kernel.iopub_thread.thread.is_alive()))

kernel.control_handlers["shutdown_request"] = slowly
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("RCT_STATIC", "1")  # running a notebook sets these two
    monkeypatch.setenv("RCT_PROGRESS", "terminal")

    def outputs(code, many=True):
        (source := tmp_path / "mine.py").write_text(HEADER + code)
        notebooks.execute(source, out := tmp_path / "out.ipynb", {}, many=many)
        return [output["data"] for output in json.loads(out.read_bytes())["cells"][-1]["outputs"]]

    return outputs


def test_nothing_passes_from_one_notebook_to_the_next(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FIRST", "1")
    run("import torch\ntorch.set_default_dtype(torch.float64)")
    monkeypatch.delenv("FIRST")
    monkeypatch.setenv("SECOND", "2")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beside.py").write_text("VALUE = 3")
    seen = "torch.get_default_dtype(), os.getenv('FIRST'), os.getenv('SECOND'), beside.VALUE"
    (shown,) = run(f"import beside, os, torch\n{seen}")
    assert shown["text/plain"] == ["(torch.float32, None, '2', 3)"]


def test_a_plain_plot_appears_under_its_cell(run):
    (shown,) = run("from matplotlib import pyplot\npyplot.plot([1, 2]);")
    assert "image/png" in shown


def test_a_fault_is_named(run):
    with pytest.raises(ValueError, match="mine stopped: ZeroDivisionError"):
        run("1 / 0")


def test_a_kernel_ends_when_its_builder_is_killed(tmp_path):
    waits = "import os, time\nopen('own', 'w').write(str(os.getpid()))\nos.rename('own', 'pid')\ntime.sleep(600)"
    (tmp_path / "mine.py").write_text(HEADER + waits)
    program = (
        "from pathlib import Path; from rctlib.book import kernels, notebooks; kernels.PRELOADED.clear();"
        "notebooks.execute(Path('mine.py'), Path('out.ipynb'), {}, many=True)"
    )
    builder = subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path)
    while not (tmp_path / "pid").exists():
        assert builder.poll() is None
        time.sleep(0.05)
    kernel = psutil.Process(int((tmp_path / "pid").read_text()))
    builder.kill()
    builder.wait()
    assert psutil.wait_procs([kernel], timeout=60) == ([kernel], [])


@pytest.mark.parametrize("many", [False, True])
def test_a_kernel_ends_cleanly_even_if_its_last_flush_is_late(many, run, tmp_path):
    run(LATE_FLUSH.format(str(tmp_path / "flushed")), many)
    assert (tmp_path / "flushed").read_text() == "True"
