"""Views into a model whose own output or gradient gives an attack nothing to follow.

A view only steers a search. Whether a point is a mistake is always asked of the model itself.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from rctlib.fastpath import Runner

_WEIGHTED = (torch.conv2d, F.linear, torch.matmul, Tensor.matmul)


class _Watch(TorchFunctionMode):
    """Keep every tensor that could be logits. Give the first weighted layer's input the gradient of `source`."""

    def __init__(self, shape: tuple[int, int], source: Tensor | None) -> None:
        super().__init__()
        self.shape, self.source, self.scores = shape, source, list[Tensor]()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        weighted = func in _WEIGHTED and any(isinstance(weight, nn.Parameter) for weight in args[1:2])
        if weighted and (x := self.source) is not None:
            first, self.source = args[0].detach(), None
            if first.ndim == x.ndim == 4 and first.shape[:2] == x.shape[:2]:
                with torch.enable_grad():
                    x = F.interpolate(x, first.shape[2:], mode="bilinear")
            if first.numel() == x.numel():
                torch.set_grad_enabled(True)  # until the model's own `no_grad` block ends, if it has one
                args = (first + (x - x.detach()).reshape_as(first).to(first.dtype), *args[1:])
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.shape == self.shape and result.is_floating_point():
            self.scores.append(result.clone())
        return result


def _watched(runner: Runner, x: Tensor, source: Tensor | None = None) -> tuple[list[Tensor], Tensor]:
    """Whatever could be logits on the way through the model, in order, and its output."""
    eager = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    with torch.set_grad_enabled(torch.is_grad_enabled()), eager, _Watch((len(x), runner.classes), source) as watch:
        output = runner(x)
    return [scores.to(runner.precision) for scores in watch.scores], output


def before_softmax(runner: Runner, x: Tensor) -> Tensor:
    """The logits behind probabilities or log-probabilities: the same function, but it cannot saturate."""
    inner, output = _watched(runner, x)
    tolerance = max(1e-5, 2 * torch.finfo(runner.dtype).eps)
    same = (z for z in inner if torch.allclose(z.softmax(1), output.softmax(1), rtol=0, atol=tolerance))
    return next(same, output)


def surrogate(runner: Runner, x: Tensor) -> Tensor:
    """The earliest scores inside the model that decide as it does, with preprocessing differentiated as the identity.

    This is the straight-through estimate of Athalye et al. (2018), for rounding, compression and `detach`.
    """
    inner, output = _watched(runner, x.detach(), x if x.requires_grad else None)
    best = output.amax(1, keepdim=True)
    return next((z for z in inner if torch.equal(output.gather(1, z.argmax(1, keepdim=True)), best)), output)
