"""A run's outcome on each image, kept beside its record so that comparisons can be paired."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from rctlib.runs.spec import Spec
from rctlib.runs.store import Store
from rctlib.support import files

SUFFIX = ".outcomes.npz"
Arrays = dict[str, NDArray[Any]]


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Write compressed arrays, with the format's version."""
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, format=files.FORMAT, **arrays)
    files.write(path, buffer.getvalue())


def read_arrays(path: Path) -> Arrays:
    """Read what `write_arrays` wrote. Raises `files.Unreadable`. Executes no code."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
            files.check_format(int(content["format"]))
            return {name: content[name] for name in content.files if name != "format"}
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise files.Unreadable(f"it is damaged ({error})") from error


def save(store: Store, spec: Spec, each: Mapping[str, Tensor]) -> None:
    """Write, for each metric, the values of which it is the mean: truths, or else numbers in fp16."""
    arrays = {name: (v.half() if v.is_floating_point() else v).cpu().numpy() for name, v in each.items()}
    write_arrays(store.path(spec, SUFFIX), arrays)


def load(store: Store, spec: Spec) -> Arrays | None:
    """The outcomes behind a run's record, by metric, if it has them."""
    metrics = (store.record(spec) or {}).get("metrics", {})
    for path in store.find(spec, SUFFIX) if metrics else ():
        # A file may be left from another training of the same run.
        each = store.first_readable([path], read_arrays)
        if each and all(abs(v.mean() - metrics[name]) < 1e-9 for name, v in each.items() if name in metrics):
            return each
    return None
