"""What a run leaves beside its record: an annotator's pseudo-labels, a robust run's weights."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rctlib import catalogue, models
from rctlib.runs.spec import Annotator, Robust
from rctlib.runs.store import LABELS, WEIGHTS, Store
from rctlib.support import files, weights

LEVELS = 32  # probabilities are kept in steps of 1/32, which compress well


class Absent(FileNotFoundError):
    """A run's labels or weights are not in the store, so it must be trained again."""


def save_labels(store: Store, spec: Annotator, labels: Tensor, probabilities: Tensor) -> None:
    """Write an annotator's pseudo-labels and their rounded probabilities."""
    buffer, rounded = io.BytesIO(), (probabilities * LEVELS).round().byte()
    np.savez_compressed(buffer, format=files.FORMAT, labels=labels.byte().numpy(), probabilities=rounded.numpy())
    files.write(store.path(spec, LABELS), buffer.getvalue())


def load_labels(store: Store, spec: Annotator) -> tuple[Tensor, Tensor]:
    """The pool's pseudo-labels and their probabilities, in the order of `data.split`."""

    def read(path: Path) -> tuple[Tensor, Tensor]:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as content:
                files.check_format(int(content["format"]))
                labels, rounded = (torch.from_numpy(content[name]) for name in ("labels", "probabilities"))
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
            raise files.Unreadable(f"it is damaged ({error})") from error
        return labels.long(), rounded / rounded.sum(1, keepdim=True)

    if (found := store.first_readable(store.find(spec, LABELS), read)) is None:
        raise Absent(f"the pseudo-labels of {spec.id} are not in {store.root}")
    return found


def load_model(store: Store, spec: Robust) -> nn.Module:
    """A robust run's network, on the CPU and in eval mode."""
    if (found := store.first_readable(store.find(spec, WEIGHTS), weights.load)) is None:
        raise Absent(f"the weights of {spec.id} are not in {store.root}")
    model = models.build(spec.network, catalogue.DATA[spec.data].classes, spec.width, spec.dropout)
    model.load_state_dict(found[0])
    return model.eval()
