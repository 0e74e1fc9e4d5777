"""Certified accuracy, from a Lipschitz bound."""

import copy
import math

from torch import Tensor, nn

from rctlib import fastpath, losses
from rctlib.evaluate import inputs
from rctlib.evaluate.inputs import Images
from rctlib.evaluate.scores import share
from rctlib.stats import Accuracy
from rctlib.support import hardware, seeds, values
from rctlib.support.tensors import Array


def certified_radii(model: nn.Module, x: Images, y: Array | None = None, *, lipschitz: float | None = None) -> Tensor:
    """For each image, the L2 radius inside which it stays correct; negative if it is wrong.

    The model must be an unaltered `models.aol_mlp`, or come with a `lipschitz` bound that the
    caller vouches for, preprocessing included. The scores are computed in float64.
    """
    if lipschitz is None and not fastpath.is_aol(model):
        raise ValueError(
            "a certificate needs a known Lipschitz bound: use models.aol_mlp, or pass lipschitz= "
            "if you have proved one for the whole model, preprocessing included"
        )
    bound = 1.0 if lipschitz is None else values.positive("lipschitz", lipschitz)
    device = hardware.device_of(model, seeds.CPU)
    exact = copy.deepcopy(model).to(seeds.CPU if device.type == "mps" else device).double()  # MPS has no float64
    runner, images, labels = inputs.labelled(exact, x, y)
    runner.probabilities = False  # the bound is on the outputs as they are
    if fastpath.is_aol(model):
        runner.chunk = 4096  # each pass rescales the weights anew
    return (losses.margin(runner.logits(images), labels) / (math.sqrt(2) * bound)).cpu()


def certified_accuracy(
    model: nn.Module, x: Images, y: Array | None = None, *, radius: float, lipschitz: float | None = None
) -> Accuracy:
    """The share of images that no L2 perturbation up to `radius` can break; see `certified_radii`."""
    radius = values.radius("radius", radius, "l2")
    return share(certified_radii(model, x, y, lipschitz=lipschitz) > radius, "certificate")
