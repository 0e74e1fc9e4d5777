"""A judged claim as a row, and rows as words, HTML and text. `rct claims` and the book share them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import jinja2

from rctlib import catalogue
from rctlib.book import intervals
from rctlib.book.claims import NEEDS_SCALE, NOT_RUN, Claim, Result
from rctlib.book.intervals import CONTRADICTED, REPRODUCED, UNDECIDED

Row = dict[str, Any]
COLUMNS = ["id", "source", "claim", "kind", "headline", "estimate", "low", "high", "smallest", "seeds", "scale"]
COLUMNS += ["verdict", "runs"]
EXTRA = ["unit", "paper", "holm", "data", "note", "chapter", "rerun"]


def _numbers(claim: Claim, result: Result) -> list[float | None]:
    """The estimate and the ends of its interval, in the claim's unit."""
    numbers = [result.estimate.mean, *result.estimate.interval()]
    if claim.kind == "value":
        numbers = [max(0, min(n, 1 if claim.unit == "%" else math.inf)) if math.isfinite(n) else n for n in numbers]
    return [round(n * (1 if claim.unit == "times" else 100), 3) if math.isfinite(n) else None for n in numbers]


def _measured(claim: Claim, result: Result) -> str:
    sign = "+" * (claim.kind != "value")
    estimate, low, high = (n if n is None else f"{n:{sign}.1f}".replace("-", "−") for n in _numbers(claim, result))
    text = f"{estimate}{'' if claim.unit == '%' else ' '}{claim.unit}" + f" ({low} to {high})" * (low is not None)
    return text if claim.kind == "value" else "{}: {:.1%} against {:.1%}".format(text, *result.means)


def _seeds(count: int) -> str:
    return f"{count} seed{'s' * (count != 1)}"


def row(claim: Claim, results: Sequence[Result]) -> Row:
    """A claim's row. The first of `results` speaks for it; the others are listed under `also`."""
    found: Row = dict.fromkeys([*COLUMNS, *EXTRA]) | {
        "id": claim.id,
        "source": claim.source,
        "claim": claim.text,
        "kind": claim.kind,
        "headline": bool(re.fullmatch(r"H\d", claim.id)),
        "smallest": None if claim.kind == "value" else 100 * intervals.DELTA,
        "unit": claim.unit,
        "paper": claim.paper,
        "figure": claim.figure,
    }
    found |= {"seeds": 0, "scale": "", "verdict": NOT_RUN, "runs": [], "measured": "", "note": "", "also": [], "p": 1}
    if not results:
        return found
    best, *others = results
    found |= zip(("estimate", "low", "high"), _numbers(claim, best), strict=True)
    if claim.kind != "value" and best.verdict != UNDECIDED:
        found["p"] = best.estimate.p(claim.kind)
    reasons = [objection.reason for objection in best.objections if best.verdict == UNDECIDED]
    return found | {
        "seeds": best.estimate.seeds,
        "data": catalogue.DATA[best.runs[0].data].title,
        "scale": best.scale,
        "verdict": best.verdict,
        "runs": list(dict.fromkeys(run.id for run in best.runs)),
        "measured": _measured(claim, best),
        "note": "; ".join([*reasons, *best.notes]),
        "also": [f"{r.scale}, {_seeds(r.estimate.seeds)}: {_measured(claim, r)}; {r.verdict}" for r in others],
    }


def corrected(rows: Sequence[Row]) -> list[Row]:
    """The headline rows first, each with whether it survives Holm's correction, and its strong-attack twin."""
    headline = sorted((row for row in rows if row["headline"]), key=lambda row: row["id"])
    survive = intervals.holm([row["p"] for row in headline])
    by_id = {row["id"]: row for row in rows}
    return [
        row | {"holm": holm, "strong": by_id.get(f"{row['id'].lower()}-strong")}
        for row, holm in zip(headline, survive, strict=True)
    ] + [row for row in rows if not row["headline"]]


def evidence(row: Row) -> str:
    """What a measured claim rests on, and what kept it from a verdict."""
    return f"{row['data']}, {row['scale']}, {_seeds(row['seeds'])}" + f"; {row['note']}" * bool(row["note"])


def sentence(row: Row) -> str:
    """A verdict in words, as Markdown."""
    if row["verdict"] == NOT_RUN:
        return f"**{row['id']} has not been run:** “{row['claim']}”."
    absent = " The effect is reversed, absent or under a point." * (row["verdict"] == CONTRADICTED)
    measured = f"The difference is {row['measured']} <small>({evidence(row)})</small>."
    return f"**{row['id']} is {row['verdict']}:** “{row['claim']}”.{absent} {measured}"


def tally(rows: Sequence[Row], whose: str = "") -> str:
    """How many claims have each verdict."""
    counts = Counter(row["verdict"] for row in rows)
    words = {REPRODUCED: "", CONTRADICTED: "", UNDECIDED: "", NEEDS_SCALE: "waiting for full scale", NOT_RUN: ""}
    listed = ", ".join(f"{counts[v]} {word or v}" for v, word in words.items() if counts[v])
    return f"Of {len(rows)} claims{whose}: {listed}."


def html_table(rows: Sequence[Row], *, links: bool = False) -> str:
    """Rows as a table with their evidence in small print, and with `links` their figures, runs and commands."""
    template = jinja2.Template((Path(__file__).parent / "claims.html").read_text("utf-8"), autoescape=True)
    return str(template.render(rows=rows, links=links, evidence=evidence))


def write_csv(rows: Sequence[Row], out: TextIO) -> None:
    """One line a claim. Its runs are separated by spaces."""
    writer = csv.DictWriter(out, [*COLUMNS, *EXTRA], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | {"runs": " ".join(row["runs"])} for row in rows)


def write_text(rows: Sequence[Row], out: TextIO) -> None:
    """Each claim with its verdict, and under it the evidence."""
    for row in rows:
        holm = {True: ", also after Holm's correction", False: ", but not after Holm's correction"}.get(row["holm"], "")
        holm *= row["verdict"] in (REPRODUCED, CONTRADICTED)
        print(f"{row['id']} ({row['source']}, {row['kind']}) {row['claim']}: {row['verdict']}{holm}", file=out)
        if row["seeds"]:
            print(f"    {row['measured']}; {evidence(row)}", file=out)
    print(tally(rows), file=out)
