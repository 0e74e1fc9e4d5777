"""The notebooks in JupyterLab, in Chromium."""

import ast
import os
import shutil
import socket
import subprocess
import sys
import time

import jupytext
import pytest

from rctlib.book import notebooks
from rctlib.runs.store import Store
from rctlib.support import files, weights

PATIENCE = 900  # seconds; only a fault takes this long, however busy the machine
SESSION = "jupyterapp.shell.currentWidget.sessionContext"
GRID = """
# %%
import rctlib
import heavy

# %%
from rctlib.runs import worker
from rctlib.runs.profiles import SMOKE
from rctlib.runs.store import Store

worker.drain(lambda: [SMOKE.mining("uniform", epochs) for epochs in (1, 10**6, 2)], Store())
"""
HEAVY = """
import pathlib, time
pathlib.Path("importing").touch()
while not pathlib.Path("interrupted").exists():
    time.sleep(0.05)
import torch
pathlib.Path("imported").touch()
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the notebooks under the project's settings."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(files.PROJECT / "pyproject.toml", folder)
    shutil.copytree(notebooks.FOLDER, folder / "notebooks")
    return folder


@pytest.fixture(scope="module")
def address(project):
    pytest.importorskip("jupyterlab")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"""--port={port} --ip=127.0.0.1 --no-browser --allow-root --IdentityProvider.token=test
        --expose-app-in-browser --LabApp.news_url=None --LabApp.extension_manager=readonly
        --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate --ServerApp.port_retries=0
        --MappingKernelManager.kernel_info_timeout={PATIENCE}""".split()
    own = {name: str(project / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "RCT_RUNS")}
    own["RCT_CHECKPOINT_SECONDS"] = str(PATIENCE)
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=project, env=os.environ | own)

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
def store(project):
    return Store(project / "RCT_RUNS")


def command(page, name, **options):
    page.evaluate("([name, options]) => { jupyterapp.commands.execute(name, options) }", [name, options])


def idle(page):
    page.wait_for_function(f"{SESSION}?.session?.kernel?.status === 'idle'")


def run_all(page, address, source):
    page.set_default_timeout(1000 * PATIENCE)
    page.set_viewport_size({"width": 1200, "height": 4000})
    page.goto(f"{address}/lab/workspaces/{source.stem}?token=test")
    page.wait_for_selector(".jp-Launcher")
    command(page, "docmanager:open", path=f"notebooks/{source.name}", factory="Notebook")
    idle(page)
    command(page, "notebook:run-all-cells")


def saving_changes_nothing(page, source):
    before, written = source.read_bytes(), source.stat().st_mtime_ns
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")  # what autosave calls
    return source.stat().st_mtime_ns > written and source.read_bytes() == before


def test_an_explorer_trains_live_and_its_source_stays_as_it_was(page, address, project, store):
    source = project / "notebooks" / "live.py"
    text = notebooks.locate("trades_explorer").read_text("utf-8")
    source.write_text(text.replace("train = True", "train = False"), "utf-8")
    run_all(page, address, source)
    page.get_by_text("From nothing").wait_for()
    page.wait_for_selector("img[alt*='λ = 3, ε = 0.06']")
    before = len(list(store.root.glob("results/*.json")))
    page.locator(".noUi-handle").nth(1).press("ArrowLeft")
    page.get_by_text("Working…").wait_for()
    page.wait_for_selector("img[alt*='λ = 3, ε = 0.05']")
    assert len(list(store.root.glob("results/*.json"))) == before + 2  # a model and its attack
    assert page.locator(".jp-mod-error, [data-mime-type*=stderr]").count() == 0 and saving_changes_nothing(page, source)


def test_an_early_interrupt_breaks_nothing_and_a_later_one_saves(page, address, project, store):
    folder = project / "notebooks"
    header = notebooks.locate("hard_mining").read_text("utf-8").split("\n# %%")[0]
    (source := folder / "grid.py").write_text(header + GRID)
    (folder / "heavy.py").write_text(HEAVY)
    run_all(page, address, source)
    wait_for((folder / "importing").exists)
    page.evaluate(f"{SESSION}.session.kernel.interrupt()")
    (folder / "interrupted").touch()
    stopped = page.locator("[data-mime-type*=stderr]", has_text="KeyboardInterrupt")
    stopped.wait_for()
    assert (folder / "imported").exists()

    idle(page)
    command(page, "notebook:run-all-cells")
    page.get_by_text("Run 2 of 3").wait_for()
    page.locator(".jupyter-widgets", has_text="Training").last.wait_for()
    page.evaluate(f"{SESSION}.session.kernel.interrupt()")
    stopped.wait_for()
    (checkpoint,) = store.root.glob("checkpoints/*/*")
    assert weights.load(checkpoint)[1]["done"] > 0 and not store.failures() and saving_changes_nothing(page, source)


@pytest.mark.parametrize("name", notebooks.names())
def test_every_notebook_is_saved_as_it_was_read(name, project):
    """Through JupyterLab's own file manager, with the metadata that it adds."""
    from jupyter_client.kernelspec import get_kernel_spec

    pytest.importorskip("jupyterlab")
    manager, path = jupytext.TextFileContentsManager(root_dir=str(project)), f"notebooks/{name}.py"
    manager.notary.data_dir, manager.notary.db_file = str(project), ":memory:"
    model = manager.get(path, type="notebook")
    kernel = {"name": "python3", "language": "python", "display_name": get_kernel_spec("python3").display_name}
    model["content"].metadata.update(kernelspec=kernel, language_info={"name": "python", "version": "3.11"})
    for cell in model["content"].cells:
        cell.metadata.update(editable=True, slideshow={"slide_type": ""}, scrolled=True)
    manager.save(model, path)
    assert (project / path).read_text("utf-8") == notebooks.locate(name).read_text("utf-8")


@pytest.mark.parametrize("name", notebooks.names())
def test_every_notebook_imports_rctlib_first(name):
    """From then on, an interrupt waits for imports."""
    tree = ast.parse(notebooks.locate(name).read_text("utf-8"))
    imports = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
    packages = ((getattr(node, "module", None) or node.names[0].name).split(".")[0] for node in imports)
    assert next(package for package in packages if package not in sys.stdlib_module_names) == "rctlib"
