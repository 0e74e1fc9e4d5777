"""Run a model as fast as is safe for it, without changing it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import models
from rctlib.models import aol
from rctlib.support import hardware, progress
from rctlib.support.tensors import pixels

Forward = Callable[[Tensor], Tensor]
WORTH_COMPILING = 1e10  # parameters times updates

_KNOWN = (
    *(nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.LeakyReLU, nn.MaxPool2d, nn.Dropout, nn.Linear),
    *(models.Centre, models.Residual, models.GlobalMean),
)


def is_plain(model: nn.Module, kinds: tuple[type, ...]) -> bool:
    """Whether the model consists of exactly these layers, with no hook or patch to alter them."""
    return all(
        type(m) in kinds
        and not (m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks)
        and "forward" not in vars(m)
        for m in model.modules()
    )


def is_aol(model: nn.Module) -> bool:
    """Whether the model is an unaltered `models.aol_mlp`."""
    return type(model) is aol.AOLMLP and is_plain(
        model, (aol.AOLMLP, nn.Sequential, aol.AOLLinear, aol.MaxMin, aol.Scores)
    )


def _foldable(model: nn.Module) -> bool:
    """Whether the model is laid out like `cnn13` or `resnet10`: BatchNorm after each convolution."""
    layers = list(model.modules())
    convs = [(a, b) for a, b in zip(layers, layers[1:], strict=False) if isinstance(a, nn.Conv2d)]
    return (
        is_plain(model, _KNOWN)
        and any(isinstance(m, models.GlobalMean) for m in layers)
        and len(convs) == sum(isinstance(m, nn.BatchNorm2d) for m in layers)
        and all(
            isinstance(norm, nn.BatchNorm2d) and norm.affine and norm.track_running_stats and c.padding_mode == "zeros"
            for c, norm in convs
        )
    )


def _overruns(model: nn.Module) -> bool:
    """Whether the model has a narrow, strided 1×1 convolution.

    Channels-last on a CPU, its weight gradient writes out of bounds: a crash, or silently wrong weights.
    https://github.com/uxlfoundation/oneDNN/issues/6035
    """
    convs = (m for m in model.modules() if isinstance(m, nn.Conv2d))
    return any(c.kernel_size == (1, 1) and c.stride != (1, 1) and c.in_channels // c.groups < 16 for c in convs)


def _convolve(x: Tensor, weight: Tensor, **settings: Any) -> Tensor:
    return F.conv2d(x.to(weight.dtype), weight, **settings)


@torch.no_grad()
def _fold(model: nn.Module, dtype: torch.dtype) -> Forward:
    """The eval-mode function, with each BatchNorm folded into a copy of its convolution's weights."""
    if isinstance(model, models.Residual):
        branch, shortcut = _fold(model.branch, dtype), _fold(model.shortcut, dtype)
        return lambda x: branch(x).add_(shortcut(x))
    if not isinstance(model, nn.Sequential):
        return model
    layers: list[Forward] = []
    remaining = iter(model)
    for layer in remaining:
        if not isinstance(layer, nn.Conv2d):
            layers.append(_fold(layer, dtype))
            continue
        norm: Any = next(remaining)
        weight, bias = nn.utils.fuse_conv_bn_weights(
            layer.weight,
            layer.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        conv = partial(
            _convolve,
            weight=weight.detach().to(dtype, memory_format=torch.channels_last),
            bias=bias.detach().to(dtype),
            stride=layer.stride,
            padding=layer.padding,
            dilation=layer.dilation,
            groups=layer.groups,
        )
        layers.append(conv)

    def forward(x: Tensor) -> Tensor:
        for function in layers:
            x = function(x)
        return x

    return forward


def _apply(f: Forward, x: Tensor) -> Tensor:
    return f(x)


def _fused(f: Forward, x: Tensor) -> Tensor:
    """`f(x)`, with the layers between its convolutions compiled into one kernel each."""
    # A worker meets many networks. Without a C compiler, they run uncompiled.
    with torch._dynamo.config.patch(recompile_limit=64, suppress_errors=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TensorFloat32")  # advice on fp32 products; ours are in bf16
        return torch.compile(_apply, dynamic=False)(f, x)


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


class Runner:
    """The three ways to run one model: to train it, to attack it, and for a verdict.

    Our own networks get bf16 and channels-last throughout. Any other module gets channels-last
    if a trial on `example` gives the same logits, and bf16 likewise but in `training` only.
    On a GPU, our convolutional networks are compiled if training will take enough `updates` to repay that.
    With `fast=False` everything is plain fp32.
    """

    def __init__(
        self, model: nn.Module, example: Tensor, *, training: bool = False, updates: int = 0, fast: bool = True
    ) -> None:
        hardware.keep_freed_memory()
        self.model, self.device = model, hardware.device_of(model, example.device)
        self.dtype = next((p.dtype for p in model.parameters()), torch.float32)
        self.chunk = 1024 if self.device.type == "cuda" else max(8, 2**18 // example[0].numel() // 64 * 64)
        self.apply: Callable[[Forward, Tensor], Tensor] = _apply
        fast = fast and self.dtype == torch.float32
        self.foldable = fast and _foldable(model)
        bf16 = fast and hardware.has_bf16(self.device) and (training or self.foldable)
        if is_aol(model):  # a trial would cost as much as a step
            self.channels_last, self.bf16 = False, bf16
            self.classes: int = next(m.classes for m in model.modules() if isinstance(m, aol.Scores))
        else:
            unsafe = training and self.device.type == "cpu" and _overruns(model)
            self._try(example[:2], fast and example.ndim == 4 and not unsafe, bf16)
        long = updates * sum(p.numel() for p in model.parameters()) >= WORTH_COMPILING
        if long and self.foldable and self.bf16 and self.device.type == "cuda":
            self.apply = _fused

    @torch.no_grad()
    def _try(self, x: Tensor, channels_last: bool, bf16: bool) -> None:
        """Count the classes, and keep each wanted speed-up if it leaves the logits of `x` as they were."""

        def harmless(tolerance: float) -> bool:
            try:
                return self.foldable or bool((self(x) - plain).norm() <= tolerance * plain.norm())
            except (RuntimeError, TypeError):  # a `view` of a channels-last tensor, or no bf16 kernel
                return False

        self.channels_last = self.bf16 = False
        with evaluating(self.model), torch.random.fork_rng([]):
            plain = self(x)
            if plain.ndim != 2 or len(plain) != len(x) or plain.shape[1] < 2:
                raise ValueError(f"the model must return logits N×classes; got shape {tuple(plain.shape)}")
            self.classes, self.channels_last = plain.shape[1], channels_last
            self.channels_last = channels_last and harmless(1e-2)
            self.bf16 = bf16
            self.bf16 = bf16 and harmless(1e-1)

    def prepare(self, x: Tensor) -> Tensor:
        """Pixels on the model's device, in the layout that it runs fastest in."""
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        x = x.to(self.device).contiguous(memory_format=layout)
        return x.to(self.dtype) if x.is_floating_point() else pixels(x).to(self.dtype)

    def __call__(self, x: Tensor, *, exact: bool = False) -> Tensor:
        """Logits in the model's current mode."""
        with torch.autocast(self.device.type, torch.bfloat16, self.bf16 and not exact, cache_enabled=False):
            logits = (_apply if exact else self.apply)(self.model, self.prepare(x))
        if not isinstance(logits, Tensor):
            raise ValueError(f"the model must return a tensor of logits; got {type(logits).__name__}")
        return logits.to(self.dtype)

    @contextmanager
    def frozen(self) -> Iterator[Forward]:
        """The model in eval mode, for gradients with respect to its input."""
        with evaluating(self.model), torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
            dtype = torch.bfloat16 if self.bf16 else self.dtype
            yield partial(self.apply, _fold(self.model, dtype)) if self.foldable else self

    def chunks(self, n: int) -> list[Tensor]:
        """Indices that cover `range(n)` in order, then repeat the last to reach a round size.

        Convolution libraries set up anew for each batch size, so only eight sizes are used.
        """
        padded = n + -n % max(1, self.chunk // 8)
        return list(torch.arange(padded).clamp(max=n - 1).split(self.chunk)) if n else []

    @torch.no_grad()
    def logits(self, x: Tensor) -> Tensor:
        """Eval-mode logits in full precision, for any number of images."""
        chunks = self.chunks(len(x))
        out = torch.zeros(len(x), self.classes, dtype=self.dtype, device=self.device)
        no_tf32 = torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False)
        with evaluating(self.model), no_tf32, progress.resumable("Predicting", len(chunks), {"logits": out}) as steps:
            for step in steps:
                out[chunks[step]] = self(x[chunks[step]], exact=True)
        return out
