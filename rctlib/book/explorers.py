"""Sliders over plots: ipywidgets under a kernel, and plain HTML over ready frames in the book.

What all frames share is drawn once. A frame is only the transparent layer that lies on it, which keeps pages small.
"""

import html
import itertools
import json
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import HTML, display
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from rctlib.book import figures, gallery, tables
from rctlib.book.study import Study
from rctlib.support import images

LINES: dict[str, Any] = {"palette": "viridis", "marker": "o", "sort": False, "errorbar": None}  # for `sns.lineplot`
RING: dict[str, Any] = {"color": "#d55e00", "marker": "o", "markersize": 13, "fillstyle": "none", "mew": 2.2}
Frame = Callable[[Sequence[Any], bool], str]

_STYLE = """
.explorer label { display: flex; gap: 0.75rem; align-items: center; max-width: 26rem; margin: 0.3rem auto; }
.explorer label span { width: 4.5rem; text-align: right; }
.explorer input { flex: 1; min-width: 0; }
.explorer output { width: 5rem; }
"""
# Runs in the page when a slider moves: update its label, and show the frame that the sliders name.
_ON_INPUT = """
const sliders = [...this.querySelectorAll('input')];
for (const s of sliders) s.nextElementSibling.value = s.ariaValueText = JSON.parse(s.dataset.labels)[s.value];
const key = sliders.map(s => s.value).join();
for (const frame of this.querySelectorAll('[data-frame]')) frame.hidden = frame.dataset.frame !== key;
"""


def label(value: float | str) -> str:
    """A slider's value: as n/255 where that is exact and a short decimal is not."""
    if isinstance(value, str):
        return value
    exact = abs(float(f"{value:g}") - value) < 1e-12
    return f"{round(value * 255)}/255" if not exact and abs(value * 255 - round(value * 255)) < 1e-6 else f"{value:g}"


def stops(study: Study, *sliders: list[float]) -> list[list[float]]:
    """The sliders' values. `smoke` only tests the code, so of the book's own it keeps the first and the last."""
    quick = study.profile.name == "smoke" and not study.changed
    return [[slider[0], slider[-1]] if quick else slider for slider in sliders]


def percent(share: float) -> str:
    """A share, for a line of text."""
    return "(no result)" if math.isnan(share) else f"{share:.1%}"


def tabulate(shares: pd.DataFrame, caption: str) -> None:
    """Show a grid too small for sliders. `shares` is indexed by its two settings; a cell joins its columns."""
    cells = shares.map(percent).agg(" · ".join, axis=1).unstack(sort=False)
    cells = cells.rename(index=lambda row: f"{cells.index.name} = {label(row)}").add_prefix(f"{cells.columns.name} = ")
    display(HTML(cells.to_html(index_names=False, border=0) + figures.caption(caption)))


def panels(count: int) -> list[Axes]:
    """Plots of a card's width, which lie side by side where there is room."""
    return [Figure((gallery.WIDTH / 100, 3), dpi=170, layout="constrained").add_subplot() for _ in range(count)]


class _Panel:
    """A plot as it stands, and the layers that are drawn on it afterwards."""

    def __init__(self, ax: Axes) -> None:
        assert isinstance(ax.figure, Figure)
        if ax.get_legend():
            tight = {"columnspacing": 0.7, "handlelength": 1.2, "handletextpad": 0.3, "fontsize": 8}
            sns.move_legend(ax, "lower right", bbox_to_anchor=(1.03, 0.98), ncols=5, **tight)
        self.ax, self.canvas, self.own = ax, FigureCanvasAgg(ax.figure), set(ax.get_children())

    def _pixels(self) -> Image.Image:
        return Image.fromarray(np.array(self.canvas.buffer_rgba()))

    def _added(self) -> list[Artist]:
        return sorted((artist for artist in self.ax.get_children() if artist not in self.own), key=Artist.get_zorder)

    def freeze(self) -> None:
        """Fix the axes, and draw what all frames share."""
        for artist in self._added():
            artist.remove()
        self.canvas.draw()
        self.ax.set_autoscale_on(False)
        self.background = self._pixels()

    def layer(self, *, whole: bool) -> str:
        """The address of what has been drawn since the last layer: alone, or `whole` with its background."""
        renderer = self.canvas.get_renderer()
        renderer.clear()
        for artist in self._added():
            artist.draw(renderer)
            artist.remove()
        return _source(Image.alpha_composite(self.background, self._pixels()) if whole else self._pixels())


def _source(image: Image.Image) -> str:
    opaque = image.getchannel("A").getextrema()[0] == 255
    return images.address((image.convert("RGB") if opaque else image).quantize(256))


def stored(rows: pd.DataFrame, controls: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """The controls, less the stops that lack a run. The emptiest goes first, until no position has a hole."""
    left = {name: list(options) for name, options in controls.items()}
    names = [name for name in controls if name in rows] if "status" in rows else []
    holes = ~rows.status.isin(tables.FINISHED) if names else pd.Series(dtype=bool)
    while holes.any():
        shares = {name: holes.groupby(rows[name].map(label)).mean() for name in names}
        name = max(names, key=lambda name: shares[name].max())
        worst = shares[name].idxmax()
        left[name] = [stop for stop in left[name] if label(stop) != worst]
        holes = holes[rows[name].map(label)[holes.index] != worst]
    return left


def explore(
    present: Callable[..., str | HTML],
    axes: Sequence[Axes],
    controls: Mapping[str, Sequence[Any]],
    rows: pd.DataFrame,
    *,
    alt: str,
    caption: str,
    live: Mapping[str, Iterable[float]] | None = None,
) -> None:
    """Show `axes` under one slider for each control, starting from their middle values.

    `present(*values)` marks the present point on the axes, and returns a line of text about it, or cards.
    A control that is named after a column of the runs in `rows` has only the stops that are stored. Under a kernel,
    with `live`, it has them all and those values too, and `present` computes what is asked for.
    """
    if figures.static() or not live:
        controls = stored(rows, controls)
    if not all(controls.values()):
        return figures.absent(caption)
    start = [options[len(options) // 2] for options in controls.values()]
    canvases = [_Panel(ax) for ax in axes]
    present(*start)  # it may set limits and labels
    for plot in canvases:
        plot.freeze()
    caption = figures.caption(caption, figures.downloads("explorer", rows, *(plot.canvas.figure for plot in canvases)))

    def frame(values: Sequence[Any], whole: bool) -> str:
        said = present(*values)
        text = html.escape(f"{alt} ({', '.join(f'{n} = {label(v)}' for n, v in zip(controls, values, strict=True))})")
        style = f"width:{gallery.WIDTH}px;max-width:100%;margin:0;border-radius:8px"
        cards = [
            HTML(f'<img class="dark-light layer{i}" src="{plot.layer(whole=whole)}" alt="{text}" style="{style}">')
            for i, plot in enumerate(canvases)
        ]
        if isinstance(said, HTML):
            return str(gallery.sheet(said, *cards).data)
        lines = html.escape(said).replace("\n", "<br>")
        return f'<p style="margin:8px 0;text-align:center">{lines}</p>{gallery.sheet(*cards).data}'

    if figures.static():
        display(HTML(_page(frame, canvases, controls, start) + caption))
    else:
        more = {name: sorted({*options, *live[name]}) for name, options in controls.items() if live and name in live}
        display(_widget(frame, {**controls, **more}, start, caption))


def _widget(frame: Frame, controls: Mapping[str, Sequence[Any]], start: Sequence[Any], caption: str) -> Any:
    import ipywidgets

    sliders = [
        ipywidgets.SelectionSlider(
            options=[(label(stop), stop) for stop in options], value=value, description=name, continuous_update=False
        )
        for (name, options), value in zip(controls.items(), start, strict=True)
    ]
    status, shown = ipywidgets.Label(), ipywidgets.HTML(frame(start, True))

    def update(_: object) -> None:
        status.value, shown.value = "Working…", f'<div style="opacity:0.35">{shown.value}</div>'
        try:
            shown.value, status.value = frame([slider.value for slider in sliders], True), ""
        except (Exception, KeyboardInterrupt) as error:  # a callback's traceback would be seen by no one
            status.value = f"Stopped: {error!r}"

    for slider in sliders:
        slider.observe(update, "value")
    parts = [*sliders, status, shown, ipywidgets.HTML(caption)]
    return ipywidgets.VBox(parts, layout={"align_items": "center"})


def _page(frame: Frame, plots: list[_Panel], controls: Mapping[str, Sequence[Any]], start: Sequence[Any]) -> str:
    parts = []
    for (name, options), value in zip(controls.items(), start, strict=True):
        parts.append(
            f'<label><span>{html.escape(name)}</span> <input type="range" autocomplete="off" min="0" '
            f'max="{len(options) - 1}" value="{options.index(value)}" '
            f'data-labels="{html.escape(json.dumps([label(stop) for stop in options]))}">'
            f"<output>{html.escape(label(value))}</output></label>"
        )
    for choice in itertools.product(*map(enumerate, controls.values())):
        positions, values = zip(*choice, strict=True)
        first = list(values) == start  # whole, because a notebook that is not trusted loses its style sheets
        parts.append(f'<div data-frame="{",".join(map(str, positions))}"{" hidden" * (not first)}>')
        parts.append(f"{frame(values, first)}</div>")
    backgrounds = [_source(plot.background) for plot in plots]
    own = f"explorer{zlib.crc32(''.join(backgrounds).encode())}"
    style = "".join(
        f".{own} img.layer{i} {{ background: url({address}) 0 0 / 100% 100% !important; }}"
        for i, address in enumerate(backgrounds)
    )
    script = html.escape(_ON_INPUT)
    return f'<div class="explorer {own}" oninput="{script}"><style>{_STYLE}{style}</style>{"".join(parts)}</div>'
