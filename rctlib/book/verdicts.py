"""The rules that turn stored runs into verdicts. The front page states them in words."""

import html
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from rctlib import catalogue
from rctlib.stats import SEED_SPREAD, margin

REPRODUCED, REFUTED, INCONCLUSIVE, NOT_RUN = "reproduced", "not reproduced", "inconclusive at this scale", "not run"
COLUMNS = ("source", "claim", "measured", "scale", "verdict")
Row = dict[str, str]


@dataclass(frozen=True)
class Claim:
    """A claim, and whether the runs show it (`True`), contradict it (`False`) or cannot tell (`None`).

    A claim about a value, rather than an ordering, is `absolute`: only the papers' own scale can refute it.
    """

    source: str
    claim: str
    measured: str = ""
    seeds: int = 0
    holds: bool | None = None
    absolute: bool = False
    schedule: str = ""  # tells apart two measurements in one profile

    def judged(self, profile: str) -> Row:
        """The claim's row in a table."""
        if not self.seeds or profile == "smoke":
            return dict(zip(COLUMNS, (self.source, self.claim, "", "", NOT_RUN), strict=True))
        refuted = self.holds is False and (profile == "paper" or not self.absolute)
        yes, no = ("shown", "contradicted") if self.source == "Ours" else (REPRODUCED, REFUTED)
        verdict = yes if self.holds else no if refuted else INCONCLUSIVE
        scale = f"{profile}, {self.seeds} seed{'s' * (self.seeds > 1)}" + f", {self.schedule}" * bool(self.schedule)
        return dict(zip(COLUMNS, (self.source, self.claim, self.measured, scale, verdict), strict=True))


def _by_seed(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    return rows.reindex(columns=["seed", metric, "images"]).dropna().drop_duplicates("seed").set_index("seed")


@dataclass(frozen=True)
class Gap:
    """Two means over the seeds that both have, and the 95% margin of their difference."""

    a: float
    b: float
    margin: float
    seeds: int

    @property
    def size(self) -> float:
        """How far `a` is above `b`."""
        return self.a - self.b


def gap(a: pd.DataFrame, b: pd.DataFrame, metric: str = "accuracy", seed_spread: float = SEED_SPREAD) -> Gap | None:
    """Compare `a` with `b` seed by seed, if they have a seed in common."""
    a, b = _by_seed(a, metric).align(_by_seed(b, metric), "inner")
    if not len(a):
        return None
    sides = [(float(rows[metric].mean()), rows.images.min()) for rows in (a, b)]
    return Gap(sides[0][0], sides[1][0], margin(list(a[metric] - b[metric]), seed_spread, *sides), len(a))


def higher(
    source: str,
    claim: str,
    a: pd.DataFrame,
    b: pd.DataFrame,
    metric: str = "accuracy",
    *,
    seed_spread: float = SEED_SPREAD,
) -> Claim:
    """The claim that `a` is above `b`."""
    if not (g := gap(a, b, metric, seed_spread)):
        return Claim(source, claim)
    measured = f"{g.a:.1%} against {g.b:.1%} ({100 * g.size:+.1f}\xa0±\xa0{100 * g.margin:.1f})"
    return Claim(source, claim, measured.replace("-", "−"), g.seeds, g.size > 0 if abs(g.size) > g.margin else None)


def within(
    source: str,
    claim: str,
    rows: pd.DataFrame,
    low: float,
    high: float,
    metric: str = "accuracy",
    *,
    seed_spread: float = SEED_SPREAD,
) -> Claim:
    """The claim that a value lies in [low, high]. It holds if the measured value does."""
    if not len(rows := _by_seed(rows, metric)):
        return Claim(source, claim)
    mean = float(rows[metric].mean())
    noise = margin(list(rows[metric]), seed_spread, (mean, rows.images.min()))
    holds = True if low <= mean <= high else None if low - noise <= mean <= high + noise else False
    return Claim(source, claim, f"{mean:.1%} ± {100 * noise:.1f}", len(rows), holds, absolute=True)


def variation(source: str, name: str, rows: pd.DataFrame) -> list[Claim]:
    """Figure 4's two claims about the end of training, from the vanilla and deep co-training runs of one schedule."""
    run = rows.run.iloc[0]
    final = [curves["total_variation"][-1] if curves else float("nan") for curves in rows.curves]
    rows = rows.assign(final=final, images=min(1000, catalogue.DATA[run.data].test))
    deep, vanilla = (rows[rows.method == method] for method in ("deep-co-training", "vanilla-co-training"))
    near, above = (
        f"{name}: vanilla's total variation ends near zero",
        f"{name}: deep's total variation ends above vanilla's",
    )
    claims = [
        within(source, near, vanilla, 0, 0.01, "final", seed_spread=0.002),
        higher(source, above, deep, vanilla, "final", seed_spread=0.002),
    ]
    return [replace(claim, schedule=f"{run.updates * run.batch_pool / run.pool:.0f} epochs") for claim in claims]


def by_claim(rows: Iterable[Row]) -> list[list[Row]]:
    """Each claim's rows: one for every scale at which it was run, or a single one to say that it was not."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["source"], row["claim"]), []).append(row)
    return [[row for row in group if row["verdict"] != NOT_RUN] or group[:1] for group in groups.values()]


def tally(rows: Iterable[Row]) -> str:
    """How many claims have each verdict. The largest scale that decides a claim speaks for it."""
    final = [([r for r in group if r["verdict"] != INCONCLUSIVE] or group)[-1] for group in by_claim(rows)]
    counts = Counter(row["verdict"] for row in final)
    line = ", ".join(f"{counts[v]} {v}" for v in (REPRODUCED, REFUTED, INCONCLUSIVE, NOT_RUN))
    return f"Of {len(final)} claims: {line}."


def once(rows: Iterable[Row]) -> list[Row]:
    """The rows for a table, in which a claim is named at its first scale only."""
    return [row | {"source": "", "claim": ""} if i else row for group in by_claim(rows) for i, row in enumerate(group)]


def html_summary(rows: list[Row]) -> str:
    """A count of the verdicts, the claims that have one, and those that were not run, folded."""
    run, waiting = ([row for row in rows if (row["verdict"] == NOT_RUN) == flag] for flag in (False, True))
    folded = f"<details><summary>The claims that have not been run</summary>{html_table(waiting)}</details>"
    return f"<p><b>{tally(rows)}</b></p>{html_table(run)}{folded * bool(waiting)}"


def html_table(rows: Iterable[Row]) -> str:
    """Judged claims as a table. A row's `link` leads from its source to its chapter."""
    body = ""
    for row in once(rows):
        cells = {column: html.escape(row[column]) for column in COLUMNS}
        if "link" in row and row["source"]:
            cells["source"] = f'<a href="{html.escape(row["link"])}">{cells["source"]}</a>'
        cells["verdict"] = f'<span class="verdict {row["verdict"].replace(" ", "-")}">{cells["verdict"]}</span>'
        line = "".join(f'<td class="{c}" style="text-align:left">{text}</td>' for c, text in cells.items())
        body += f'<tr class="{"claim" if row["claim"] else "again"}">{line}</tr>'
    head = "".join(f'<th style="text-align:left">{column.capitalize()}</th>' for column in COLUMNS)
    return f'<table class="claims"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
