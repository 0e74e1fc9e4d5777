"""Chapters that ship their outputs."""

import json

import nbformat
import pytest

from rctlib.book import notebooks, recorded

CHAPTER = """# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # A sum

# %% tags=["parameters"]
profile = "laptop"

# %%
print("chatter")
len(profile) * 7
"""


@pytest.mark.parametrize("name", recorded.names())
def test_shipped_outputs_come_from_the_present_code(name):
    notebook = recorded.replay(name)
    nbformat.validate(notebook)
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert (recorded.FOLDER / f"{name}.json").stat().st_size < 1e6


def test_outputs_outlive_a_change_of_prose_and_not_one_of_code(tmp_path, monkeypatch):
    monkeypatch.setattr(notebooks, "FOLDER", tmp_path)
    monkeypatch.setattr(recorded, "FOLDER", tmp_path / "recorded")
    monkeypatch.setenv("RCT_STATIC", "1")  # running a notebook sets these two
    monkeypatch.setenv("RCT_PROGRESS", "terminal")
    source, page = tmp_path / "sum.py", tmp_path / "sum.ipynb"
    source.write_text(CHAPTER)
    record = json.loads(recorded.refresh("sum").read_bytes())
    assert recorded.names() == ["sum"] and record["hardware"]["name"] and record["versions"]["torch"]

    source.write_text(CHAPTER.replace("A sum", "A product"))
    recorded.write("sum", page, "auto")
    title, _, result, note = nbformat.read(page, 4).cells
    assert title.source == "# A product" and record["hardware"]["name"] in note.source
    assert [output.data["text/plain"] for output in result.outputs] == ["42"]

    source.write_text(CHAPTER.replace("* 7", "* 8"))
    with pytest.raises(ValueError, match="rct record sum"):
        recorded.write("sum", page, "auto")
