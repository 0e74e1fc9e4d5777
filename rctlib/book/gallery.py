"""Small images under captions, as cards that lie side by side on a laptop and in a column on a phone."""

import base64
import html
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
from IPython.display import HTML
from PIL import Image

from rctlib.book import figures
from rctlib.support import files
from rctlib.support.images import address

WIDTH = 350  # of a card, in pixels


def _tile(image: Any, caption: str, wrong: bool) -> str:
    pixels = np.asarray(image).transpose(1, 2, 0)
    if pixels.dtype != np.uint8:
        pixels = (255 * pixels.clip(0, 1)).round().astype(np.uint8)
    picture = Image.fromarray(pixels.squeeze(2) if pixels.shape[2] == 1 else pixels)
    first, *rest = html.escape(caption).split("\n")
    first = f'<b style="color:#d55e00">✗\xa0{first}</b>' if wrong else first
    return (
        f'<div><img class="dark-light" src="{address(picture)}" alt="{html.escape(", ".join(caption.splitlines()))}" '
        f'style="display:block;width:100%;margin:0 0 2px;image-rendering:pixelated">{"<br>".join([first, *rest])}</div>'
    )


def card(title: str, images: Any, captions: Iterable[str], wrong: Any = False, *, columns: int = 4) -> HTML:
    """N×C×H×W images, as bytes or in [0, 1], each above its caption. Those that are `wrong` get a cross."""
    tiles = (_tile(*tile) for tile in zip(images, captions, np.broadcast_to(wrong, len(images)), strict=True))
    return HTML(
        f'<div style="width:{WIDTH}px;max-width:100%"><p style="margin:0 0 4px;font-size:14px;font-weight:600">'
        f'{html.escape(title)}</p><div style="display:grid;grid-template-columns:repeat({columns},1fr);gap:6px;'
        f'font-size:12px;line-height:1.25;text-align:center">{"".join(tiles)}</div></div>'
    )


def attack(title: str, model: Any, x: Any, x_adv: Any, y: Any, names: Sequence[str]) -> HTML:
    """A row for each image: clean, its perturbation stretched to full contrast, and attacked, with the predictions."""
    from rctlib import evaluate

    (sure, before), (sure_adv, after) = (evaluate.predict(model, z).softmax(1).max(1) for z in (x, x_adv))
    images, captions, wrong = [], [], []
    for i, change in enumerate(x_adv - x):
        gain = 0.5 / float(change.abs().max()) if change.any() else 1
        images += [x[i], 0.5 + gain * change, x_adv[i]]
        captions += [f"{names[int(before[i])]} {sure[i]:.0%}\nclean", f"perturbation\n× {gain:.0f}"]
        captions += [f"{names[int(after[i])]} {sure_adv[i]:.0%}\nattacked"]
        wrong += [bool(before[i] != y[i]), False, bool(after[i] != y[i])]
    return card(title, images, captions, wrong, columns=3)


def sheet(*cards: HTML, caption: str = "") -> HTML:
    """Cards together, above a caption."""
    inside = "".join(card.data for card in cards)
    row = f'<div style="display:flex;flex-wrap:wrap;justify-content:center;gap:16px">{inside}</div>'
    return HTML(row + figures.caption(caption) * bool(caption))


def diagram(name: str) -> HTML:
    """One of the book's drawings, `cotraining` or `queue`."""
    cards = []
    for path in sorted((files.PROJECT / "book" / "pictures").glob(f"{name}-*.svg")):
        title = html.escape(ElementTree.parse(path).findtext("{*}title", ""))
        address = f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"
        cards.append(HTML(f'<img class="dark-light" src="{address}" alt="{title}" style="max-width:100%;margin:0">'))
    return sheet(*cards)
