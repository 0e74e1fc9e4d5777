"""What a run leaves beside its record: an annotator's pseudo-labels, a robust run's weights."""

import torch
from torch import Tensor, nn

from rctlib import catalogue, models
from rctlib.runs.outcomes import read_arrays, write_arrays
from rctlib.runs.spec import Annotator, Robust
from rctlib.runs.store import LABELS, WEIGHTS, Store
from rctlib.support import weights

LEVELS = 32  # probabilities are kept in steps of 1/32, which compress well


class Absent(FileNotFoundError):
    """A run's labels or weights are not in the store, so it must be trained again."""


def save_labels(store: Store, spec: Annotator, labels: Tensor, probabilities: Tensor) -> None:
    """Write an annotator's pseudo-labels and their rounded probabilities."""
    rounded = (probabilities * LEVELS).round().byte()
    write_arrays(store.path(spec, LABELS), {"labels": labels.byte().numpy(), "probabilities": rounded.numpy()})


def load_labels(store: Store, spec: Annotator) -> tuple[Tensor, Tensor]:
    """The pool's pseudo-labels and their probabilities, in the order of `data.split`."""
    if (found := store.first_readable(store.find(spec, LABELS), read_arrays)) is None:
        raise Absent(f"the pseudo-labels of {spec.id} are not in {store.root}")
    labels, rounded = (torch.from_numpy(found[name]) for name in ("labels", "probabilities"))
    return labels.long(), rounded / rounded.sum(1, keepdim=True)


def load_model(store: Store, spec: Robust) -> nn.Module:
    """A robust run's network, on the CPU and in eval mode."""
    if (found := store.first_readable(store.find(spec, WEIGHTS), weights.load)) is None:
        raise Absent(f"the weights of {spec.id} are not in {store.root}")
    model = models.build(spec.network, catalogue.DATA[spec.data].classes, spec.width, spec.dropout)
    model.load_state_dict(found[0])
    return model.eval()
