"""`labels.csv`: write pseudo-labels for a person to check, and read them back from a spreadsheet."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rctlib.support import files, spreadsheet


def write(path: Path, rows: Iterable[tuple[str, str, float]], **columns: Sequence[str]) -> None:
    """Write path, label, confidence and any further `columns`. The byte-order mark makes Excel read it as UTF-8."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["path", "label", "confidence", *columns])
    for (name, label, p), *more in zip(rows, *columns.values(), strict=True):
        writer.writerow([spreadsheet.guard(name), spreadsheet.guard(label), f"{p:.4f}", *map(spreadsheet.guard, more)])
    files.write(path, buffer.getvalue().encode("utf-8-sig"))


def _folded(cells: Iterable[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def table(
    path: Path, columns: Sequence[Sequence[str]] = (("path", "label"),), wanted: str = "the columns path and label"
) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and every other row by its line, whatever the separator. Rows above the header have negative lines.

    Those may be a title, or rows that a spreadsheet sorted there. No row is shorter than the header,
    which is the first line with all of one of the lists in `columns`.
    """
    import charset_normalizer  # a cluster node may lack it

    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    lines = io.StringIO(unicodedata.normalize("NFC", str(decoded or "")), newline=None).readlines()
    for start, line in enumerate(lines, 1):
        separator = (re.findall(r"[,;\t|]", line) or [","])[0]
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        names = _folded(header)
        if any(set(some) <= set(names) for some in columns):
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                rows = {reader.line_num * (-1 if reader.line_num < start else 1): row for row in reader}
            except csv.Error as error:
                raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
            return header, {n: row + [""] * (len(names) - len(row)) for n, row in rows.items() if _folded(row) != names}
    raise ValueError(f"{path} has no header with {wanted}; save it as CSV")


def _matcher(names: Sequence[str]) -> dict[str, int]:
    """Each name's position by its spelling; also in lower case and without spaces, where that is unambiguous."""
    loose: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        loose.setdefault(name.strip().casefold(), []).append(i)
    return {key: found[0] for key, found in loose.items() if len(found) == 1} | {
        name: i for i, name in enumerate(names)
    }


def _look_up(known: dict[str, int], cell: str) -> int | None:
    bare = cell.strip().removeprefix("'")
    return next((known[key] for key in (cell.removeprefix("'"), cell, bare, bare.casefold()) if key in known), None)


def named(cell: str, classes: Sequence[str]) -> str:
    """The class that a cell names, or else the cell."""
    return cell.strip() if (number := _look_up(_matcher(classes), cell)) is None else classes[number]


def _image(known: dict[str, int], cell: str) -> int | None:
    return _look_up(known, cell.replace("\\", "/")) if (image := _look_up(known, cell)) is None else image


def cells(path: Path, names: Sequence[str]) -> dict[int, dict[str, str]]:
    """The row of each listed image, by position in `names`, as cells under their columns' names in lower case."""
    (header, rows), images = table(path), _matcher(names)
    titled = (dict(zip(_folded(header)[::-1], row[: len(header)][::-1], strict=True)) for row in rows.values())
    return {image: row for row in titled if (image := _image(images, row["path"])) is not None}


def amend(path: Path, names: Sequence[str], changes: Mapping[int, Mapping[str, str]]) -> None:
    """Set some cells of some images, adding any row or column that they lack. All other cells stay as they are."""
    (header, lines), images = table(path), _matcher(names)
    rows, above, where = list(lines.values()), sum(line < 0 for line in lines), _folded(header).index("path")
    width = max(map(len, [header, *rows]))
    new = sorted({title for change in changes.values() for title in change} - set(_folded(header)))
    header = header + [""] * (width - len(header)) + new
    listed = {_image(images, row[where]) for row in rows}
    rows += [[""] * where + [spreadsheet.guard(names[i])] for i in changes if i not in listed]
    for row in rows:
        if (image := _image(images, row[where])) is not None and image in changes:
            row += [""] * (len(header) - len(row))
            for column, title in enumerate(_folded(header)):
                if title in changes[image]:
                    row[column] = spreadsheet.guard(changes[image][title])
    csv.writer(buffer := io.StringIO()).writerows([*rows[:above], header, *rows[above:]])
    files.write(path, buffer.getvalue().encode("utf-8-sig"))


def _rivals(header: list[str], rows: Iterable[list[str]], known: dict[str, int]) -> list[int]:
    """The columns that hold labels, by their name or by their cells, but are not called `label`."""
    found = []
    for i, column in enumerate(itertools.zip_longest(*rows, fillvalue="")):
        name, cells = header[i] if i < len(header) else "", [cell for cell in column if cell.strip()]
        named = re.search("label|class|correct", name)
        hits = sum(_look_up(known, cell) is not None and bool(named or not cell.isdigit()) for cell in cells)
        if name not in ("path", "label", "confidence") and 2 * hits > len(cells):
            found.append(i)
    return found


def read(path: Path, names: Sequence[str], classes: Sequence[str]) -> dict[int, int]:
    """The class of each listed image, by position in `names`. A row with an empty label is left out."""
    images, known, labels = _matcher(names), _matcher(classes), dict[int, int]()
    header, rows = table(path)
    header = _folded(header)
    rivals = _rivals(header, rows.values(), known)
    for line, row in rows.items():
        name, where = row[header.index("path")], f"{path}, line {abs(line)}"
        given = [cell for title, cell in zip(header, row, strict=False) if title == "label" and cell.strip()]
        image, numbers = _image(images, name), [_look_up(known, cell) for cell in given]
        if line < 0 and image is None and not set(numbers) - {None}:  # a title
            continue
        for i in rivals:
            if (other := "".join(row[i : i + 1])).strip() and _look_up(known, other) not in numbers:
                raise ValueError(
                    f"{where}: column {i + 1} says {other!r}, but the label is {''.join(given[:1])!r}. "
                    "Put the right labels in the column called label, and delete the other column"
                )
        for label, number in zip(given, numbers, strict=True):
            if image is None:
                raise ValueError(f"{where}: there is no unlabelled image {name!r}")
            if number is None:
                raise ValueError(f"{where}: {label!r} is not a class. The classes are: {', '.join(classes)}")
            if labels.setdefault(image, number) != number:
                raise ValueError(f"{where}: {name!r} already has the label {classes[labels[image]]!r}; keep one")
    if not labels:
        raise ValueError(f"{path} labels no image")
    return dict(sorted(labels.items()))
