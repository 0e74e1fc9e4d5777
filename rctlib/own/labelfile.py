"""`labels.csv`: write pseudo-labels for a person to check, and read them back from a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import charset_normalizer

from rctlib.support import files, spreadsheet


def write(path: Path, rows: Iterable[tuple[str, str, float]]) -> None:
    """Write path, label and confidence. The byte-order mark makes Excel read it as UTF-8."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["path", "label", "confidence"])
    writer.writerows((spreadsheet.guard(name), spreadsheet.guard(label), f"{p:.4f}") for name, label, p in rows)
    files.write(path, buffer.getvalue().encode("utf-8-sig"))


def _rows(path: Path) -> Iterable[tuple[int, str, str]]:
    """Line number, path and label of each row below the header, whatever the separator."""
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    lines = io.StringIO(unicodedata.normalize("NFC", str(decoded or "")), newline=None).readlines()
    for start, line in enumerate(lines):
        separator = (re.findall(r"[,;\t|]", line) or [","])[0]
        header = [
            name.strip().lower() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        ]
        if "path" in header and "label" in header:
            reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    cells = dict(zip(header, row, strict=False))
                    yield start + 1 + reader.line_num, cells.get("path", ""), cells.get("label", "")
            except csv.Error as error:
                raise ValueError(f"{path}, line {start + 1 + reader.line_num}: {error}") from None
            return
    raise ValueError(f"{path} has no header with the columns path and label; save it as CSV")


def _matcher(names: Sequence[str]) -> dict[str, int]:
    """Each name's position by its spelling; also in lower case and without spaces, where that is unambiguous."""
    loose: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        loose.setdefault(name.strip().casefold(), []).append(i)
    return {key: found[0] for key, found in loose.items() if len(found) == 1} | {
        name: i for i, name in enumerate(names)
    }


def read(path: Path, names: Sequence[str], classes: Sequence[str]) -> dict[int, int]:
    """The class of each listed image, by position in `names`. A row with an empty label is left out."""
    images, known, labels = _matcher(names), _matcher(classes), dict[int, int]()

    def look_up(table: dict[str, int], cell: str) -> int | None:
        bare = cell.strip().removeprefix("'")
        return next((table[key] for key in (cell.removeprefix("'"), cell, bare, bare.casefold()) if key in table), None)

    for line, name, label in _rows(path):
        if not label.strip():
            continue
        if (image := look_up(images, name)) is None and (image := look_up(images, name.replace("\\", "/"))) is None:
            raise ValueError(f"{path}, line {line}: there is no unlabelled image {name!r}")
        if (number := look_up(known, label)) is None:
            raise ValueError(f"{path}, line {line}: {label!r} is not a class. The classes are: {', '.join(classes)}")
        if labels.setdefault(image, number) != number:
            raise ValueError(f"{path}, line {line}: {name!r} already has the label {classes[labels[image]]!r}")
    if not labels:
        raise ValueError(f"{path} labels no image")
    return dict(sorted(labels.items()))
