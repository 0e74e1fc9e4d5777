"""Find out what is safe for a model that we do not know, and keep it from a faulty kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rctlib.fastpath.folding import Forward


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode inside the block; afterwards every layer has its own mode back."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


def harmless(f: Forward, x: Tensor, plain: Tensor, tolerance: float) -> bool:
    """Whether `f`, with a speed-up switched on, still gives the logits `plain`."""
    try:
        return bool((f(x) - plain).norm() <= tolerance * plain.norm())
    except (RuntimeError, TypeError):  # a `view` of a channels-last tensor, or no bf16 kernel
        return False


def are_probabilities(scores: Tensor) -> bool:
    """Whether each row is a distribution, to the rounding of half precision."""
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 0.01).all())


def activations(f: Forward, model: nn.Module, x: Tensor) -> int:
    """The bytes that a backward pass keeps for each image."""
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    # A model that cannot be differentiated keeps nothing.
    with suppress(RuntimeError), torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
        f(x.clone().requires_grad_())
    weights = {p.untyped_storage().data_ptr() for p in model.parameters()}
    return sum(size for address, size in kept.items() if address not in weights) // len(x)


def _narrow(weight: Tensor) -> bool:
    return weight.shape[2:] == (1, 1) and weight.shape[1] < 16


def overruns(model: nn.Module) -> bool:
    """Whether the model has a narrow, strided 1×1 convolution.

    Channels-last on a CPU, its weight gradient writes out of bounds: a crash, or silently wrong weights.
    https://github.com/uxlfoundation/oneDNN/issues/6035
    """
    return any(isinstance(m, nn.Conv2d) and m.stride != (1, 1) and _narrow(m.weight) for m in model.modules())


class ChannelsFirst(TorchFunctionMode):
    """Run narrow 1×1 convolutions channels-first, whatever the layout of the model's weights and activations."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) > 1 and _narrow(args[1]):
            # `contiguous` would keep the strides of an axis of length one, and they decide the kernel.
            args = (*(t.clone(memory_format=torch.contiguous_format) for t in args[:2]), *args[2:])
        return func(*args, **(kwargs or {}))
