"""Copy the built book's headline figure and claims into the README. `make readme` runs this."""

import json
import re
import shutil
from typing import Any

from rctlib.book import verdicts
from rctlib.support import files

MAIN = re.compile(
    "deep co-training (beats|reaches)|labels about|ends above|ResNet10: RCT|TRADES, CNN13: RCT.*PGD"
    "|queue fits the training|16 times"
)
BLOCK = re.compile(r"(?<=<!-- claims -->\n).*(?=<!-- end of claims -->)", re.S)


def block(summary: dict[str, Any]) -> str:
    """The figure, its caption, the main claims that have been run and any that did not reproduce, in Markdown."""
    run = [row for row in summary["claims"] if row["verdict"] != verdicts.NOT_RUN]
    shown = {row["claim"] for row in run if MAIN.search(row["claim"]) or row["verdict"] == verdicts.REFUTED}
    rows = [row for row in run if row["claim"] in shown]
    table = [[name.capitalize() for name in verdicts.COLUMNS], ["---"] * len(verdicts.COLUMNS)]
    table += [[row[name] for name in verdicts.COLUMNS] for row in verdicts.once(rows)]
    return (
        f"![Pseudo-label accuracy of each annotator](book/headline.png)\n\n{summary['caption']} "
        "\\* is not in the paper; † uses outside data.\n\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in table)
        + f"\nThe book has the rest. {verdicts.tally(summary['claims'])}\n"
    )


if __name__ == "__main__":
    generated, readme = files.PROJECT / "book" / "generated", files.PROJECT / "README.md"
    text = block(json.loads((generated / "summary.json").read_bytes()))
    files.write(readme, BLOCK.sub(lambda _: text, readme.read_text("utf-8")).encode())
    shutil.copy(generated / "headline.png", files.PROJECT / "book")
