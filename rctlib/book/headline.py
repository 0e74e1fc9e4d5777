"""The book's answer, in two sentences and one figure, from the rows of the headline claims."""

import io
import re
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from rctlib.book.intervals import CONTRADICTED, REPRODUCED
from rctlib.book.plots import BLACK, BLUE, GREY, RED
from rctlib.book.verdicts import Row

# Claims that share a verdict are put in one clause, the first here that covers them.
CLAUSES = {
    "H1 H2 H3": "better labels make a more robust model",
    "H2 H3": "a better annotator makes a more robust model",
    "H1": "fewer random label errors make a more robust model",
    "H2": "a better annotator makes Madry training more robust",
    "H3": "a better annotator makes TRADES more robust",
    "H5": "deep co-training labels better than the baseline",
    "H6 H7": "adversarial images improve co-training’s labels and keep its two networks apart",
    "H6": "adversarial images improve co-training’s labels",
    "H7": "adversarial images keep co-training’s two networks apart",
    "H4": "robust co-training gives a more accurate model than the baseline",
    "H8": "hard mining fits the training set sooner",
}
LABELS = {  # in the figure: the claim, and what is measured
    "H1": ("Fewer wrong labels give more robustness", "robust accuracy"),
    "H2": ("A better annotator helps Madry training", "robust accuracy"),
    "H3": ("A better annotator helps TRADES", "robust accuracy"),
    "H4": ("Robust co-training beats the baseline", "standard accuracy"),
    "H5": ("Deep co-training out-labels the baseline", "right labels"),
    "H6": ("Deep co-training out-labels vanilla", "right labels"),
    "H7": ("Deep co-training’s networks stay apart", "total variation"),
    "H8": ("Hard mining fits the training set sooner", "certified share"),
}
COLOURS = {REPRODUCED: BLUE, CONTRADICTED: RED}
ALT = "Each headline claim’s measured difference and its 95% interval, against zero and the paper’s own figure."
TICKS = (-50, -20, -5, -2, 0, 2, 5, 20, 50)


def _signed(number: float, form: str = "+.1f") -> str:
    return format(number, form).replace("-", "−")


def _listed(items: Sequence[str]) -> str:
    return ", ".join([*items[:-1], "and " * (len(items) > 1) + items[-1]])


def _finding(verdict: str, rows: Sequence[Row]) -> str:
    """What the runs do to claims that share a verdict."""
    left, clauses = {row["id"]: row for row in rows}, []
    for ids, clause in CLAUSES.items():
        if left.keys() >= set(ids.split()):
            for row in map(left.pop, ids.split()):
                if verdict == REPRODUCED and row["paper"] is not None:
                    clause += f" (by {row['estimate']:.1f} points, where the paper has {row['paper']:g})"
            clauses.append(clause)
    verb = {REPRODUCED: "show", CONTRADICTED: f"**contradict** the claim{'s' * (len(clauses) > 1)}"}.get(verdict)
    return f"{verb or '**leave open**'} {_listed([f'that {c}' if verb else f'whether {c}' for c in clauses])}"


def answer(rows: Sequence[Row]) -> str:
    """Whether the paper holds, and each headline claim under its verdict: two sentences of Markdown."""
    groups: dict[str, list[Row]] = {REPRODUCED: [], CONTRADICTED: [], "open": []}
    for row in rows:
        groups.get(row["verdict"], groups["open"]).append(row)
    papers = [verdict for verdict, group in groups.items() if any(row["id"] != "H8" for row in group)]
    if len(papers) > 1:
        lead = "is reproduced in part" if REPRODUCED in papers else "is not reproduced"
    else:
        lead = {REPRODUCED: "holds", CONTRADICTED: "does not hold"}.get(papers[0], "is neither confirmed nor refuted")
    first, *rest = (_finding(v, groups[v]) for v in dict.fromkeys([*papers, *groups]) if groups[v])
    second = f"They {'; and they '.join(rest)}." if rest else "That covers every headline claim."
    return f"**At our scale, the paper {lead}:** our runs {first}. {second}"


def caption(rows: Sequence[Row]) -> str:
    """How to read the figure, and which verdicts survive Holm's correction and the strong attack."""
    decided = [row for row in rows if row["verdict"] in COLOURS]
    weak = ", ".join(row["id"] for row in decided if not row["holm"])
    holm = f" These do not survive Holm’s correction: {weak}." if weak else " All verdicts survive Holm’s correction."
    waiting = (row for row in rows if row["verdict"] not in COLOURS and row["low"] is not None)
    barred = ", ".join(row["id"] for row in waiting if row["low"] > 0 or row["high"] < row["smallest"])
    crowd = " and ".join(row["id"] for row in rows if "crowd" in row["scale"])
    doubts = "".join(
        f" {row['id']} is judged under the paper’s PGD-20; under a stronger attack it is {twin['verdict']}, at "
        f"{twin['measured']}."
        for row in decided
        if (twin := row.get("strong")) and twin["seeds"] and twin["verdict"] != row["verdict"]
    )
    return (
        "Measured differences in percentage points, with 95% intervals, on an axis stretched near zero. A claim is "
        "reproduced if its interval is above 0 and reaches 1 point (the edge of the grey band), and contradicted if it "
        "ends below that."
        + f" Undecided only because the runs miss a condition of the protocol: {barred}." * bool(barred)
        + " A hollow dot has too few seeds for an interval." * any(r["seeds"] and r["low"] is None for r in rows)
        + f" In {crowd} the better annotator is not a network, but CIFAR-10N’s vote of three people." * bool(crowd)
        + holm * bool(decided)
        + doubts
    )


def figure(rows: Sequence[Row], *, narrow: bool = False, links: bool = False) -> Figure:
    """One strip a claim, laid out in pixels: beside its words, or under them if `narrow`."""
    width, pitch, (left, right), drop = (350, 68, (14, 336), 46) if narrow else (860, 37, (372, 712), 18)
    height = pitch * len(rows) + 24
    drawn = Figure((width / 72, height / 72))
    ax = drawn.add_axes((left / width, 0, (right - left) / width, 1), ylim=(height, 0))
    numbers = [row[name] for row in rows for name in ("estimate", "low", "high", "paper") if row[name] is not None]
    low, high = 1.25 * min([-2, *numbers]), 1.25 * max([5, *numbers])
    ax.set_xscale("asinh", linear_width=2)
    ax.set_xlim(low, high)
    ax.set_axis_off()
    page, ticks = blended_transform_factory(drawn.transFigure, ax.transData), [t for t in TICKS if low <= t <= high]
    for tick in ticks:
        ax.text(tick, height - 6, _signed(tick, "+g") if tick else "0", size=11, ha="center", color=GREY)

    def write(x: float, y: float, text: str, size: float, colour: str, side: str = "left", url: str = "") -> None:
        ax.text(x, y, text, size=size, color=colour, ha=side, transform=page, url=url or None)

    for place, row in enumerate(rows):
        top, (claim, metric), colour = pitch * place, LABELS[row["id"]], COLOURS.get(row["verdict"], GREY)
        y, reach = top + drop, 9 if narrow else pitch / 2
        ax.vlines(ticks, y - reach, y + reach, color=GREY, linewidth=1, alpha=0.16)
        ax.fill_betweenx([y - reach, y + reach], 0, row["smallest"], color=GREY, alpha=0.16, linewidth=0)
        ax.vlines(0, y - reach, y + reach, color=BLACK, linewidth=1)
        seeds = f"{row['scale']}, {row['seeds']} seed{'s' * (row['seeds'] > 1)}"
        link = f"claims.html#{row['id']}" * links
        detail = " · ".join([metric, row["data"], seeds]) if row["seeds"] else metric
        write(0.004, top + 15, f"{row['id']}\u2002{claim}", 11.5 if narrow else 14, BLACK, url=link)
        write(0.004, top + 30, detail, min(11, (500 if narrow else 660) / len(detail)), GREY)
        write(0.996, top + 15, row["verdict"], 11 if narrow else 13, colour, "right")
        if row["paper"] is not None:
            ax.plot(row["paper"], y, "D", color=BLACK, markersize=7, markerfacecolor="none", markeredgewidth=1.2)
            ax.annotate(
                "paper", (row["paper"], y), (0, -14), textcoords="offset points", ha="center", size=10, color=BLACK
            )
        if row["seeds"]:
            known, value = row["low"] is not None, _signed(row["estimate"])
            if known:
                ax.hlines(y, row["low"], row["high"], color=colour, linewidth=2.5)
                value += f" ({_signed(row['low'], '.1f')} to {_signed(row['high'], '.1f')})" * (not narrow)
            fill = colour if known else "none"
            ax.plot(row["estimate"], y, "o", color=colour, markersize=8, markerfacecolor=fill, markeredgewidth=1.2)
            write(0.996, top + 30, value, 11, BLACK, "right")
    return drawn


def svg(rows: Sequence[Row], *, narrow: bool) -> str:
    """The figure for a page, with real text and links, in the colours of the page's theme."""
    name = "narrow" if narrow else "wide"
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure(rows, narrow=narrow, links=True).savefig(text := io.StringIO(), format="svg", transparent=True)
    inside = re.sub(r'(?s)^.*?<svg|<metadata>.*?</defs>|(?<=<g) id="\w+"| target="_blank"', "", text.getvalue())
    for variable, colour in {"ink": BLACK, "muted": GREY, REPRODUCED: BLUE, CONTRADICTED: RED}.items():
        inside = inside.replace(colour.lower(), f"var(--{variable})")
    return f'<svg class="headline {name}" role="group" aria-label="{ALT}"{inside}'
