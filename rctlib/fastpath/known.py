"""Which models are made of layers that we know, and so need no trial."""

from torch import nn

from rctlib import models
from rctlib.models import aol

_AOL = (aol.AOLMLP, nn.Sequential, aol.AOLLinear, aol.MaxMin, aol.Scores)
_LAYERS = (
    *(nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.MaxPool2d, nn.Dropout, nn.Linear),
    *(models.Centre, models.Residual, models.GlobalMean),
)


def _consists_of(model: nn.Module, kinds: tuple[type, ...]) -> bool:
    """Whether the model has exactly these layers, with no hook or patch to alter them."""
    return all(
        type(m) in kinds
        and not (m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks)
        and "forward" not in vars(m)
        for m in model.modules()
    )


def is_aol(model: nn.Module) -> bool:
    """Whether the model is an unaltered `models.aol_mlp`."""
    return type(model) is aol.AOLMLP and _consists_of(model, _AOL)


def aol_classes(model: nn.Module) -> int:
    """The number of classes of an unaltered `models.aol_mlp`, or of its `layers`; 0 for any other model."""
    *_, last = model.modules()
    return last.classes if isinstance(last, aol.Scores) and _consists_of(model, _AOL) else 0


def is_smooth(model: nn.Module) -> bool:
    """Whether the model is one of ours without a kink, such as a ReLU or a max-pooling has."""
    return _consists_of(model, tuple(set(_LAYERS) - {nn.ReLU, nn.LeakyReLU, nn.MaxPool2d}))


def is_ours(model: nn.Module) -> bool:
    """Whether the model is sure to leave its input alone, to draw nothing in eval mode, and to have true gradients."""
    first = next((m for m in model.modules() if not isinstance(m, nn.Sequential | models.Residual)), None)
    plain = isinstance(first, models.Centre | nn.Conv2d | nn.Linear) and _consists_of(model, _LAYERS)
    return plain or aol_classes(model) > 0
