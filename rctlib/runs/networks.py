"""A run's network, be it ours or a user's, and its arithmetic."""

import copy
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rctlib import catalogue, fastpath, models
from rctlib.runs.spec import SplitRun
from rctlib.support import additions, seeds


def _build(network: str, classes: int, shape: tuple[int, ...], width: int, dropout: float = 0.0) -> nn.Module:
    if network not in additions.names("network"):
        return models.build(network, classes, width, dropout)
    make = models.NETWORKS[network]
    model = make(classes, width, **({"shape": shape} if "shape" in inspect.signature(make).parameters else {}))
    if not isinstance(model, nn.Module):
        raise ValueError(f"the network {network} must be a torch.nn.Module; got {type(model).__name__}")
    model = copy.deepcopy(model).cpu()  # training must not reach a module that `make` hands out again
    with torch.no_grad(), fastpath.evaluating(model):
        try:
            logits = model(torch.zeros(2, *shape))
        except RuntimeError as error:
            raise ValueError(f"the network {network} does not take images of shape {shape}: {error}") from error
    if not isinstance(logits, Tensor) or logits.shape != (2, classes):
        got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"the network {network} must return logits N×{classes}; for two images it gave {got}")
    return model


def build(spec: SplitRun) -> nn.Module:
    """The run's network, with fresh weights."""
    entry = catalogue.DATA[spec.data]
    return _build(spec.network, entry.classes, entry.shape, spec.width, spec.dropout)


class _Products(TorchFunctionMode):
    """Count multiply-adds. PyTorch's own counter would first import the compiler, which takes seconds."""

    count = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if name in ("conv1d", "conv2d", "linear") and len(args) > 1:
            self.count += result.numel() * args[1].shape[1:].numel()
        elif name in ("matmul", "mm", "bmm") and args:
            self.count += result.numel() * args[0].shape[-1]
        return result


@cache
def _counted(network: str, classes: int, shape: tuple[int, ...], width: int, _uses: object) -> int:
    with seeds.seeded(0), torch.no_grad(), additions.running():
        try:
            model = _build(network, classes, shape, width).eval()
        except Exception:  # the run itself fails at once, and says why
            return 0
        with (products := _Products()):
            model(torch.zeros(2, *shape))
    return products.count  # two operations each, for two examples


def operations(spec: SplitRun) -> float:
    """Floating-point operations in one example's forward pass, counted while it runs."""
    entry = catalogue.DATA[spec.data]
    counted = _counted(spec.network, entry.classes, entry.shape, spec.width, spec.uses)
    return max(counted, 3e5)  # below that, overhead sets the time
