import shutil
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image

from rctlib.own import folders, gather, labelfile, sources
from rctlib.support import images

RANDOM = np.random.RandomState(0)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(RANDOM.randint(256, size=(12, 12, 3), dtype=np.uint8))).save(path, **options)
    return str(path)


@pytest.fixture
def clean(tmp_path):
    for name in ("café", "dog"):
        for i in range(6):
            save(tmp_path / "clean" / "labeled" / name / f"{i}.png")
    for i in range(9):
        save(tmp_path / "clean" / "unlabeled" / f"{i}.png")
    return tmp_path / "clean"


def read(root):
    return gather.gather(*folders.layout(root), 12, 0)


def test_a_messy_folder_gives_the_same_tensors(clean, tmp_path):
    for i, path in enumerate(sorted(clean.rglob("*.png"), reverse=True)):
        parent = unicodedata.normalize("NFD", str(path.parent.relative_to(clean))).replace("labeled", "Labelled")
        target = tmp_path / "messy" / parent / ("trip 2/x" * (i % 2)) / f"Füße {i}.{['PNG', 'bmp', 'TIF'][i % 3]}"
        save(target, Image.open(path).resize((12 * (1 + i % 3),) * 2, Image.Resampling.NEAREST))
        for litter in (".DS_Store", f"._{target.name}", "Thumbs.db", "notes.txt", "../.DS_Store"):
            (target.parent / litter).write_bytes(b"litter")
    ours, theirs = read(clean), read(tmp_path / "messy")
    assert torch.equal(ours.x, theirs.x) and torch.equal(ours.y, theirs.y)
    assert folders.layout(tmp_path / "messy")[0].classes == ["café", "dog"]
    assert torch.equal(ours.x[len(ours.y)], images.pixels(clean / ours.names[ours.order[0]]))
    assert all(torch.equal(images.pixels(ours.original(i)), row) for i, row in enumerate(ours.x))


@pytest.mark.parametrize(
    ("leaves", "classes", "pool", "test"),
    [
        ("a b", "a b", 0, None),
        ("a b Unlabelled", "a b", 1, None),
        ("a b test/a test/b", "a b", 0, "test"),
        ("train/a train/b Valid/a Valid/b", "a b", 0, "Valid"),
        ("train/a train/b validation/a test/a test/b unlabeled/x", "a b", 1, "test"),
        ("train/a train/b val/a val/b test", "a b", 0, "val"),
        ("labeled/train/a labeled/train/b labeled/val/b unlabeled", "a b", 1, "val"),
        ("train/labeled/a train/labeled/b train/unlabeled test/a", "a b", 1, "test"),
        ("car train", "car train", 0, None),
        ("invalid valid", "invalid valid", 0, None),
        ("train/car train/train test/car test/train", "car train", 0, "test"),
    ],
)
def test_the_layouts_that_people_have(leaves, classes, pool, test, tmp_path):
    for leaf in leaves.split():
        save(tmp_path / leaf / "0.png")
    labelled, unlabelled = folders.layout(tmp_path)
    assert (labelled.classes, len(labelled), len(unlabelled)) == (classes.split(), 2, pool)
    assert labelled.test is None if test is None else all(f"{test}/" in name for name in labelled.test.names)


def test_a_test_split_judges_and_is_never_trained_on(clean):
    save(clean / "test/dog/new.png")
    save(clean / "test/dog/twin.png", Image.open(clean / "labeled/dog/0.png"))
    labelled, pool = folders.layout(clean)
    found = gather.gather(labelled, pool, 12, 0, test=sources.items(labelled.test))
    assert found.y.bincount().tolist() == [5, 5] and found.y_held.bincount().tolist() == [1, 2]


def truncated(root):
    path = root / "unlabeled" / "cut.jpg"
    save(path, Image.fromarray(RANDOM.randint(256, size=(200, 200, 3), dtype=np.uint8)))
    path.write_bytes(path.read_bytes()[:9000])


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda root: (root / "labeled" / "emu").mkdir(), "no images in .*emu"),
        (lambda root: (root / "unlabeled" / "bad.png").write_bytes(b""), "bad.png cannot be read"),
        (truncated, "cut.jpg cannot be read"),
        (
            lambda root: save(root / "unlabeled" / "big.png", Image.new("1", (9000, 8000))),
            "big.png has more than 64,000,000",
        ),
        (
            lambda root: save(root / "labeled/dog/twin.bmp", Image.open(root / "labeled/café/2.png")),
            "2.png and .*twin.bmp are the same",
        ),
        (lambda root: save(root / "labeled" / "loose.png"), "loose.png has no class"),
        (lambda root: (root / "labelled").mkdir(), "merge them"),
        (lambda root: shutil.rmtree(root / "labeled"), "a folder of images for each class"),
    ],
)
def test_a_fault_is_named(clean, harm, cause):
    harm(clean)
    with pytest.raises((ValueError, OSError), match=cause):
        read(clean)


NAMES, CLASSES = ["unlabeled/a, é.png", "unlabeled/b.png", "unlabeled/c.png"], ["=cmd()", "007", "Café"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\n".join(text.splitlines()[i] for i in (2, 1, 0, 3)).encode(),
        lambda text: "\n".join(reversed(text.splitlines())).encode(),
        lambda text: text.replace("confidence", "confidence,Label").encode(),
        lambda text: text.encode("utf-8"),
        lambda text: text.encode("cp1252"),
        lambda text: text.replace("\r\n", "\r").encode("utf-8"),
        lambda text: text.replace(",", "\t").replace("\t é", ", é").encode("utf-16"),
        lambda text: (
            "My labels;;\r\n" + text.replace(",", ";").replace("; é", ", é").replace("0.5", "0,5") + ";;\r\n"
        ).encode(),
        lambda text: (
            text.replace("'", "").replace("Café", " café ").replace("path", "Path").replace("/", "\\").encode()
        ),
    ],
)
def test_labels_survive_a_spreadsheet(resave, tmp_path):
    labelfile.write(path := tmp_path / "labels.csv", zip(NAMES, CLASSES, [0.5] * 3, strict=True))
    text = path.read_bytes().decode("utf-8-sig")
    assert ",'=cmd()," in text and ",'007," in text
    path.write_bytes(resave(text))
    assert labelfile.read(path, NAMES, CLASSES) == {0: 0, 1: 1, 2: 2}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("unlabeled/b.png,cow", "line 3: 'cow' is not a class"),
        ("z.png,007", "line 3: .*z.png"),
        ("unlabeled/c.png,007", "already has"),
    ],
)
def test_a_bad_row_is_named(row, cause, tmp_path):
    (path := tmp_path / "labels.csv").write_text(f"path,label\nunlabeled/c.png,Café\n{row}\n", "utf-8")
    with pytest.raises(ValueError, match=cause):
        labelfile.read(path, NAMES, CLASSES)


@pytest.mark.parametrize("title", ["label", "new label", "mine", ""])
def test_a_second_label_column_that_disagrees_is_named(title, tmp_path):
    (path := tmp_path / "labels.csv").write_text(f"path,label,{title}\n{NAMES[1]},007,\n{NAMES[2]},007,Café\n", "utf-8")
    with pytest.raises(ValueError, match="line 3"):
        labelfile.read(path, NAMES, CLASSES)
