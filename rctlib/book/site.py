"""A Sphinx extension: only the contents' files are pages, each links to its source, and tables fit a phone."""

import html
from pathlib import Path
from typing import Any

from docutils import nodes

from rctlib.support import files

PHONE = 60  # characters across a table that still fits one


def _pages(app: Any, config: Any) -> None:
    """Whatever else lies in a clone, such as the notebook of a chapter that has gone, is left alone."""
    config.include_patterns = [f"{page}.{suffix}" for page in config.external_site_map for suffix in ("md", "ipynb")]


def _source(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    if doctree is None:
        return
    source = built = context["sourcename"]
    links = {}
    if built.endswith(".ipynb"):
        source, links = f"notebooks/{Path(built).stem}.py", {"with its outputs": f"_sources/{built}"}
        files.write(Path(app.outdir, "_sources", source), (files.PROJECT / source).read_bytes())
    links = {text: context["pathto"](path, 1) for text, path in ({source: f"_sources/{source}"} | links).items()}
    if url := (theme := app.config.html_theme_options)["repository_url"]:
        links["in the repository"] = (
            f"{url.rstrip('/').removesuffix('.git')}/blob/{theme['repository_branch']}/{source}"
        )
    anchors = [f'<a href="{html.escape(address)}">{html.escape(text)}</a>' for text, address in links.items()]
    context["body"] += f'<p class="page-source">Source of this page: {" · ".join(anchors)}</p>'


def _tables(app: Any, doctree: Any, page: str) -> None:
    """Mark the tables that are too wide for a phone, and give each cell its heading for the list that they become."""
    for table in doctree.findall(nodes.table):
        head, *rows = table.findall(nodes.row)
        widths = [max(len(cell.astext()) for cell in column) for column in zip(head, *rows, strict=True)]
        if sum(widths) > PHONE:
            table["classes"].append("stacked")
            for row in rows:
                for title, cell in zip(head[1:], row[1:], strict=True):
                    if title.astext() and cell.astext():
                        cell.insert(0, nodes.inline(text=f"{title.astext()}: ", classes=["heading"]))


def setup(app: Any) -> dict[str, bool]:
    """What Sphinx calls."""
    app.connect("config-inited", _pages, priority=950)  # once the contents have been read
    app.connect("doctree-resolved", _tables)
    app.connect("html-page-context", _source)
    return {"parallel_read_safe": True}
