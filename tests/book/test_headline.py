"""The front page's answer is true, and its figure whole, whatever the verdicts are."""

import re
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rctlib.book import headline, summary
from rctlib.book.verdicts import corrected
from rctlib.support import files

YES, NO, OPEN, UNRUN = "reproduced", "contradicted", "undecided", "not run"
NUMBERS = {YES: (3, 2, 4), NO: (-1.5, -3, 0.5), OPEN: (0.5, None, None), UNRUN: (None, None, None)}


def rows(*verdicts, **changes):
    return [
        dict(zip(("estimate", "low", "high"), NUMBERS[verdict], strict=True))
        | {"id": f"H{i}", "verdict": verdict, "seeds": 3 * (verdict != UNRUN), "paper": 17 if i == 5 else None}
        | {"holm": True, "smallest": 1, "scale": "laptop", "data": "CIFAR-10"}
        | changes
        for i, verdict in enumerate(verdicts, 1)
    ]


@given(st.lists(st.sampled_from([YES, NO, OPEN, UNRUN]), min_size=8, max_size=8))
def test_the_answer_puts_each_claim_once_under_its_own_verdict(verdicts):
    text = headline.answer(rows(*verdicts))
    assert len(re.findall(r"\.( |$)", text)) == 2
    _, *parts = re.split(r"(show|contradict|leave open)\b", text)
    said = [
        (id, verb)
        for verb, part in zip(parts[::2], parts[1::2], strict=True)
        for ids, clause in headline.CLAUSES.items()
        if re.search(f"(that|whether) {clause}( \\(|[,;.])", part)
        for id in ids.split()
    ]
    verbs = {YES: "show", NO: "contradict", OPEN: "leave open", UNRUN: "leave open"}
    assert sorted(said) == [(f"H{i}", verbs[verdict]) for i, verdict in enumerate(verdicts, 1)]


@pytest.mark.parametrize(
    ("verdicts", "opening"),
    [
        ([YES] * 7 + [NO], "holds:** our runs show"),
        ([NO] * 7 + [YES], "does not hold:** our runs **contradict"),
        ([YES] * 6 + [OPEN, YES], "is reproduced in part:** our runs show"),
        ([NO] + [OPEN] * 6 + [YES], "is not reproduced:** our runs **contradict"),
        ([OPEN] * 6 + [UNRUN, YES], "is neither confirmed nor refuted:** our runs **leave open"),
    ],
)
def test_the_posts_claim_has_no_say_on_the_paper(verdicts, opening):
    assert headline.answer(rows(*verdicts)).startswith(f"**At our scale, the paper {opening}")


def test_a_smaller_effect_than_the_papers_is_said_to_be_so():
    assert "by 3.0 points, where the paper has 17" in headline.answer(rows(*[YES] * 8))


def test_the_caption_names_the_verdicts_that_fall_to_holm():
    assert headline.caption(rows(YES, OPEN, NO, holm=False)).endswith("Holm’s correction: H1, H3.")
    assert "Holm" not in headline.caption(rows(OPEN, UNRUN))


def test_the_caption_says_where_the_strong_attack_disagrees():
    def caption(strong):
        first, twin = rows(YES, strong, p=0, measured="+0.5 points")
        return headline.caption(
            corrected([first | {"headline": True}, twin | {"headline": False, "id": "h1-strong"}])[:1]
        )

    assert caption(OPEN).endswith("under a stronger attack it is undecided, at +0.5 points.")
    assert "stronger" not in caption(YES) + caption(UNRUN)


def test_the_caption_says_when_the_better_annotator_is_people():
    claims = rows(YES, YES, YES)
    assert "people" not in headline.caption(claims)
    claims[1]["scale"] = "laptop, tuned, crowd labels"
    assert "In H2 the better annotator is not a network" in headline.caption(claims)


def test_the_caption_explains_an_undecided_claim_whose_interval_would_decide():
    assert "condition of the protocol: H1." in headline.caption(rows(OPEN, YES, low=1.2, high=3.1))
    assert "condition" not in headline.caption(rows(OPEN, low=-1, high=2))


@pytest.mark.parametrize("narrow", [False, True])
def test_the_figure_has_every_interval_and_no_words_collide(narrow):
    claims = rows(YES, NO, OPEN, UNRUN, YES, YES, NO, YES, scale="laptop, 600 epochs with cross-entropy")
    claims[7] |= {"estimate": 60, "low": -30, "high": 99}
    figure = headline.figure(claims, narrow=narrow)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    bars = [lines.get_segments()[0][:, 0].tolist() for lines in ax.collections if lines.get_linewidth()[0] > 2]
    assert bars == [[row["low"], row["high"]] for row in claims if row["low"] is not None]
    assert ax.get_xlim()[0] < -30 and ax.get_xlim()[1] > 99
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [text for text, box in zip(ax.texts, boxes, strict=True) if box.count_overlaps(boxes) > 1] == []
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
    assert "claims.html#H8" in ElementTree.tostring(
        ElementTree.fromstring(headline.svg(claims, narrow=narrow)), "unicode"
    )


def test_the_citation_has_an_address_only_if_the_repository_has_one():
    config = yaml.safe_load((files.PROJECT / "_config.yml").read_bytes())
    assert "url" not in summary.citation(config | {"repository": {"url": ""}})
    assert "url = {https://example.org/a/b}" in summary.citation(
        config | {"repository": {"url": "https://example.org/a/b"}}
    )
    cff = yaml.safe_load((files.PROJECT / "CITATION.cff").read_bytes())
    assert all(cff[name] in summary.citation(config) for name in ("title", "version"))
