"""The built book and a browser. Tests that use them share one worker, so that the book is built once."""

import shutil
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import pytest

from rctlib.support import files


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"book", "browser"} & set(item.fixturenames) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("book"))


def _installed(folder):
    """The project as a wheel, unpacked."""
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, files.PROJECT]
    subprocess.run(command, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="session")
def book(rct, tmp_path_factory):
    """The HTML folder, built by the installed wheel from its shipped records, with no data set."""
    folder = tmp_path_factory.mktemp("book")
    site = _installed(folder)
    rct("book", "--out", "html", cwd=folder, PYTHONPATH=site, RCT_RUNS=folder / "runs", RCT_DATA=folder / "data")
    return folder / "html"


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the path")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab that blocks outside requests and lists them in `outside`. `errors` has what went wrong in it."""
    page = browser.new_page()
    page.outside, page.errors = [], []
    page.route(
        lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1",
        lambda route: (page.outside.append(route.request.url), route.abort()),
    )
    page.on("pageerror", lambda error: page.errors.append((page.url, error.message)))
    page.on("console", lambda message: message.type == "error" and page.errors.append((page.url, message.text)))
    page.on("requestfailed", lambda request: page.errors.append((page.url, request.url)))
    yield page
    page.close()
