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
    """The figure in base 64. It keeps the layout that it has there."""
    if engine := figure.get_layout_engine():  # `savefig` would find the layout twice
        engine.execute(figure)
        figure.set_layout_engine("none")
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


def downloads(name: str, data: pd.DataFrame, *drawn: "Figure") -> str:
    """HTML that offers `data` as CSV, and figures as the pages of a PDF."""
    from matplotlib.backends.backend_pdf import PdfPages

    with PdfPages(pdf := io.BytesIO(), metadata={"CreationDate": None}) as pages:
        for figure in drawn:
            figure.set_layout_engine("none")  # the PDF keeps the layout that the picture has found
            pages.savefig(figure)
    table = data.map(lambda v: spreadsheet.guard(v) if isinstance(v, str) else v).to_csv(index=False)
    links = (
        f'<a download="{html.escape(name)}.{mime[-3:]}" href="data:{mime};base64,{base64.b64encode(content).decode()}">'
        f"{mime[-3:].upper()}</a>"
        for mime, content in {"text/csv": table.encode("utf-8-sig"), "application/pdf": pdf.getvalue()}.items()
    )
    return f" Download: {' · '.join(links)}"


def absent(text: str, anchor: str = "") -> None:
    """Display a line in place of a figure that would be empty."""
    display(HTML(f'<p class="provenance absent"{anchor}>Nothing to draw: {html.escape(text)}</p>'))


def show(drawn: Any, alt: str, text: str, chapter: str, number: int, data: pd.DataFrame) -> None:
    """Display a chapter's figure and its caption, which offers the figure as PDF and its `data` as CSV."""
    from rctlib.book import plots

    figure, anchor = plots.finish(drawn), f' id="figure-{number}"'
    if not any(map(plots.filled, figure.axes)):
        return absent(text, anchor)
    bundle = {"image/png": png(figure), "text/plain": alt}
    metadata = {"image/png": {"alt": alt, "width": round(figure.get_figwidth() * 100)}}
    links = downloads(f"{chapter}-{number}", data, figure)
    if static():
        bundle["text/html"] = f"<div{anchor}>{picture(figure, alt, bundle['image/png'])}</div>"
    display(bundle, raw=True, metadata=metadata)
    display(HTML(caption(text, links)))


def portable(path: Path) -> None:
    """Leave only the PNG of a notebook's figures, since Jupyter blanks pictures in HTML that it does not trust."""
    notebook = json.loads(path.read_bytes())
    for output in (output for cell in notebook["cells"] for output in cell.get("outputs", ())):
        if "image/png" in output.get("data", ()):
            output["data"].pop("text/html", None)
    files.write(path, json.dumps(notebook, indent=1).encode())
