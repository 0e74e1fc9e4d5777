"""Put a figure on the page, with alt text, a caption and downloads, and in the book a second layout for phones."""

import base64
import html
import io
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import HTML, display

from rctlib.support import files, spreadsheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def static() -> bool:
    """Whether the output will be read without a kernel."""
    return bool(os.environ.get("RCT_STATIC"))


def png(figure: "Figure") -> str:
    """The figure in base 64."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=140, facecolor="white", metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def picture(figure: "Figure", alt: str, wide: str | None = None) -> str:
    """HTML for a figure. On a narrow screen its panels stand in a column."""
    from rctlib.book import plots

    width, wide = round(figure.get_figwidth() * 100), wide or png(figure)
    source = f'<source media="(max-width: 600px)" srcset="data:image/png;base64,{png(plots.stacked(figure))}">'
    image = f'<img src="data:image/png;base64,{wide}" alt="{html.escape(alt)}" style="width:{width}px;max-width:100%">'
    return f"<picture>{source}{image}</picture>"


def caption(text: str, links: str = "") -> str:
    """HTML for the line under a figure."""
    return f'<p class="provenance">{html.escape(text)}{links}</p>'


def _link(name: str, mime: str, content: bytes) -> str:
    address = f"data:{mime};base64,{base64.b64encode(content).decode()}"
    return f'<a download="{html.escape(name)}" href="{address}">{name.rpartition(".")[2].upper()}</a>'


def show(drawn: Any, alt: str, text: str, chapter: str, number: int, data: pd.DataFrame) -> None:
    """Display a chapter's figure and its caption, which offers the figure as PDF and its `data` as CSV."""
    from rctlib.book import plots

    figure, name = plots.finish(drawn), f"{chapter}-{number}"
    bundle = {"image/png": png(figure), "text/plain": alt}
    metadata = {"image/png": {"alt": alt, "width": round(figure.get_figwidth() * 100)}}
    figure.set_layout_engine("none")  # the PDF keeps the layout that the picture has just found
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    table = data.map(lambda v: spreadsheet.guard(v) if isinstance(v, str) else v).to_csv(index=False)
    csv = _link(f"{name}.csv", "text/csv", table.encode("utf-8-sig"))
    if static():
        bundle["text/html"] = f'<div id="figure-{number}">{picture(figure, alt, bundle["image/png"])}</div>'
    display(bundle, raw=True, metadata=metadata)
    display(HTML(caption(text, f" Download: {csv} · {_link(f'{name}.pdf', 'application/pdf', pdf.getvalue())}")))


def portable(path: Path) -> None:
    """Leave only the PNG of a notebook's figures, since Jupyter blanks pictures in HTML that it does not trust."""
    notebook = json.loads(path.read_bytes())
    for output in (output for cell in notebook["cells"] for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", ()):
            output["data"].pop("text/html", None)
    files.write(path, json.dumps(notebook, indent=1).encode())
