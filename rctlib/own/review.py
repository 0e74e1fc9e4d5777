"""A widget to look through the doubtful labels of `labels.csv`, and correct them."""

import html
import io
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from rctlib.book import figures
from rctlib.own import folders, labelfile
from rctlib.support import images

SIDE = 140  # of a thumbnail, in pixels
NONE = "(leave out)"


def _confidence(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))  # as some spreadsheets save it
    except ValueError:
        return 0


class Review(widgets.VBox):  # type: ignore[misc]
    """Page through the pool of `folder`, least certain label first. It needs a running kernel.

    Each choice is saved at once in the CSV file `labels`, which is read anew for it, so that edits made
    elsewhere are kept. Saved rows are marked in a column `checked`, and come last the next time.
    """

    def __init__(self, folder: Path | str, labels: Path | str = "labels.csv", *, per_page: int = 12) -> None:
        labelled, self.pool = folders.layout(Path(folder))
        self.path, self.classes, self.per_page, self.page = Path(labels), labelled.classes, per_page, 0
        rows = labelfile.cells(self.path, self.pool.names)
        if not rows:
            raise ValueError(f"{labels} lists no unlabelled image of {folder}")
        self.order = sorted(
            rows, key=lambda i: (bool(rows[i].get("checked")), _confidence(rows[i].get("confidence", "")))
        )
        self.unsaved: dict[int, dict[str, str]] = {}
        self.tiles, self.status = widgets.HBox(layout={"flex_flow": "row wrap"}), widgets.HTML()
        self.back, self.accept, self.skip = (
            widgets.Button(description=text, layout={"width": "auto"})
            for text in ("Back", "These are right: next page", "Skip this page")
        )
        self.back.on_click(lambda _: self._turn(-1))
        self.skip.on_click(lambda _: self._turn(1))
        self.accept.on_click(lambda _: self._turn(1) if self._save({i: {} for i in self.shown}) else None)
        super().__init__([self.tiles, widgets.HBox([self.back, self.accept, self.skip]), self.status])
        self._turn(0)

    @property
    def shown(self) -> list[int]:
        """The images on this page, by their place in the pool."""
        return self.order[self.page * self.per_page :][: self.per_page]

    def _tile(self, i: int, row: dict[str, str]) -> Any:
        picture = images.read(self.pool.paths[i])
        picture.thumbnail((2 * SIDE, 2 * SIDE))
        picture.save(buffer := io.BytesIO(), "png")
        size = {"width": f"{SIDE}px", "height": f"{SIDE}px", "object_fit": "contain"}
        label = labelfile.named(row["label"], self.classes)
        options = [(name or NONE, name) for name in dict.fromkeys(["", *self.classes, label])]
        menu = widgets.Dropdown(options=options, value=label, layout={"width": f"{SIDE}px"})
        menu.observe(partial(self._choose, i), "value")
        words = "<br>".join(html.escape(row[key]) for key in ("path", "confidence", "note") if row.get(key))
        caption = widgets.HTML(f'<div style="font-size:11px;line-height:1.2;overflow-wrap:anywhere">{words}</div>')
        parts = [widgets.Image(value=buffer.getvalue(), layout=size), menu, caption]
        return widgets.VBox(parts, layout={"width": f"{SIDE + 12}px"})

    def __repr__(self) -> str:
        return f"<Review of {len(self.order):,} labels>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """The widget or, for a page that is read without a kernel, a still of it."""
        if not figures.static():
            return super()._repr_mimebundle_(**options)
        tiles = ""
        for i, tile in zip(self.shown, self.tiles.children, strict=False):
            (picture := images.read(self.pool.paths[i])).thumbnail((SIDE, SIDE))
            label, caption = html.escape(tile.children[1].label), tile.children[2].value
            tiles += (
                f'<div><img class="dark-light" src="{images.address(picture, "jpeg")}" alt="{label}" '
                f'style="display:block;width:100%;aspect-ratio:1;object-fit:contain;margin:0">'
                f'<select disabled style="width:100%"><option>{label}</select>{caption}</div>'
            )
        grid = "display:grid;grid-template-columns:repeat(auto-fill,minmax(100px,1fr));gap:10px"
        note = figures.caption("A still of the first page. In Jupyter the menus work, and buttons turn the pages.")
        return {"text/html": f'<div style="{grid}">{tiles}</div>{note}'}

    def _choose(self, i: int, change: dict[str, Any]) -> None:
        self.unsaved[i] = {"label": change["new"]}
        self._save({})

    def _save(self, rows: dict[int, dict[str, str]]) -> bool:
        """Write these rows, and any that could not be written before. An error in a callback would go unseen."""
        self.unsaved = rows | self.unsaved
        try:
            labelfile.amend(
                self.path, self.pool.names, {i: row | {"checked": "checked"} for i, row in self.unsaved.items()}
            )
        except (OSError, ValueError) as error:
            self._say(f"NOT SAVED: {error}. If a spreadsheet has the file open, close it. Then press any button.")
            return False
        self.unsaved = {}
        self._say(f"Saved in {self.path}.")
        return True

    def _say(self, news: str) -> None:
        self.status.value = html.escape(f"Page {self.page + 1} of {-(-len(self.order) // self.per_page)}. {news}")

    def _turn(self, step: int) -> None:
        if self.unsaved and not self._save({}):
            return
        page, self.page = self.page, max(0, min(self.page + step, (len(self.order) - 1) // self.per_page))
        try:
            rows = labelfile.cells(self.path, self.pool.names)
            old, self.tiles.children = self.tiles.children, [self._tile(i, rows[i]) for i in self.shown if i in rows]
        except (OSError, ValueError) as error:
            self.page = page
            return self._say(str(error))
        for widget in (part for tile in old for part in (*tile.children, tile)):
            widget.close()
        self._say(f"{sum(bool(row.get('checked')) for row in rows.values()):,} images are checked.")
