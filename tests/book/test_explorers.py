"""Sliders over plots: in a page without a kernel, and as widgets."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rctlib.book import explorers
from rctlib.support import values

CONTROLS = {"x": [0.1, 0.2, 0.9], "<y>": [2 / 255, 0.5]}


@pytest.fixture
def explore(monkeypatch):
    """What an explorer of one ring displays. `during` is called before each frame."""

    def shown(*, static, during=lambda: None, **options):
        outputs = []
        monkeypatch.setenv("RCT_STATIC", "1" * static)
        monkeypatch.setattr(explorers, "display", lambda output, **_: outputs.append(output))
        (ax,) = explorers.panels(1)
        ax.plot([0, 1], [0, 1], color="blue")

        def present(x, y):
            during()
            ax.plot(x, y, **explorers.RING)
            return f"<at> {x}"

        explorers.explore(present, [ax], CONTROLS, pd.DataFrame(), alt="A ring", caption="", **options)
        return outputs[0]

    return shown


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


@pytest.mark.parametrize(
    ("value", "text"), [(0.2, "0.2"), (0.4, "0.4"), (8 / 255, "8/255"), (0.031, "0.031"), (0, "0")]
)
def test_only_a_value_that_needs_it_is_written_as_a_fraction(value, text):
    assert explorers.label(value) == text


@given(st.integers(0, 255).map(lambda n: n / 255) | st.integers(0, 9999).map(lambda n: n / 1000))
def test_a_label_reads_back_as_its_value(value):
    assert values.number("value", explorers.label(value)) == pytest.approx(value, abs=1e-12)


def test_the_page_shows_the_picture_that_a_kernel_draws(explore, page):
    """The page lays a layer on a background, and the widget draws both together."""
    page.set_content(explore(static=True).data)
    x, y, _, shown, _ = explore(static=False).children
    assert (
        page.locator("output").all_inner_texts() == ["0.2", "0.5"] and page.locator("span").last.inner_text() == "<y>"
    )
    for slider in page.locator("input").all():
        slider.fill("0")
    x.value, y.value = 0.1, 2 / 255
    assert (
        page.locator("output").all_inner_texts() == ["0.1", "2/255"] and page.get_by_text("<at> 0.1").first.is_visible()
    )
    seen = pixels(page.locator("img:visible").screenshot())
    page.set_content(shown.value)
    drawn = pixels(page.locator("img").screenshot())

    def centre(image, channel):  # of what is mainly of one colour
        return np.argwhere(image[..., channel] - image[..., 2 - channel] > 100).mean(0)

    assert all(np.allclose(centre(seen, channel), centre(drawn, channel), atol=3) for channel in (0, 2))
    assert centre(seen, 0)[0] > centre(seen, 2)[0] + 50  # the ring has moved down, and left none behind


@given(st.lists(st.booleans(), min_size=6, max_size=6))
def test_sliders_keep_only_stops_at_which_every_run_is_stored(done):
    rows = pd.DataFrame(itertools.product(*CONTROLS.values()), columns=list(CONTROLS))
    left = explorers.stored(rows.assign(status=np.where(done, "ok", "missing")), CONTROLS)
    offered, stored = set(itertools.product(*left.values())), set(rows[done].itertuples(index=False, name=None))
    assert offered <= stored and bool(offered) == any(done) and (left == CONTROLS) == all(done)


def test_a_live_slider_says_that_it_is_busy_and_why_it_stopped(explore):
    said, status = [], None

    def during():
        said.append(status and status.value)
        if status and x.value == 0.7:
            raise OSError("the disk is full")

    x, _, status, shown, _ = explore(static=False, during=during, live={"x": [0.5, 0.7]}).children
    x.value = 0.5
    assert said[-1] == "Working…" and status.value == "" and "x = 0.5" in shown.value
    x.value = 0.7
    assert "the disk is full" in status.value


def test_every_slider_of_the_book_has_five_stops_that_change_its_picture(book, page):
    pages = [path for path in (book / "book").glob("*.html") if 'class="explorer' in path.read_text("utf-8")]
    assert len(pages) >= 5
    page.emulate_media(color_scheme="dark")
    for path in pages:
        assert path.stat().st_size < 2e6, path
        page.goto(path.as_uri())
        for explorer in page.locator(".explorer").all():
            assert explorer.locator("img:visible").last.evaluate("i => getComputedStyle(i).padding") == "0px"
            whole = "not yet trained" not in explorer.locator("+ .provenance").inner_text()
            for slider in explorer.locator("input").all():
                frames, stops = set(), int(slider.get_attribute("max")) + 1
                for stop in range(stops):
                    slider.fill(str(stop))
                    frames.add(tuple(explorer.locator("img:visible").evaluate_all("all => all.map(i => i.src)")))
                slider.fill(str(stops // 2))
                assert len(frames) == stops and (stops >= 5 or not whole), path
