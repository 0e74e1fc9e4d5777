"""A judged claim as a row, and rows as words, HTML and text. `rct claims` and the book share them."""

import csv
import html
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TextIO

from rctlib import catalogue
from rctlib.book import intervals
from rctlib.book.claims import NEEDS_SCALE, NOT_RUN, Claim, Result
from rctlib.book.intervals import CONTRADICTED, REPRODUCED, UNDECIDED

Row = dict[str, Any]
COLUMNS = [
    "id",
    "source",
    "claim",
    "kind",
    "headline",
    "estimate",
    "low",
    "high",
    "smallest",
    "seeds",
    "scale",
    "verdict",
    "runs",
]
EXTRA = ["unit", "paper", "holm", "note", "chapter", "rerun"]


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
    title = catalogue.DATA[best.runs[0].data].title
    data = [f"on {title}"] * (claim.rows.data.nunique() > 1 and title not in claim.text)
    return found | {
        "seeds": best.estimate.seeds,
        "scale": best.scale,
        "verdict": best.verdict,
        "runs": [run.id for run in best.runs],
        "measured": _measured(claim, best),
        "note": "; ".join([*data, *reasons, *best.notes]),
        "also": [f"{r.scale}, {_seeds(r.estimate.seeds)}: {_measured(claim, r)}; {r.verdict}" for r in others],
    }


def corrected(rows: Sequence[Row]) -> list[Row]:
    """The headline rows first, each with whether its verdict survives Holm's correction over them all."""
    headline = sorted((row for row in rows if row["headline"]), key=lambda row: row["id"])
    survive = intervals.holm([row["p"] for row in headline])
    return [row | {"holm": holm} for row, holm in zip(headline, survive, strict=True)] + [
        row for row in rows if not row["headline"]
    ]


def sentence(row: Row) -> str:
    """A verdict in words, as Markdown."""
    if row["verdict"] == NOT_RUN:
        return f"**{row['id']} has not been run:** “{row['claim']}”."
    note = f"; {row['note']}" * bool(row["note"])
    absent = " The effect is reversed, absent or under a point." * (row["verdict"] == CONTRADICTED)
    evidence = f"The difference is {row['measured']} ({row['scale']}, {_seeds(row['seeds'])}{note})."
    return f"**{row['id']} is {row['verdict']}:** “{row['claim']}”.{absent} {evidence}"


def tally(rows: Sequence[Row]) -> str:
    """How many claims have each verdict."""
    counts = Counter(row["verdict"] for row in rows)
    order = (REPRODUCED, CONTRADICTED, UNDECIDED, NEEDS_SCALE, NOT_RUN)
    return f"Of {len(rows)} claims: {', '.join(f'{counts[v]} {v}' for v in order if counts[v])}."


def html_table(rows: Sequence[Row]) -> str:
    """Rows as a table, with their notes and their other scales in small print."""
    body = ""
    for row in rows:
        notes = (line for line in (row["note"], *(f"Also {other}" for other in row["also"])) if line)
        verdict = row["verdict"]
        cells = {
            "source": html.escape(f"{row['id']}, " * row["headline"] + row["source"]),
            "claim": html.escape(row["claim"]),
            "measured": html.escape(row["measured"])
            + "".join(f'<br><small class="note">{html.escape(line)}</small>' for line in notes),
            "scale": html.escape(f"{row['scale']}, {_seeds(row['seeds'])}" * bool(row["seeds"])),
            "verdict": f'<span class="verdict {verdict.replace(" ", "-")}">{verdict}</span>',
        }
        line = "".join(f'<td class="{name}" style="text-align:left">{text}</td>' for name, text in cells.items())
        body += f'<tr class="claim">{line}</tr>'
    head = "".join(f'<th style="text-align:left">{n}</th>' for n in ("Source", "Claim", "Measured", "Scale", "Verdict"))
    return f'<table class="claims"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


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
            evidence = [row["measured"], f"{row['scale']}, {_seeds(row['seeds'])}", row["note"]]
            print("    " + "; ".join(filter(None, evidence)), file=out)
    print(tally(rows), file=out)
