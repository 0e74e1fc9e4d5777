"""Sliders over a figure: ipywidgets under a kernel, and plain HTML over ready frames in the book."""

import html
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from IPython.display import HTML, display
from matplotlib.figure import Figure

from rctlib.book import figures

# Runs in the page when a slider moves: update its label, and show the frame that the sliders name.
_ON_INPUT = """
const sliders = [...this.querySelectorAll('input')];
for (const s of sliders) s.nextElementSibling.value = s.ariaValueText = s.dataset.labels.split('|')[s.value];
const key = sliders.map(s => s.value).join();
for (const frame of this.querySelectorAll('[data-frame]')) frame.hidden = frame.dataset.frame !== key;
"""


def label(value: float) -> str:
    """A slider's value, as n/255 where it is one."""
    steps = value * 255
    return f"{round(steps)}/255" if 0 < value < 0.5 and abs(steps - round(steps)) < 1e-6 else f"{value:g}"


def explore(
    draw: Callable[..., Figure],
    controls: Mapping[str, Sequence[float]],
    *,
    alt: str,
    caption: str,
    live: Mapping[str, Iterable[float]] | None = None,
) -> None:
    """Show `draw(*values)` under one slider for each control, starting from their middle values.

    Under a kernel, the sliders also offer the values in `live`, which `draw` computes when asked.
    """
    start = {name: options[len(options) // 2] for name, options in controls.items()}

    def frame(values: Sequence[float]) -> str:
        settings = ", ".join(f"{name} = {label(value)}" for name, value in zip(controls, values, strict=True))
        return figures.picture(draw(*values), f"{alt} ({settings})")

    if figures.static():
        display(HTML(_page(frame, controls, start) + figures.caption(caption)))
        return
    import ipywidgets

    def slider(name: str) -> Any:
        options = [(label(value), value) for value in sorted({*controls[name], *(live or {}).get(name, ())})]
        return ipywidgets.SelectionSlider(options=options, value=start[name], description=name, continuous_update=False)

    sliders, shown = [slider(name) for name in controls], ipywidgets.HTML()

    def update(_: object = None) -> None:
        shown.value = frame([s.value for s in sliders])

    for control in sliders:
        control.observe(update, "value")
    update()
    display(ipywidgets.VBox([*sliders, shown, ipywidgets.HTML(figures.caption(caption))]))


def _page(
    frame: Callable[[Sequence[float]], str], controls: Mapping[str, Sequence[float]], start: Mapping[str, float]
) -> str:
    parts = []
    for name, options in controls.items():
        parts.append(
            f'<label><span>{html.escape(name)}</span> <input type="range" autocomplete="off" min="0" '
            f'max="{len(options) - 1}" value="{options.index(start[name])}" '
            f'data-labels="{"|".join(map(label, options))}"><output>{label(start[name])}</output></label>'
        )
    for choice in itertools.product(*map(enumerate, controls.values())):
        positions, values = zip(*choice, strict=True)
        hidden = "" if list(values) == list(start.values()) else " hidden"
        parts.append(f'<div data-frame="{",".join(map(str, positions))}"{hidden}>{frame(values)}</div>')
    return f'<div class="explorer" oninput="{html.escape(_ON_INPUT)}">{"".join(parts)}</div>'
