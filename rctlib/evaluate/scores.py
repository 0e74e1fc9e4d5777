"""Clean accuracy, and the verdicts that every figure is made of."""

import torch
from torch import Tensor, nn

from rctlib.evaluate import inputs
from rctlib.evaluate.inputs import Images
from rctlib.fastpath import Runner
from rctlib.stats import Accuracy
from rctlib.support.tensors import Array


def correct(logits: Tensor, y: Tensor) -> Tensor:
    """For each image, whether its label has the top score."""
    return (logits.argmax(1) == y) & ~logits.isnan().any(1)


def share(verdicts: Tensor, attack: str = "none") -> Accuracy:
    """The share of true verdicts."""
    return Accuracy(int(verdicts.sum()) / len(verdicts), len(verdicts), attack)


def collapsed(predictions: Tensor, y: Tensor) -> bool:
    """Whether one class takes 95% of the predictions, when each true class counts the same however rare it is."""
    predictions, y = predictions.cpu(), y.cpu()
    commonest = predictions.bincount().argmax()
    taken = torch.stack([(predictions[y == label] == commonest).float().mean() for label in y.unique()])
    return bool(taken.mean() >= 0.95 - 1e-6 and (y != commonest).any())


def predict(model: nn.Module, x: Images) -> Tensor:
    """Eval-mode logits on the CPU, for any number of images. Probabilities come back as their logarithms."""
    images, _ = inputs.read(model, x)
    return Runner(model, images).logits(images).cpu()


def accuracy(model: nn.Module, x: Images, y: Array | None = None) -> Accuracy:
    """The share of clean images that the model classifies correctly.

    Here and throughout, `x` is a tensor or an array with its labels in `y`, or else a data set,
    a loader or a list of (image, label) pairs.
    """
    runner, images, labels = inputs.labelled(model, x, y)
    return share(correct(runner.logits(images), labels))
