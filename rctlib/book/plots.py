"""The book's one style, and what seaborn does not draw by itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from rctlib.book.intervals import DELTA

sns.set_theme(context="paper", style="whitegrid", font_scale=1.05, rc={"legend.frameon": False, "grid.color": "0.92"})

# Okabe and Ito's colours. A robust model has the colour and the marker of its annotator.
BLACK, ORANGE, SKY, GREEN, BLUE, RED, PINK = "#222222", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7"
GREY = "#777777"
METHODS = {
    "pre-determined": ("pre-determined", ORANGE, "s"),
    "self-training": ("self-training", GREEN, "v"),
    "vanilla-co-training": ("vanilla co-training", PINK, "^"),
    "deep-co-training": ("deep co-training", BLUE, "o"),
    "fixmatch": ("FixMatch*", RED, "D"),
    "pretrained": ("pretrained*†", GREY, "P"),
    "oracle": ("oracle", BLACK, "X"),
    "RST": ("RST", ORANGE, "s"),
    "RCT": ("RCT", BLUE, "o"),
    "madry": ("Madry", "#332288", "o"),
    "trades": ("TRADES", RED, "s"),
    "uniform": ("uniform sampling", GREY, "s"),
    "priority": ("priority queue", "#882255", "o"),
    "laptop": ("laptop", BLACK, "o"),
    "gpu": ("gpu", RED, "s"),
}
NAMES = {"cnn13": "CNN13", "resnet10": "ResNet10", "strong": "strong attack"}
# For whatever has no colour of its own.
SPARE = ["#44AA99", "#882255", "#999933", "#332288", "#8C510A", SKY, "#AA4499", "#117733"]


def label(name: object) -> str:
    """How a method, a network or an attack is written in a figure."""
    text = str(name)
    return METHODS[text][0] if text in METHODS else NAMES.get(text, text.replace("pgd-", "PGD-"))


def colours(names: Iterable[Any]) -> dict[Any, str]:
    """A palette: the book's colour for each name that has one, and a spare for each of the others."""
    distinct = list(dict.fromkeys(names))
    others = [name for name in distinct if name not in METHODS]
    return {n: METHODS[n][1] if n in METHODS else SPARE[others.index(n) % len(SPARE)] for n in distinct}


def drawable(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows for seaborn, which refuses a column without any value but draws nothing for an infinite one."""
    return rows.assign(**{str(name): np.inf for name in rows if rows[name].isna().all()})


def marks(rows: pd.DataFrame, column: str = "method") -> dict[str, Any]:
    """Options for `sns.relplot`: a colour and a marker for each value of `column`."""
    markers = {n: METHODS[n][2] if n in METHODS else "hp<>*d"[i % 6] for i, n in enumerate(rows[column].unique())}
    series = {"hue": column, "style": column, "palette": colours(rows[column]), "markers": markers}
    return series | {"facet_kws": {"sharex": False, "sharey": False}}


def lines(rows: pd.DataFrame, column: str = "method") -> dict[str, Any]:
    """As `marks`, joined by a line in a band from the lowest seed to the highest."""
    return marks(rows, column) | {"kind": "line", "dashes": False, "errorbar": ("pi", 100)}


def dots(rows: pd.DataFrame, column: str) -> dict[str, Any]:
    """Options for `sns.catplot`: a dot for each run, coloured by `column`."""
    legend = column != "method" and bool(rows.accuracy.count())  # seaborn fails on a legend without dots
    series = {"hue": column, "palette": colours(rows[column]), "legend": legend}
    return series | {"formatter": label, "jitter": False, "alpha": 0.8, "sharex": False}


def panels(rows: int, columns: int, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, and its panels row by row."""
    figure = Figure((min(8.0, 1.5 + 3.5 * columns), height * rows + 0.4), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _panels(drawn: Any) -> list[Axes]:
    return [drawn] if isinstance(drawn, Axes) else list(drawn.axes.flat)


def percent(drawn: Any, title: str, axis: str = "y") -> None:
    """Name an axis of a panel, or of each panel of a seaborn grid, and write its shares in percent."""
    for ax in _panels(drawn):
        scale = getattr(ax, f"{axis}axis")
        scale.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        scale.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
        scale.set_label_text(title)


def ticks(drawn: Any, title: str) -> None:
    """Name the horizontal axis of a panel, or of each panel of a grid, and mark it where its lines have points."""
    for ax in _panels(drawn):
        marks = sorted({x for line in ax.lines for x in np.asarray(line.get_xdata(), float) if np.isfinite(x)})
        ax.set_xticks(marks, [f"{x / 1000:g}k" if x >= 1000 and not x % 1000 else f"{x:g}" for x in marks])
        ax.set_xticks([], minor=True)
        ax.set_xlabel(title)


def colour_bar(ax: Axes) -> dict[str, Any]:
    """Options for `sns.heatmap`: a colour bar in percent that stays beside its panel in any layout."""
    return {"cbar_ax": ax.inset_axes((1.03, 0, 0.05, 1)), "cbar_kws": {"format": "{x:g}%", "ticks": MaxNLocator(4)}}


def filled(ax: Axes) -> bool:
    """Whether a panel has any data in it."""
    return bool(np.isfinite(ax.dataLim.get_points()).all())


def empty(ax: Axes) -> None:
    """Say that a panel has nothing to show."""
    ax.text(0.5, 0.5, "not run", transform=ax.transAxes, ha="center", va="center", color=GREY, style="italic")
    ax.set(xticks=[], yticks=[])


def intervals(gaps: pd.DataFrame, y: str, col: str, hue: str, xlabel: str) -> Figure:
    """Differences from `Study.gaps`, each a dot on its 95% interval, or hollow without one. The band is ±δ."""
    places, palette = list(gaps[y].unique()), colours(gaps[hue])
    height = 0.9 + 0.13 * len(places) * (1.5 + len(palette))
    figure, axes = panels(1, max(1, gaps[col].nunique()), height)
    for ax, (title, rows) in zip(axes, gaps.groupby(col, sort=False), strict=False):
        ax.axvspan(-100 * DELTA, 100 * DELTA, color="0.92", linewidth=0)
        ax.axvline(0, color=GREY, linewidth=1)
        for i, (name, colour) in enumerate(palette.items()):
            own = rows[rows[hue] == name]
            at = own[y].map(places.index) + 0.7 * ((i + 0.5) / len(palette) - 0.5)
            ax.hlines(at, own.low, own.high, color=colour, linewidth=1.5)
            fill = np.where(own.low.isna(), "white", colour)
            ax.scatter(own.estimate, at, facecolors=fill, edgecolors=colour, marker="osD^v"[i % 5], zorder=3)
            ax.plot([], [], color=colour, marker="osD^v"[i % 5], label=label(name))
        ax.set_yticks(range(len(places)), [label(place) for place in places])
        ax.set(ylim=(len(places) - 0.5, -0.5), title=label(title), xlabel=xlabel)
        ax.tick_params(labelleft=ax is axes[0])
        ax.grid(False, axis="y")
        ax.sharex(axes[0])
    axes[0].autoscale(axis="x")
    figure.legend(*axes[0].get_legend_handles_labels())
    return figure


def _lay_out(figure: Figure, width: float, height: float, columns: int) -> Figure:
    """Size the figure, with its legend in so many `columns` above the panels."""
    for legend in figure.legends[:]:
        legend.remove()
        if labels := [label(text.get_text()) for text in legend.get_texts()]:
            handles = [handle for handle in legend.legend_handles if handle]
            figure.legend(handles, labels, loc="outside upper center", ncols=columns)
            height += 0.22 * -(-len(labels) // columns)
    figure.set_size_inches(width, height)
    figure.set_layout_engine(ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.06))
    return figure


def _shape(figure: Figure) -> tuple[int, int]:
    spec = figure.axes[0].get_subplotspec()
    return spec.get_gridspec().get_geometry() if spec else (1, 1)


def finish(drawn: Any) -> Figure:
    """Fit a figure or a seaborn grid to the page, and mark the panels that have nothing in them."""
    figure: Figure = drawn.figure
    pyplot.close(figure)  # or Jupyter would show it a second time
    if isinstance(drawn, sns.FacetGrid):
        drawn.set_titles(row_template="{row_name}", col_template="{col_name}")
    for ax in figure.axes:
        ax.set_title(label(ax.get_title()))
        if not (filled(ax) or ax.texts):
            empty(ax)
    return _lay_out(figure, min(8.0, 2 + 3.5 * _shape(figure)[1]), figure.get_figheight(), 4)


def stacked(figure: Figure) -> Figure:
    """Rearrange a figure's panels into one column for a phone, each with the labels that it shared."""
    height, axes = figure.get_figheight() / _shape(figure)[0], figure.axes
    xlabel, ylabel = (max(map(get, axes)) for get in (Axes.get_xlabel, Axes.get_ylabel))
    grid = figure.add_gridspec(len(axes), 1)
    for row, ax in enumerate(axes):
        ax.set_subplotspec(grid[row])
        ax.set_xlabel(ax.get_xlabel() or xlabel, visible=True)
        ax.set_ylabel(ax.get_ylabel() or ylabel, visible=True)
        ax.tick_params(labelleft=True, labelbottom=True)
    return _lay_out(figure, 4, min(height, 4.5) * len(axes), 2)


def plane(ax: Axes, stored: dict[str, list[float]], title: str, *, both: bool = False, boxes: float = 0) -> None:
    """A 2-D toy's decision regions and points: with `both` the peer's boundary too, with `boxes` their ε-balls."""
    ax.set(xlim=(0, 1), ylim=(0.12, 0.88), xticks=[0, 0.5, 1], yticks=[0.25, 0.5, 0.75], aspect="equal", title=title)
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    ax.grid(False)
    if not stored:
        return empty(ax)
    side = np.linspace(0, 1, round(len(stored["boundary1"]) ** 0.5))
    for name, style in [("boundary1", "-"), ("boundary2", "--")][: 1 + both]:
        share = np.reshape(stored[name], (len(side), -1)).T
        if name == "boundary1":
            ax.contourf(side, side, share, [-1, 50, 101], colors=[SKY, ORANGE], alpha=0.15)
        ax.contour(side, side, share, [50], colors=BLACK, linestyles=style, linewidths=1.3)
    ax.scatter(stored["pool_x1"], stored["pool_x2"], s=4, color=GREY, linewidths=0)
    for label, (colour, marker) in enumerate([(BLUE, "o"), (RED, "^")]):
        own = np.array(stored["labelled_y"]) == label
        x1, x2 = (np.array(stored[f"labelled_x{axis}"])[own] for axis in (1, 2))
        for corner in zip(x1 - boxes, x2 - boxes, strict=True) if boxes else ():
            ax.add_patch(
                Rectangle(corner, 2 * boxes, 2 * boxes, fill=False, edgecolor=colour, alpha=0.35, linewidth=0.6)
            )
        ax.scatter(x1, x2, s=60 if len(own) < 20 else 16, color=colour, marker=marker, edgecolors="white", zorder=3)
