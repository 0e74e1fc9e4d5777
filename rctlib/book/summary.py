"""What the prose pages include from `book/generated`: the answer, the table of claims and the citation."""

import io
import json
from pathlib import Path
from typing import Any

import yaml

import rctlib
from rctlib.book import headline, verdicts
from rctlib.book.verdicts import Row
from rctlib.runs.store import Store
from rctlib.support import files


def chapter(rows: list[Row]) -> str:
    """What opens a chapter, in Markdown: its headline verdicts, and a count of all."""
    lines = [verdicts.sentence(row) for row in rows if row["headline"]]
    links = '<a href="#figure-1">Go to the figure</a> or to <a href="#{id}">the verdicts</a>.'.format_map(rows[0])
    lines.append(f"{verdicts.tally(rows, ' in this chapter')} {links}")
    return ":::{container} outcome\n" + "\n\n".join(lines) + "\n:::"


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
    headline.figure(first).savefig(pdf := io.BytesIO(), format="pdf")
    pieces = {
        "answer.md": headline.answer(first),
        "headline.html": headline.svg(first, narrow=False) + headline.svg(first, narrow=True),
        "caption.md": f"{headline.caption(first)} Download: "
        '<a download href="claims.csv">CSV</a> · <a download href="headline.pdf">PDF</a>',
        "tally.md": verdicts.tally(first + papers, " from the paper and the post"),
        "cite.bib": citation(yaml.safe_load((root / "_config.yml").read_bytes())),
        "claims-first.html": verdicts.html_table(first, links=True),
        "claims-papers.html": verdicts.html_table(papers, links=True),
        "claims-ours.html": verdicts.html_table(ours, links=True),
    }
    downloads = {"claims.csv": csv.getvalue().encode("utf-8-sig"), "headline.pdf": pdf.getvalue()}
    cited = {run for row in rows for run in row["runs"]}
    downloads |= {f"runs/{r['id']}.json": json.dumps(r).encode() for r in Store().records() if r["id"] in cited}
    for name, text in pieces.items():
        files.write(root / "book" / "generated" / name, f"{text}\n".encode())
    for name, content in downloads.items():
        files.write(root / "book" / "generated" / "downloads" / "book" / name, content)
