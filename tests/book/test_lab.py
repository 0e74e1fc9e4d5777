"""The notebooks in JupyterLab, in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from rctlib.book import notebooks

pytestmark = pytest.mark.xdist_group("book")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the path")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page = browser.new_page()
    page.outside = []
    page.route(
        lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1",
        lambda route: (page.outside.append(route.request.url), route.abort()),
    )
    yield page
    page.close()


def test_an_explorer_trains_live_in_jupyterlab(page, store, tmp_path):
    pytest.importorskip("jupyterlab")
    shutil.copy(notebooks.locate("trades_explorer"), tmp_path)
    source = tmp_path / "trades_explorer.py"
    source.write_text(source.read_text("utf-8").replace("train = True", "train = False"), "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        "--no-browser",
        "--allow-root",
        "--IdentityProvider.token=test",
        "--expose-app-in-browser",
    ]
    options += [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    private = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")}
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=os.environ | private)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        page.set_default_timeout(120_000)
        page.set_viewport_size({"width": 1200, "height": 4000})
        page.goto(f"http://127.0.0.1:{port}/lab?token=test")
        page.wait_for_selector(".jp-Launcher")
        page.evaluate(
            "options => { jupyterapp.commands.execute('docmanager:open', options) }",
            {"path": source.name, "factory": "Notebook"},
        )
        page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext?.session?.kernel?.status === 'idle'")
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.wait_for_selector("img[alt*='λ = 3, ε = 0.06']")
        before = len(list(store.root.glob("results/*.json")))
        page.locator(".noUi-handle").nth(1).press("ArrowRight")
        page.wait_for_selector("img[alt*='λ = 3, ε = 0.08']")
        assert (
            len(list(store.root.glob("results/*.json"))) == before + 1
            and page.locator(".jp-mod-error, [data-mime-type*=stderr]").count() == 0
        )
    finally:
        server.terminate()
        server.wait()
