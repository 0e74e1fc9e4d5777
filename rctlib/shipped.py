"""The robust CIFAR-10 model that comes with the book."""

from torch import nn

from rctlib.runs import artefacts
from rctlib.runs.profiles import LAPTOP
from rctlib.runs.store import Store

RUN = LAPTOP.speedrun("cifar", 12_000, LAPTOP.annotator("cifar", "pretrained"))


def robust_model() -> nn.Module:
    """The speedrun's network for 8/255, on the CPU and in eval mode. It needs no download.

    It learnt from 4,000 of CIFAR-10's labels, and from the `pretrained` annotator's for the other images.
    """
    return artefacts.load_model(Store(), RUN)
