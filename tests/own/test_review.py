import csv

import pytest
from PIL import Image

from rctlib import own
from rctlib.own import labelfile
from rctlib.own.review import Review
from rctlib.support import files

NAMES = [f"unlabeled/{name}.png" for name in ("a", "b", "c&d")]
CLASSES = ["=cat", "dog"]
# As a spreadsheet in another country saves it, with a title, a column of the user's and a cell beyond the header.
SHEET = """My photos;;;
Path;Label;confidence;mine
unlabeled/a.png;'=cat;0,9;café, or not
unlabeled/b.png;DOG;0,2;;far right
unlabeled/c&d.png;;0,5;
"""


@pytest.fixture
def path(tmp_path):
    for name in [*NAMES, *(f"labeled/{name}/1.png" for name in CLASSES)]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "labels.csv").write_bytes(SHEET.encode("cp1252"))
    return tmp_path / "labels.csv"


def menus(review):
    return [tile.children[1] for tile in review.tiles.children]


def test_a_choice_is_saved_and_nothing_else_changes(path):
    review = Review(path.parent, path, per_page=2)
    assert [menu.value for menu in menus(review)] == ["dog", ""] and path.read_bytes() == SHEET.encode("cp1252")
    assert "c&amp;d" in review.tiles.children[1].children[2].value
    path.write_bytes(SHEET.replace("or not", "edited meanwhile").encode("cp1252"))
    menus(review)[0].value = "=cat"
    assert list(csv.reader(path.open(encoding="utf-8-sig"))) == [
        ["My photos", "", "", ""],
        ["Path", "Label", "confidence", "mine", "", "checked"],
        [NAMES[0], "'=cat", "0,9", "café, edited meanwhile"],
        [NAMES[1], "'=cat", "0,2", "", "far right", "checked"],
        [NAMES[2], "", "0,5", ""],
    ]
    assert labelfile.read(path, NAMES, CLASSES) == {0: 0, 1: 0}


def test_checked_images_come_last_the_next_time(path):
    review = Review(path.parent, path, per_page=2)
    review.accept.click()
    assert review.shown == [0] and "2 images are checked" in review.status.value
    menus(review)[0].value = ""
    assert labelfile.read(path, NAMES, CLASSES) == {1: 1}
    path.write_text(path.read_text("utf-8-sig").replace("far right,checked", "far right,"), "utf-8")
    assert Review(path.parent, path).shown == [1, 2, 0]


def test_a_choice_that_cannot_be_written_is_said_and_kept(path, monkeypatch):
    def locked(*_):
        raise PermissionError("in use")

    review = Review(path.parent, path, per_page=2)
    with monkeypatch.context() as patch:
        patch.setattr(files, "write", locked)
        menus(review)[1].value = "dog"
        review.skip.click()
    assert "NOT SAVED" in review.status.value and review.page == 0
    review.skip.click()
    assert labelfile.read(path, NAMES, CLASSES)[2] == 1 and review.page == 1


def test_a_row_deleted_meanwhile_comes_back_with_its_new_label(path):
    review = Review(path.parent, path)
    path.write_text("path,label\nunlabeled/a.png,dog\n")
    menus(review)[0].value = "=cat"
    assert labelfile.read(path, NAMES, CLASSES) == {0: 1, 1: 0}


def test_a_page_without_a_kernel_gets_a_still(path, monkeypatch):
    review = Review(path.parent, path)
    assert "application/vnd.jupyter.widget-view+json" in review._repr_mimebundle_()
    monkeypatch.setenv("RCT_STATIC", "1")
    (still,) = review._repr_mimebundle_().values()
    assert still.count("<img") == 3 and "<option>=cat" in still and "c&amp;d" in still


def test_the_practice_folder_is_whole_or_absent_and_never_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("RCT_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="git clone"):
        own.practice(photos := tmp_path / "photos")
    for name in [*(f"train/hat/{i:02}.jpg" for i in range(22)), "test/hat/a.jpg", ".git/objects/pack"]:
        files.write(tmp_path / "clothing" / name, b"")
    assert sorted(path.name for path in own.practice(photos).glob("unlabeled/*")) == ["20.jpg", "21.jpg"]
    assert {path.name: len([*path.glob("hat/*")]) for path in photos.iterdir()} == {
        "labeled": 20,
        "test": 1,
        "unlabeled": 0,
    }
    (photos / "unlabeled" / "20.jpg").unlink()
    assert not (own.practice(photos) / "unlabeled" / "20.jpg").exists()
