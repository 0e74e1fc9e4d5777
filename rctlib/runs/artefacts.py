"""What a run leaves beside its record: an annotator's pseudo-labels, a robust run's weights."""

import torch
from torch import Tensor, nn

from rctlib.runs import networks
from rctlib.runs.outcomes import read_arrays, write_arrays
from rctlib.runs.spec import Annotator, Robust
from rctlib.runs.store import LABELS, WEIGHTS, Store
from rctlib.support import weights

LEVELS = 32  # our annotators' probabilities over a few classes are kept in steps of 1/32, which compress well


class Absent(FileNotFoundError):
    """A run's labels or weights are not in the store, so it must be trained again."""


def save_labels(store: Store, spec: Annotator, labels: Tensor, probabilities: Tensor) -> None:
    """Write an annotator's pseudo-labels and their probabilities: in `LEVELS` steps, or else in fp16."""
    classes = probabilities.shape[1]
    rounded = (probabilities * LEVELS).round().byte() if classes <= 10 and spec.method.ours() else probabilities.half()
    small = labels.byte() if classes <= 256 else labels.int()
    write_arrays(store.path(spec, LABELS), {"labels": small.numpy(), "probabilities": rounded.numpy()})


def load_labels(store: Store, spec: Annotator) -> tuple[Tensor, Tensor]:
    """The pool's pseudo-labels and their probabilities, in the order of `data.split`."""
    if (found := store.first_readable(store.find(spec, LABELS), read_arrays)) is None:
        raise Absent(f"the pseudo-labels of {spec.id} are not in {store.root}")
    labels, rounded = (torch.from_numpy(found[name]) for name in ("labels", "probabilities"))
    return labels.long(), rounded.float() / rounded.float().sum(1, keepdim=True)


def load_model(store: Store, spec: Robust) -> nn.Module:
    """A robust run's network, on the CPU and in eval mode."""
    if (found := store.first_readable(store.find(spec, WEIGHTS), weights.load)) is None:
        raise Absent(f"the weights of {spec.id} are not in {store.root}")
    model = networks.build(spec)
    weights.restore(model, found[0])
    return model.eval()
