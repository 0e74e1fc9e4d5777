"""Put a figure on the page, with alt text and a caption, and in the book a second layout for phones."""

import base64
import html
import io
import os

from IPython.display import HTML, display
from matplotlib.figure import Figure


def static() -> bool:
    """Whether the output will be read without a kernel."""
    return bool(os.environ.get("RCT_STATIC"))


def png(figure: Figure) -> str:
    """The figure in base 64."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=140, facecolor="white", metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _stacked(figure: Figure) -> Figure:
    """Rearrange the figure's panels into one column."""
    panels = figure.axes
    grid = figure.add_gridspec(len(panels), 1)
    for row, panel in enumerate(panels):
        panel.set_subplotspec(grid[row])
    figure.set_size_inches(4, 2.9 * len(panels) + 0.5 * bool(figure.legends))
    for legend in figure.legends[:]:
        legend.remove()
        labels = [text.get_text() for text in legend.get_texts()]
        figure.legend([h for h in legend.legend_handles if h], labels, loc="outside upper center", ncols=2, fontsize=8)
    return figure


def picture(figure: Figure, alt: str, wide: str | None = None) -> str:
    """HTML for a figure. One of several panels changes to a column on a narrow screen."""
    width, wide = round(figure.get_figwidth() * 100), wide or png(figure)
    source = ""
    if len(figure.axes) > 1:
        source = f'<source media="(max-width: 600px)" srcset="data:image/png;base64,{png(_stacked(figure))}">'
    image = f'<img src="data:image/png;base64,{wide}" alt="{html.escape(alt)}" style="width:{width}px;max-width:100%">'
    return f"<picture>{source}{image}</picture>"


def caption(text: str) -> str:
    """HTML for the line under a figure."""
    return f'<p class="provenance">{html.escape(text)}</p>'


def show(figure: Figure, alt: str, text: str, *, headline: bool = False) -> None:
    """Display a figure and its caption."""
    bundle = {"image/png": png(figure), "text/plain": alt}
    metadata: dict[str, object] = {"image/png": {"alt": alt, "width": round(figure.get_figwidth() * 100)}}
    if static():
        bundle["text/html"] = picture(figure, alt, bundle["image/png"])
    display(bundle, raw=True, metadata=metadata | ({"rct_headline": text} if headline else {}))
    display(HTML(caption(text)))
