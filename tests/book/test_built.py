"""The built book, in Chromium, with every outside request blocked."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

from rctlib.book import notebooks, readme
from rctlib.support import files


def test_every_notebook_trains_at_smoke_and_the_book_builds(rct, store, tmp_path):
    rct("book", "--profile", "smoke", "--out", tmp_path / "html")
    for name in notebooks.names():
        html = (tmp_path / "html" / "book" / f"{name}.html").read_text("utf-8")
        assert "data:image/png" in html and "not a result" in html and "All are stored." in html, name
    assert not store.failures()


def test_a_folder_of_other_files_is_not_written_to(rct, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert "holds something other" in rct("book", "--out", tmp_path, check=False).stderr
    assert (tmp_path / "index.html").read_text() == "mine"


def test_the_readme_has_the_books_claims(book):
    summary = json.loads((files.PROJECT / "book" / "generated" / "summary.json").read_bytes())
    shown = readme.BLOCK.search((files.PROJECT / "README.md").read_text("utf-8"))[0]
    assert shown == readme.block(summary), "run `make readme`"


def test_pages_are_whole_clean_and_self_contained(book, page):
    failed = []
    page.on("requestfailed", lambda request: failed.append(request.url))
    pages = sorted((book / "book").rglob("*.html"))
    assert len(pages) > len(notebooks.names())
    for path in pages:
        source = path.read_text("utf-8")
        assert len(source) < 5e6, path
        for unwanted in (
            "injected-parameters",
            "output stderr",
            "output stream",
            "Traceback",
            str(files.PROJECT),
            str(book.parent),
        ):
            assert unwanted not in source, (path, unwanted)
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_function("[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))")
        assert page.locator("mjx-merror, article img:not([alt])").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, path
        for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"):
            if (url := urlsplit(link)).scheme == "file":
                target = Path(unquote(url.path))
                assert target.exists() and (
                    not url.fragment or f'id="{unquote(url.fragment)}"' in target.read_text("utf-8")
                ), (path, link)
    assert page.outside == failed == []


def test_the_menu_leads_to_a_chapter_on_a_phone(book, page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto((book / "book" / "index.html").as_uri())
    page.locator(".bd-header-article .primary-toggle").click()
    page.locator(".bd-docs-nav").get_by_role("link", name="Errata and departures").click()
    assert page.url.endswith("errata.html")
