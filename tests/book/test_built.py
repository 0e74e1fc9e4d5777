"""The built book, in Chromium, with every outside request blocked."""

import csv
import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from rctlib.book import build, notebooks, readme, recorded
from rctlib.support import files

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
TYPESET = "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
# Whatever reaches beyond the window or is clipped by its own box. Only a table of data may scroll.
CUT_OFF = """[...document.querySelectorAll('article *')]
  .filter(e => e.checkVisibility() && !e.closest('mjx-container *, svg *, .dataframe'))
  .filter(e => !e.querySelector('.dataframe'))
  .filter(e => e.getBoundingClientRect().right > innerWidth + 1
    || (e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 1 && getComputedStyle(e).overflowX != 'visible'))
  .map(e => e.outerHTML.slice(0, 150))"""


def pages(book):
    return sorted((book / "book").rglob("*.html"))


def links(page, selector):
    return page.eval_on_selector_all(selector, "links => links.map(a => a.href)")


def local(link):
    return Path(unquote(urlsplit(link).path))


FEWER = {
    "annotator_comparison": {"datasets": ["cifar"], "network": "swift"},
    "final_accuracy": {"columns": [1, 4], "pools": [160], "network": "swift"},
    "label_accuracy_heatmap": {"losses": ["madry"], "network": "swift"},
    "label_ladder": {"losses": ["madry"], "network": "swift"},
    "total_variance": {"datasets": ["svhn"]},
}


@pytest.mark.parametrize("name", notebooks.names())
def test_every_notebook_trains_at_smoke(name, store, unshipped, tmp_path, monkeypatch):
    monkeypatch.setenv("RCT_STATIC", "1")  # running a notebook sets these two
    monkeypatch.setenv("RCT_PROGRESS", "terminal")
    parameters = {"profile": "smoke"} | FEWER.get(name, {})
    notebooks.execute(notebooks.locate(name), out := tmp_path / "out.ipynb", parameters, many=True)
    text = out.read_text("utf-8")
    assert "image/png" in text and not store.failures()
    assert name in recorded.names() or ("not a result" in text and "All are stored." in text)


def test_a_folder_of_other_files_is_not_written_to(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FileExistsError, match="holds something other"):
        build.build(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_repository_gets_links_and_a_chapter_that_has_gone_leaves_no_page(tmp_path):
    root, out = tmp_path / "root", tmp_path / "out"
    config = yaml.safe_load((files.PROJECT / "_config.yml").read_bytes())
    config["repository"]["url"] = "https://git.example.org/someone/book.git"
    config["sphinx"]["config"]["extensions"].remove("sphinx-mathjax-offline")
    shutil.copytree(files.PROJECT / "book", root / "book")
    (root / "book" / "generated" / "downloads").mkdir(parents=True, exist_ok=True)
    (root / "book" / "gone.ipynb").write_text("{}")
    (root / "_config.yml").write_text(yaml.safe_dump(config))
    (root / "_toc.yml").write_text("root: book/references")
    files.write(out / "book" / "gone.html", b"")
    build.render(root, out)
    assert [path.name for path in pages(out)] == ["references.html"]
    assert '"https://git.example.org/someone/book/blob/main/book/references.md"' in pages(out)[0].read_text("utf-8")


def test_an_installed_wheel_builds_every_page_and_writes_nothing_else(book):
    written = [*(files.PROJECT / "book").glob("*.md"), *(files.PROJECT / "book" / "manual").glob("*.md")]
    assert {path.stem for path in pages(book)} == {*notebooks.names(), *(path.stem for path in written)}
    assert not list((book.parent / "site").rglob("*.ipynb"))
    assert not (book.parent / "runs").exists() and not (book.parent / "data").exists()


def test_the_readme_has_the_books_answer():
    shown = readme.BLOCK.search((files.PROJECT / "README.md").read_text("utf-8"))[0]
    assert shown == readme.block([row for row in notebooks.claims() if row["headline"]]), "run `make readme`"


def test_the_first_screen_has_the_answer_and_its_figure(book, page):
    page.set_viewport_size(LAPTOP)
    page.goto((book / "book" / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 2400
    assert page.locator(".answer").inner_text().startswith("At our scale, the paper")
    figure = page.locator("svg.headline:visible")
    assert figure.evaluate("e => e.getBoundingClientRect().bottom") < LAPTOP["height"]
    assert figure.locator("a").count() == 8
    figure.locator("a text").last.click()
    assert page.locator("tbody:target .source").inner_text().startswith("H8")


def test_each_claim_leads_to_its_figure_its_runs_and_its_command(book, page):
    page.goto((book / "book" / "claims.html").as_uri())
    rows = list(csv.DictReader((book / "book" / "claims.csv").read_text("utf-8-sig").splitlines()))
    shown = page.evaluate(
        """Object.fromEntries([...document.querySelectorAll('.ledger tbody')].map(claim => [claim.id,
        [claim.querySelector('pre').textContent, ...[...claim.querySelectorAll('a')].map(a => a.href)]]))"""
    )
    assert len(shown) == len(rows) > 8
    for row in rows:
        command, chapter, *runs = shown[row["id"]]
        assert command.startswith(f"rct verify {row['runs']}" if runs else f"rct run {row['chapter']} ")
        assert local(chapter).stem == row["chapter"]
        assert {json.loads(local(run).read_bytes())["id"] for run in runs} == set(row["runs"].split())


def test_a_chapter_opens_with_its_verdicts(book, page):
    page.set_viewport_size(LAPTOP)
    page.goto((book / "book" / "annotator_comparison.html").as_uri())
    outcome = page.locator(".outcome")
    assert outcome.bounding_box()["y"] < LAPTOP["height"]
    for key in ("H5", "H6"):
        assert f"{key} is {page.locator(f'#{key} .verdict').inner_text()}" in outcome.inner_text()


def test_the_copy_button_copies_the_command(book, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto((book / "book" / "index.html").as_uri())
    page.locator(".copybtn").first.click()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("article pre").first.inner_text().strip()


def test_every_reference_has_a_link(book, page):
    page.goto((book / "book" / "references.html").as_uri())
    entries = (files.PROJECT / "book" / "references.bib").read_text("utf-8").count("\n@") + 1
    assert page.locator(".citation:has(a[href^=http])").count() == entries


def test_a_downloaded_notebook_has_its_pictures(book):
    cells = json.loads((book / "_sources" / "book" / "total_variance.ipynb").read_bytes())["cells"]
    pictures = [data for cell in cells for out in cell.get("outputs", ()) if "image/png" in (data := out["data"])]
    assert pictures and not any("text/html" in data for data in pictures)


def test_pages_hold_no_leftovers(book):
    unwanted = ["injected-parameters", "output std", "output stream", "Traceback", "executablebooks/jupyter-book"]
    for path in pages(book):
        source = path.read_text("utf-8")
        assert len(source) < 5e6, path
        assert not [text for text in (*unwanted, str(files.PROJECT), str(book.parent)) if text in source], path


def test_pages_are_whole_on_a_phone_in_the_dark_and_self_contained(book, page):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    targets = {}
    for path in pages(book):
        page.goto(path.as_uri())
        page.wait_for_function(TYPESET)
        page.eval_on_selector_all("article details", "all => all.forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.dataset.theme") == "dark"
        assert page.locator("mjx-merror, article img:not([alt])").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        assert page.evaluate(CUT_OFF) == [], path
        commands = page.locator("article pre", has_text=re.compile(r"^\s*(rct|make|conda|pip) "))
        assert commands.evaluate_all("all => all.every(pre => pre.nextElementSibling?.matches('.copybtn'))"), path
        assert local(links(page, ".page-source a")[0]).stem == path.stem
        targets |= dict.fromkeys(links(page, "a[href]:not([href^='data:'], [href^=http])"), path)
    for link, path in targets.items():
        assert local(link).exists(), (path, link)
        if fragment := unquote(urlsplit(link).fragment):
            assert f'id="{fragment}"' in local(link).read_text("utf-8"), (path, link)
    assert page.outside == page.errors == []


def test_the_menu_leads_to_a_chapter_on_a_phone(book, page):
    page.set_viewport_size(PHONE)
    page.goto((book / "book" / "index.html").as_uri())
    page.locator(".bd-header-article .primary-toggle").click()
    page.locator(".bd-docs-nav").get_by_role("link", name="Errata and departures").click()
    assert page.url.endswith("errata.html")
