import pytest
from hypothesis import given
from hypothesis import strategies as st

from rctlib import stats
from rctlib.support import spreadsheet, values


@pytest.mark.parametrize(("text", "expected"), [("8/255", 8 / 255), (" 8 / 255", 8 / 255), ("1e-3", 0.001), (2, 2.0)])
def test_numbers_may_be_text(text, expected):
    assert values.number("eps", text) == expected


@pytest.mark.parametrize("bad", ["nan", float("nan"), float("inf"), "1/0", "", "eight", None, True, [1], -0.1, "1e999"])
def test_a_bad_number_is_refused_by_name(bad):
    with pytest.raises(ValueError, match="alpha"):
        values.number("alpha", bad)


@given(st.lists(st.integers(1, 10**6), min_size=1, unique=True))
def test_a_list_reads_the_same_however_it_arrives(items):
    for form in (items, tuple(items), str(items), ",".join(map(str, items)), [str(i) for i in items]):
        assert values.listed("pools", form, values.count) == items


def test_the_text_false_is_false():
    assert [values.flag("train", word) for word in ("false", "False", "no", 0, "TRUE")] == [False] * 4 + [True]


@given(st.integers(1, 5000), st.floats(0, 1))
def test_wilson_interval_is_scipys(n, share):
    from scipy.stats import binomtest

    right = round(share * n)
    assert stats.wilson(right / n, n) == pytest.approx(binomtest(right, n).proportion_ci(method="wilson"), abs=1e-9)


@pytest.mark.parametrize("text", ["=1+1", "@x", "-a", "+1", "\t=x", "007", "1-2", "1e5", "3.10", "SEPT2", "TRUE", "'a"])
def test_text_that_a_spreadsheet_would_change_is_guarded(text):
    assert spreadsheet.guard(text) == "'" + text


@pytest.mark.parametrize("text", ["cat", "0", "12", "unlabeled/1-2.png", "café au lait", "marten", "e"])
def test_other_text_is_left_alone(text):
    assert spreadsheet.guard(text) == text


@pytest.mark.parametrize("typed", ["1", "1.0", "8", 8])
def test_a_radius_in_grey_levels_is_refused(typed):
    with pytest.raises(ValueError, match=r"Did you mean \d/255"):
        values.radius("eps", typed)
    assert values.radius("eps", typed, "l2") >= values.radius("eps", 1) == 1
