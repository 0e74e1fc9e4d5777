import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image

from rctlib.own import folders, gather, labelfile

RANDOM = np.random.RandomState(0)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(RANDOM.randint(256, size=(12, 12, 3), dtype=np.uint8))).save(path, **options)
    return str(path)


def test_every_kind_of_image_decodes_to_upright_rgb(tmp_path):
    rgb = np.zeros((32, 48, 3), np.uint8)
    rgb[:16, :, 0], rgb[:, :16, 2] = 255, 255
    image, exif = Image.fromarray(rgb), Image.Exif()
    exif[0x0112] = 6
    turned = image.transpose(Image.Transpose.ROTATE_90)
    grey = np.asarray(image.convert("L"))
    cases = [
        (save(tmp_path / "a.PNG", image.convert("RGBA")), rgb),
        (save(tmp_path / "b.png", image.quantize(4)), rgb),
        (save(tmp_path / "b.gif", image.quantize(4)), rgb),
        (save(tmp_path / "c.jpg", image.convert("CMYK"), quality=100), rgb),
        (save(tmp_path / "c.tif", image.convert("CMYK")), rgb),
        (save(tmp_path / "d é.jpeg", turned, exif=exif, quality=100, subsampling=0), rgb),
        (save(tmp_path / "d.png", turned, exif=exif), rgb),
        (save(tmp_path / "e.webp", image, lossless=True), rgb),
        (save(tmp_path / "f.png", image.convert("L")), grey[..., None]),
        (save(tmp_path / "g.png", Image.fromarray(grey.astype(np.uint16) * 257)), grey[..., None]),
        (save(tmp_path / "g.tiff", Image.fromarray(grey.astype(np.uint16) * 257)), grey[..., None]),
    ]
    for path, expected in cases:
        decoded = folders.decode(path)
        assert decoded.shape == rgb.shape and np.abs(decoded.astype(int) - expected).max() <= 3, path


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
        save(target, Image.open(path).resize((12 * (1 + i % 3), 24), Image.Resampling.NEAREST))
        for litter in (".DS_Store", f"._{target.name}", "Thumbs.db", "notes.txt", "../.DS_Store"):
            (target.parent / litter).write_bytes(b"litter")
    ours, theirs = read(clean), read(tmp_path / "messy")
    assert torch.equal(ours.x, theirs.x) and torch.equal(ours.y, theirs.y)
    assert folders.layout(tmp_path / "messy")[0].classes == ["café", "dog"]
    assert torch.equal(
        ours.x[len(ours.y)], torch.tensor(folders.decode(clean / ours.names[ours.order[0]]).copy()).permute(2, 0, 1)
    )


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
        (lambda root: (root / "labeled").rename(root / "train"), "labeled does not exist"),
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
