"""A folder of real photographs to practise on."""

import shutil
import tempfile
from pathlib import Path

from rctlib import data
from rctlib.support import files, images

SOURCE = "https://github.com/alexeygrigorev/clothing-dataset-small"
LABELLED = 20  # of each class


def _clothing(root: Path) -> None:
    if not (source := files.data_folder() / "clothing").is_dir():
        raise FileNotFoundError(f'the photographs are not there yet. Run: git clone --depth 1 {SOURCE} "{source}"')
    for kind in source.glob("*/*/"):
        for i, path in enumerate(sorted(kind.glob("*.jpg"))):
            place = Path(kind.parent.name, kind.name)
            if kind.parent.name == "train":
                place = Path("labeled", kind.name) if i < LABELLED else Path("unlabeled")
            (root / place).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, root / place / path.name)


def _smoke(root: Path) -> None:
    x, y, *_ = data.load("smoke")
    for i in range(200):
        place = root / (f"labeled/{y[i]}" if i < 80 else "unlabeled" if i < 160 else f"test/{y[i]}")
        place.mkdir(parents=True, exist_ok=True)
        images.read(x[i]).save(place / f"{i}.png")


def practice(folder: Path | str, profile: str = "laptop") -> Path:
    """Lay out photographs of clothes in `folder`, unless it exists: 20 labelled of each class, a pool and a test split.

    They are copied from `clothing/` in the data folder. The `smoke` profile writes built-in images in their place.
    """
    if not (folder := Path(folder)).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (_smoke if profile == "smoke" else _clothing)(whole := Path(scratch) / "photos")
            whole.rename(folder)
    return folder
