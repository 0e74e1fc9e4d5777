"""The rules that turn stored runs into verdicts. The front page states them in words."""

import html
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from rctlib.stats import Z95

REPRODUCED, REFUTED, INCONCLUSIVE, NOT_RUN = "reproduced", "not reproduced", "inconclusive at this scale", "not run"
SEED_SPREAD = 0.01  # one run's standard deviation over seeds, assumed until three seeds measure it
COLUMNS = ("source", "claim", "measured", "scale", "verdict")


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

    def judged(self, profile: str) -> dict[str, str]:
        """The claim's row in a table."""
        if not self.seeds or profile == "smoke":
            return dict(zip(COLUMNS, (self.source, self.claim, "", "", NOT_RUN), strict=True))
        refuted = self.holds is False and (profile == "paper" or not self.absolute)
        yes, no = ("shown", "contradicted") if self.source == "Ours" else (REPRODUCED, REFUTED)
        verdict = yes if self.holds else no if refuted else INCONCLUSIVE
        scale = f"{profile}, {self.seeds} seed{'s' * (self.seeds > 1)}"
        return dict(zip(COLUMNS, (self.source, self.claim, self.measured, scale, verdict), strict=True))


def _by_seed(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    return rows.reindex(columns=["seed", metric, "images"]).dropna().drop_duplicates("seed").set_index("seed")


def _estimate(rows: pd.DataFrame, metric: str, seed_spread: float) -> tuple[float, float]:
    """The mean over seeds and its variance. Seeds share their test images, so sampling noise does not shrink."""
    mean = float(rows[metric].mean())
    spread = float(rows[metric].std()) if len(rows) >= 3 else seed_spread
    return mean, spread**2 / len(rows) + mean * (1 - mean) / float(rows.images.min())


def higher(
    source: str,
    claim: str,
    a: pd.DataFrame,
    b: pd.DataFrame,
    metric: str = "accuracy",
    *,
    seed_spread: float = SEED_SPREAD,
) -> Claim:
    """The claim that `a` is above `b` on the seeds that both have."""
    a, b = _by_seed(a, metric), _by_seed(b, metric)
    if not len(seeds := a.index.intersection(b.index)):
        return Claim(source, claim)
    (mean_a, variance_a), (mean_b, variance_b) = (_estimate(rows.loc[seeds], metric, seed_spread) for rows in (a, b))
    gap, noise = mean_a - mean_b, Z95 * math.sqrt(variance_a + variance_b)
    measured = f"{mean_a:.1%} against {mean_b:.1%} ({100 * gap:+.1f} ± {100 * noise:.1f})"
    return Claim(source, claim, measured, len(seeds), gap > 0 if abs(gap) > noise else None)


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
    """The claim that a value lies in [low, high]. It holds if the measured interval reaches that range."""
    if not len(rows := _by_seed(rows, metric)):
        return Claim(source, claim)
    mean, variance = _estimate(rows, metric, seed_spread)
    noise = Z95 * math.sqrt(variance)
    return Claim(source, claim, f"{mean:.1%} ± {100 * noise:.1f}", len(rows), low - noise <= mean <= high + noise, True)


def html_table(rows: Iterable[Mapping[str, str]]) -> str:
    """Judged claims as a table. A row's `link` leads from its source to its chapter."""
    body = ""
    for row in rows:
        cells = {column: html.escape(row[column]) for column in COLUMNS}
        if "link" in row:
            cells["source"] = f'<a href="{html.escape(row["link"])}">{cells["source"]}</a>'
        cells["verdict"] = f'<span class="verdict {row["verdict"].replace(" ", "-")}">{cells["verdict"]}</span>'
        body += (
            "<tr>"
            + "".join(f'<td class="{c}" style="text-align:left">{text}</td>' for c, text in cells.items())
            + "</tr>"
        )
    head = "".join(f'<th style="text-align:left">{column.capitalize()}</th>' for column in COLUMNS)
    return f'<table class="claims"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
