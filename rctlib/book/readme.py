"""Write the book's answer and its figure into the README. `make readme` runs this."""

import re

from rctlib.book import headline, notebooks
from rctlib.book.verdicts import Row
from rctlib.support import files

BLOCK = re.compile(r"(?<=<!-- claims -->\n).*(?=<!-- end of claims -->)", re.S)


def block(rows: list[Row]) -> str:
    """The answer, the figure and its caption, in Markdown."""
    return f"{headline.answer(rows)}\n\n![{headline.ALT}](book/headline.png)\n\n{headline.caption(rows)}\n"


if __name__ == "__main__":
    first, readme = [row for row in notebooks.claims() if row["headline"]], files.PROJECT / "README.md"
    files.write(readme, BLOCK.sub(lambda _: block(first), readme.read_text("utf-8")).encode())
    picture = files.PROJECT / "book" / "headline.png"
    headline.figure(first).savefig(picture, dpi=144, bbox_inches="tight", pad_inches=0.15, metadata={"Software": None})
