"""Read pseudo-labels that were made elsewhere, by the index of each training image."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rctlib.own.labelfile import table
from rctlib.runs.given import sum_to_one
from rctlib.support import tensors


def _bare(cell: str) -> str:
    return cell.strip().removeprefix("'")


def _whole(cell: str) -> int | None:
    """A whole number, however a spreadsheet has grouped its digits or padded it with zeros."""
    if re.fullmatch(r"[1-9]\d{0,2}([,.\s'’]\d{3})+", cell := _bare(cell)):
        return int(re.sub(r"\D", "", cell))
    number = _number(cell)
    return int(number) if number.is_integer() else None


def _number(cell: str) -> float:
    try:
        return float(_bare(cell).removesuffix("%").replace(",", ".")) / (100 if "%" in cell else 1)
    except ValueError:
        return float("nan")


def _class(cell: str, classes: Sequence[str]) -> int | None:
    """A class by its name or, if no name could be taken for a number, by its number."""
    if (word := _bare(cell)) in classes:
        return classes.index(word)
    if len(alike := [k for k, name in enumerate(classes) if name.strip().casefold() == word.casefold()]) == 1:
        return alike[0]
    if (number := _whole(word)) is None:
        return None
    if any(name.isdigit() for name in classes):
        return classes.index(str(number)) if str(number) in classes else None
    return number if 0 <= number < len(classes) else None


def _csv(path: Path, count: int, classes: Sequence[str], column: str | None) -> Tensor:
    hard = (column or "label").strip().lower()
    spellings = [] if column else [[name.strip().lower() for name in classes], list(map(str, range(len(classes))))]
    header, rows = table(path, [[hard], *spellings], f"the column {hard}" + " or one for each class" * (not column))
    header = [name.strip().lower() for name in header]
    soft = next((names for names in spellings if set(names) <= set(header)), [])
    rows = {line: row for line, row in rows.items() if "".join(row).strip()}
    filled = [i for i in range(len(header)) if any(row[i].strip() for line, row in rows.items() if line > 0)]
    unnamed = 0 if 0 in filled and not header[0] else None  # as pandas writes its index
    key = next((header.index(name) for name in ("index", "idx", "id") if name in header), unnamed)
    if twice := [name for name in (hard, "index", *soft) if header.count(name) > 1]:
        raise ValueError(f"{path} has two columns called {twice[0]}; keep one")
    if key is None and (sum(line > 0 for line in rows) != count or {header[i] for i in filled} - {hard, *soft}):
        raise ValueError(f"{path} needs a column called index, with each image's place among the {count:,}, from 0")

    found: dict[int, int | list[float]] = {}
    labelled, shares = header.index(hard) if hard in header else None, [header.index(name) for name in soft]
    for line, row in rows.items():
        index, where = len(found) if key is None else _whole(row[key]), f"{path}, line {abs(line)}"
        cell = "" if labelled is None else row[labelled].strip()
        if line < 0 and (key is None or index is None):  # a title
            continue
        if not (cell or any(row[i].strip() for i in shares)):
            continue
        if index is None or not 0 <= index < count:
            raise ValueError(f"{where}: the index {row[key or 0]!r} is not one of 0 to {count - 1}")
        value: int | list[float] | None = _class(cell, classes)
        if cell and value is None:
            raise ValueError(f"{where}: {cell!r} is not a class. The classes are: {', '.join(classes[:20])}")
        if soft:
            numbers = [_number(row[i].strip() or "0") for i in shares]
            if not sum_to_one(torch.tensor([numbers])):
                raise ValueError(f"{where}: the classes' columns must be probabilities that sum to 1")
            if isinstance(value, int) and numbers[value] < max(numbers):
                raise ValueError(f"{where}: {cell!r} is not the most probable class; pass column='label', or delete it")
            value = numbers
        if value is not None and found.setdefault(index, value) != value:
            raise ValueError(f"{where}: image {index} already has another label; keep one")
    if not found:
        raise ValueError(f"{path} labels no image")
    none = [0.0] * len(classes) if soft else -1
    return torch.tensor([found.get(index, none) for index in range(count)])


def _npy(path: Path, count: int, classes: Sequence[str]) -> Tensor:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"{path} is not a plain array from numpy.save ({error})") from None
    if array.dtype.kind not in "biuf" or array.shape not in ((count,), (count, 1), (count, len(classes))):
        raise ValueError(
            f"{path} holds {array.dtype.name} of shape {array.shape}. It must hold a class number, or "
            f"{len(classes)} probabilities, for each of {count:,} training images"
        )
    rows = torch.from_numpy(array.astype(np.float32)).view(count, -1)
    if rows.shape[1] == 1:
        absent = rows[:, 0] == -1
        return tensors.labels(rows[:, 0].masked_fill(absent, 0), count, len(classes), str(path)).masked_fill(absent, -1)
    if len(wrong := (~sum_to_one(rows) & rows.any(1)).nonzero()):
        raise ValueError(
            f"{path}, row {int(wrong[0])}: these must be probabilities that sum to 1; logits need a softmax"
        )
    return rows


def read(path: Path, count: int, classes: Sequence[str], column: str | None = None) -> Tensor:
    """A class or a row of probabilities for each of `count` images; −1 or zeros where the file has none."""
    if path.suffix.lower() != ".npy":
        return _csv(path, count, classes, column)
    if column:
        raise ValueError(f"{path} has no named columns")
    return _npy(path, count, classes)
