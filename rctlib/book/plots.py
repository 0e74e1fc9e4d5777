"""The book's one style, and the few kinds of panel that its figures are made of."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from rctlib import catalogue
from rctlib.book.verdicts import Gap
from rctlib.runs.spec import Robust

sns.set_theme(context="paper", style="whitegrid", font_scale=1.05, rc={"legend.frameon": False, "grid.color": "0.92"})

# Okabe and Ito's colours. A robust model has the colour and the marker of its annotator.
BLACK, ORANGE, SKY, GREEN, BLUE, RED, PINK = "#222222", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7"
GREY = "#777777"
METHODS = {
    "pre-determined": ("pre-determined", ORANGE, "s"),
    "self-training": ("self-training", RED, "v"),
    "vanilla-co-training": ("vanilla co-training", SKY, "^"),
    "deep-co-training": ("deep co-training", BLUE, "o"),
    "cross-entropy": ("deep, cross-entropy", "#332288", "p"),
    "same updates": ("deep, same updates", BLUE, "o"),
    "same epochs": ("deep, same epochs", "#332288", "p"),
    "fixmatch": ("FixMatch*", GREEN, "D"),
    "pretrained": ("pretrained*†", PINK, "P"),
    "oracle": ("oracle", BLACK, "X"),
    "RST": ("RST", ORANGE, "s"),
    "RCT": ("RCT", BLUE, "o"),
    "RCT, same λ": ("RCT, same λ", BLUE, "o"),
    "RCT, Madry": ("RCT, Madry", BLUE, "o"),
    "no attack": ("no attack", GREY, "o"),
    "pgd-5": ("paper's PGD-5", GREY, "o"),
    "pgd-20": ("paper's PGD-20", GREY, "o"),
    "strong": ("strong attack", BLACK, "o"),
    "recipe, fixmatch": ("recipe, FixMatch*", GREEN, "D"),
    "recipe, pretrained": ("recipe, pretrained*†", PINK, "P"),
    "uniform noise": ("uniform noise", GREY, "h"),
    "uniform": ("uniform sampling", GREY, "s"),
    "priority": ("priority queue", "#882255", "o"),
}


def setting(model: Robust) -> str:
    """A robust run's data, loss and network, as figures and claims name them."""
    names = {"madry": "Madry", "trades": "TRADES", "cnn13": "CNN13", "resnet10": "ResNet10"}
    return ", ".join(names.get(name, name) for name in (catalogue.DATA[model.data].title, model.name, model.network))


def panels(rows: int, columns: int, height: float = 2.8, count: int | None = None) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page, and its panels (the first `count` of them) row by row."""
    figure = Figure((min(8.0, 1.5 + 3.5 * columns), height * rows + 0.4))
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.06)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[i]) for i in range(count or rows * columns)]


def legend(figure: Figure, rows: pd.DataFrame, *, holes: bool = True, **marks: dict[str, Any]) -> Figure:
    """One legend above all panels: the methods in `rows`, further `marks` (label: line style), and any `holes`."""
    methods = rows.method.unique()
    if holes and (rows.status == "missing").any():
        marks["not run"] = MISSING
    if holes and rows.status.isin(["collapsed", "failed"]).any():
        marks["collapsed or failed"] = MISSING | {"marker": "x"}
    handles = [Line2D([], [], label=METHODS[m][0], color=METHODS[m][1], marker=METHODS[m][2]) for m in methods]
    handles += [Line2D([], [], label=label.replace("_", " "), **style) for label, style in marks.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles) if len(handles) <= 5 else 4)
    return figure


def percent(ax: Axes, label: str, title: str = "") -> None:
    """Label the vertical axis, in percent."""
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    ax.set(ylabel=label, title=title)


def empty(ax: Axes, text: str = "not run") -> None:
    """Say that a panel has nothing to show."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY, style="italic")
    ax.set_yticks([])
    ax.grid(False)


def number(share: float) -> str:
    """A share in percent."""
    return "not run" if np.isnan(share) else f"{share:.1%}"


def note_absent(ax: Axes, rows: pd.DataFrame) -> None:
    """Name, inside the panel, each method that has no result."""
    absent = [
        f"{METHODS[str(m)][0]}: {own.status.iloc[0]}"
        for m, own in rows.groupby("method")
        if "ok" not in set(own.status)
    ]
    ax.text(0.97, 0.95, "\n".join(absent), transform=ax.transAxes, ha="right", va="top", color=GREY, style="italic")


def strip(ax: Axes, images: dict[str, Any]) -> None:
    """Images of 1×3×H×W side by side, each under its title."""
    for i, (title, image) in enumerate(images.items()):
        ax.imshow(
            np.asarray(image)[0].transpose(1, 2, 0).clip(0, 1), extent=(i, i + 0.94, 0, 0.94), interpolation="nearest"
        )
        ax.text(i + 0.47, 1, title, ha="center", va="bottom")
    ax.set(xlim=(0, len(images)), ylim=(0, 1.4))
    ax.axis("off")


MISSING: dict[str, Any] = {
    "color": GREY,
    "marker": "o",
    "markerfacecolor": "none",
    "linestyle": "none",
    "markersize": 4,
}
STATED: dict[str, Any] = {"color": GREY, "linestyle": ":"}
STATED_MARK: dict[str, Any] = {"color": "black", "marker": "d", "markerfacecolor": "white", "linestyle": "none"}


def lines(
    ax: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str = "accuracy",
    *,
    xlabel: str,
    ylabel: str,
    title: str = "",
    log: bool = False,
) -> None:
    """Each `method`'s mean over seeds, in a band from its lowest to its highest seed.

    A place with no result gets a hollow mark at the foot of the panel, or a cross if its run collapsed or failed.
    """
    rows = rows.assign(value=rows.get(y, np.nan))
    places, methods = sorted(set(rows[x])), list(dict.fromkeys(rows.method))
    if log:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    for i, method in enumerate(methods):
        _, colour, marker = METHODS[method]
        own = rows[rows.method == method]
        summary = own.groupby(x).value.agg(["mean", "min", "max"])
        ax.plot(summary.index, summary["mean"], color=colour, marker=marker, markersize=5)
        ax.fill_between(summary.index, summary["min"], summary["max"], color=colour, alpha=0.18, linewidth=0)
        for place in summary.index[summary["mean"].isna()]:
            broken = (own[own[x] == place].status != "missing").any()
            style: dict[str, Any] = MISSING | {"color": colour} | ({"marker": "x"} if broken else {})
            ax.plot(place, 0.03 + 0.035 * i, transform=ax.get_xaxis_transform(), scaley=False, **style)
    ax.set_xticks(places, [f"{p / 1000:g}k" if p >= 1000 and not p % 1000 else f"{p:g}" for p in places])
    if len(places) > 1:
        pad = 0.07 * (places[-1] - places[0])
        ax.set_xlim((places[0] / 1.2, places[-1] * 1.2) if log else (places[0] - pad, places[-1] + pad))
    ax.set_xlabel(xlabel)
    percent(ax, ylabel, title)
    if rows.value.isna().all():
        empty(ax)
        return
    low, high = ax.get_ylim()
    span, holes = max(high - low, 0.06), rows.groupby(["method", x]).value.mean().isna().any()
    top = (low + high + span) / 2
    foot = holes * (0.035 * len(methods) + 0.03)  # the share of the panel that the marks for holes take
    ax.set_ylim(top - span / (1 - foot), top)
    ax.axhspan(ax.get_ylim()[0], top - span, color="0.94", linewidth=0, zorder=1)
    ax.set_yticks([t for t in ax.get_yticks() if max(0, top - span) <= t <= min(1, top)])


def by_pool(ax: Axes, rows: pd.DataFrame, x: str, xlabel: str, title: str) -> None:
    """Accuracy, the mean over seeds, against the share `x`: one line for each pool size, darker as it grows."""
    colours = sns.color_palette("crest", rows.pool.nunique())
    for colour, marker, (pool, own) in zip(colours, cycle("os^D"), rows.groupby("pool"), strict=False):
        ax.plot(own.groupby(x).accuracy.mean(), color=colour, marker=marker, markersize=4, label=f"pool of {pool:,}")
    percent(ax, "accuracy", title)
    ax.set(xlabel=xlabel, xlim=(rows[x].min() - 0.03, rows[x].max() + 0.03))
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    if rows.accuracy.isna().all():
        empty(ax)


def same_span(axes: list[Axes]) -> None:
    """Give the panels that show something the same vertical scale, so that their slopes can be compared."""
    limits = {ax: ax.get_ylim() for ax in axes if len(ax.get_yticks())}
    span = max((high - low for low, high in limits.values()), default=0)
    for ax, (low, high) in limits.items():
        ax.set_ylim((low + high - span) / 2, (low + high + span) / 2)


def curves(ax: Axes, rows: pd.DataFrame, x: str, y: str, *, scale: float = 1, **style: Any) -> bool:
    """The stored curve `y` against the curve `x` times `scale`, banded over seeds. Says whether there was any."""
    stored = [c for c in rows.curves if y in c]
    if stored:
        along, values = np.array(stored[0][x]) * scale, np.array([c[y] for c in stored])
        (line,) = ax.plot(along, values.mean(0), **style)
        ax.fill_between(along, values.min(0), values.max(0), color=line.get_color(), alpha=0.18, linewidth=0)
    return bool(stored)


def variation(ax: Axes, rows: pd.DataFrame, title: str = "") -> None:
    """The total variation between two co-trained networks against the epoch, for each `method`."""
    run = rows.run.iloc[0]
    for method, own in rows.groupby("method"):
        _, colour, marker = METHODS[str(method)]
        curves(ax, own, "update", "total_variation", scale=run.batch_pool / run.pool, color=colour, marker=marker, ms=3)
    percent(ax, "total variation", title)
    ax.set(xlabel="epoch", ylim=(0, None))
    note_absent(ax, rows)


def heatmap(ax: Axes, rows: pd.DataFrame, x: str, y: str, chosen: tuple[float, float] | None = None) -> None:
    """Accuracy in percent, the mean over seeds. A cell without a result says why; the `chosen` (x, y) is framed."""
    means = rows.groupby([y, x]).accuracy.mean().unstack().iloc[::-1]
    status = rows.groupby([y, x]).status.first().unstack().iloc[::-1]
    notes = (100 * means).map("{:.1f}".format)
    low, high = np.nan_to_num([rows.accuracy.min() - 0.01, rows.accuracy.max() + 0.01])
    sns.heatmap(means, annot=notes, fmt="", cmap="cividis", vmin=low, vmax=high, cbar=False, linewidths=1, ax=ax)
    for row, column in np.argwhere(means.isna().to_numpy()):
        text = str(status.iloc[row, column])
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=GREY, style="italic", size=8)
    if chosen:
        corner = (sorted(set(rows[x])).index(chosen[0]), sorted(set(rows[y]), reverse=True).index(chosen[1]))
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=RED, linewidth=3, clip_on=False))
    ax.set_facecolor("0.95")
    ax.grid(False)
    ax.tick_params(axis="y", rotation=0)


def bars(ax: Axes, rows: pd.DataFrame, label: str, title: str = "", stated: dict[str, float] | None = None) -> None:
    """One bar for each `method`, with its value, a whisker over the seeds, and a mark at the paper's `stated` value."""
    summary = rows.groupby("method", sort=False).accuracy.agg(["mean", "min", "max"])
    for i, (method, (mean, low, high)) in enumerate(summary.iterrows()):
        if np.isnan(mean):
            status = rows[rows.method == method].status.iloc[0]
            ax.text(0.02, i, status, va="center", color=GREY, style="italic")
            continue
        ax.barh(i, mean, 0.65, color=METHODS[str(method)][1])
        ax.plot([low, high], [i, i], color="black")
        ax.text(1.02 if stated else high + 0.015, i, f"{mean:.1%}", va="center")
        if stated and method in stated:
            ax.plot(stated[str(method)], i, **STATED_MARK)
    ax.set_yticks(range(len(summary)), [METHODS[method][0] for method in summary.index])
    ax.set_xlim(0, 1.28 if stated else 1.2)
    ax.set(xticks=[0, 0.5, 1], ylim=(len(summary) - 0.5, -0.5), xlabel=label, title=title)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False, axis="y")


def gaps(ax: Axes, named: dict[str, Gap | None], title: str) -> None:
    """One row for each gap: its size in percentage points, on a line as long as its margin."""
    ax.axvline(0, color=GREY, linewidth=1)
    for i, gap in enumerate(named.values()):
        if gap:
            ax.errorbar(100 * gap.size, i, xerr=100 * gap.margin, color=BLACK, marker="o", markersize=4)
        else:
            ax.text(0, i, " not run", va="center", color=GREY, style="italic")
    ax.set_yticks(range(len(named)), list(named))
    ax.set(ylim=(len(named) - 0.5, -0.5), title=title)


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
