"""What the prose pages include from `book/generated`: the answer, the table of claims and the citation."""

import io
import json
from pathlib import Path
from typing import Any

import jinja2
import yaml

import rctlib
from rctlib import catalogue
from rctlib.book import headline, notebooks, verdicts
from rctlib.book.verdicts import Row
from rctlib.runs.store import Store
from rctlib.support import files


def claims() -> list[Row]:
    """Every claim's row, with the `records` of its runs, their `data`, and its `link` in the table."""
    stored, rows = {record["id"]: record for record in Store().records()}, []
    for row in notebooks.claims():
        records = [stored[run] for run in dict.fromkeys(row["runs"])]
        data = catalogue.DATA[records[0]["spec"]["data"]].title if records else ""
        rows.append(row | {"records": records, "data": data, "link": f"claims.html#{row['id']}"})
    return rows


def table(rows: list[Row]) -> str:
    """HTML for claims, each with its figure, its runs and its command."""
    template = jinja2.Template((Path(__file__).parent / "claims.html").read_text("utf-8"), autoescape=True)
    return str(template.render(rows=rows))


def citation(config: dict[str, Any]) -> str:
    """The book as BibTeX, from `_config.yml`. It has an address only if the repository has one."""
    fields = {
        "title": f"{{{config['title']}}}",
        "author": f"{{{config['author'][0].upper()}{config['author'][1:]}}}",
        "year": config["copyright"],
        "note": f"Version {rctlib.__version__}",
        "url": config["repository"]["url"],
    }
    return "@misc{rctlib,\n" + "".join(f"  {name} = {{{text}}},\n" for name, text in fields.items() if text) + "}\n"


def write(root: Path, rows: list[Row]) -> None:
    """Fill `book/generated`. What is under its `downloads` is published beside the pages."""
    first = [row for row in rows if row["headline"]]
    papers, ours = ([r for r in rows if not r["headline"] and (r["source"] == "Ours") == own] for own in (False, True))
    verdicts.write_csv(rows, csv := io.StringIO())
    headline.figure([row | {"link": ""} for row in first]).savefig(pdf := io.BytesIO(), format="pdf")
    pieces = {
        "answer.md": headline.answer(first),
        "headline.html": headline.svg(first, narrow=False) + headline.svg(first, narrow=True),
        "caption.md": f"{headline.caption(first)} Download: "
        '<a download href="claims.csv">CSV</a> · <a download href="headline.pdf">PDF</a>',
        "tally.md": verdicts.tally(first + papers).replace(" claims:", " claims from the paper and the post:"),
        "cite.bib": citation(yaml.safe_load((root / "_config.yml").read_bytes())),
        "claims-first.html": table(first),
        "claims-papers.html": table(papers),
        "claims-ours.html": table(ours),
    }
    downloads = {"claims.csv": csv.getvalue().encode("utf-8-sig"), "headline.pdf": pdf.getvalue()}
    downloads |= {f"runs/{r['id']}.json": json.dumps(r).encode() for row in rows for r in row["records"]}
    for name, text in pieces.items():
        files.write(root / "book" / "generated" / name, f"{text}\n".encode())
    for name, content in downloads.items():
        files.write(root / "book" / "generated" / "downloads" / "book" / name, content)
