"""Run a model as fast as is safe for it, without changing it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from rctlib.fastpath import folding, known, trials, winograd
from rctlib.fastpath.folding import Forward
from rctlib.fastpath.known import is_aol
from rctlib.fastpath.trials import evaluating
from rctlib.support import hardware, progress, seeds, tensors

__all__ = ["Forward", "Runner", "evaluating", "fitted", "is_aol"]

WORTH_COMPILING = 1e10  # parameters times updates
BYTES_PER_VALUE = 4096  # of an image, in a backward pass; the full-width CNN13 keeps about two thirds of this


def _apply(f: Forward, x: Tensor) -> Tensor:
    return f(x)


def _fused(f: Forward, x: Tensor) -> Tensor:
    """`f(x)`, with the layers between its convolutions compiled into one kernel each."""
    # A worker meets many networks. Without a C compiler, they run uncompiled.
    with torch._dynamo.config.patch(recompile_limit=64, suppress_errors=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "TensorFloat32")  # advice on fp32 products; ours are in bf16
        return torch.compile(_apply, dynamic=False)(f, x)


def _fewer_products(f: Forward, x: Tensor) -> Tensor:
    with winograd.Convolutions():
        return f(x)


class Runner:
    """The three ways to run one model: to train it, to attack it, and for a verdict.

    Our own networks get bf16 and channels-last throughout. Any other module gets channels-last
    if a trial on `example` gives the same logits, and bf16 likewise but in `training` only.
    On a GPU, our networks are compiled if training will take enough `updates` to repay that.
    On a CPU without bf16, their wide convolutions take Winograd's method, except for a verdict.
    With `fast=False` everything is plain fp32.

    Pixels and logits are in fp32 or better on this side of the model, whatever its own precision.
    A module that is not `ours` gets a copy of the pixels, and its probabilities become their logarithms.
    """

    def __init__(
        self, model: nn.Module, example: Tensor, *, training: bool = False, updates: int = 0, fast: bool = True
    ) -> None:
        hardware.keep_freed_memory()
        self.model, self.device, self.ours = model, hardware.device_of(model, example.device), known.is_ours(model)
        self.dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.float32)
        self.precision = torch.promote_types(self.dtype, torch.float32)
        self.apply: Callable[[Forward, Tensor], Tensor] = _apply
        self.classes = aol = known.aol_classes(model)
        fast = fast and self.dtype == torch.float32
        self.foldable = fast and self.ours and folding.foldable(model)
        self.guarded = training and self.device.type == "cpu" and trials.overruns(model)
        self.channels_last = self.bf16 = self.probabilities = False
        bf16 = fast and hardware.has_bf16(self.device) and (training or self.foldable)
        with evaluating(model), seeds.seeded("trial", device=self.device):
            self.chunk = self._batch_size(example[:2], measure=not (self.ours or training))
            if aol:  # a trial would cost as much as a step
                self.bf16 = bf16
            else:
                self._try(example[:2], fast and example.ndim == 4 and not self.guarded, bf16)
        long = updates * sum(p.numel() for p in model.parameters()) >= WORTH_COMPILING
        if long and (self.foldable or aol) and self.bf16 and self.device.type == "cuda":
            self.apply = _fused
        elif self.foldable and self.channels_last and not self.bf16 and self.device.type == "cpu":
            self.apply = _fewer_products

    def _batch_size(self, x: Tensor, measure: bool) -> int:
        """What suits a CPU's caches, or fills at most half of a GPU."""
        if not (memory := hardware.gpu_memory(self.device)):
            return max(8, 2**18 // x[0].numel() // 64 * 64)
        measured = trials.activations(self, self.model, self.prepare(x)) if measure else 0
        fits = memory // 2 // max(BYTES_PER_VALUE * x[0].numel(), measured)
        return min(1024, 1 << max(0, fits.bit_length() - 1))

    @torch.no_grad()
    def _try(self, x: Tensor, channels_last: bool, bf16: bool) -> None:
        """Count the classes, and keep each wanted speed-up if it leaves the logits of `x` as they were."""
        plain = self(x)
        if plain.ndim != 2 or len(plain) != len(x) or plain.shape[1] < 2:
            raise ValueError(f"the model must return logits N×classes; got shape {tuple(plain.shape)}")
        self.classes, self.channels_last = plain.shape[1], channels_last
        self.channels_last = channels_last and (self.foldable or trials.harmless(self, x, plain, 1e-2))
        self.bf16 = bf16
        self.bf16 = bf16 and (self.foldable or trials.harmless(self, x, plain, 1e-1))
        self.probabilities = not self.ours and trials.are_probabilities(plain)

    def prepare(self, x: Tensor) -> Tensor:
        """Pixels on the model's device, in the layout that it runs fastest in."""
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        x = x.to(self.precision) if x.is_floating_point() else x  # before it moves: MPS has no float64
        x = x.to(self.device).contiguous(memory_format=layout)
        return x if x.is_floating_point() else tensors.pixels(x).to(self.precision)

    def __call__(self, x: Tensor, *, exact: bool = False) -> Tensor:
        """Logits in the model's current mode."""
        x = self.prepare(x).to(self.dtype, copy=not self.ours)
        with (
            torch.autocast(self.device.type, torch.bfloat16, self.bf16 and not exact, cache_enabled=False),
            trials.ChannelsFirst() if self.guarded else nullcontext(),
        ):
            output = (_apply if exact else self.apply)(self.model, x)
        if not isinstance(scores := getattr(output, "logits", output), Tensor):
            raise ValueError(f"the model must return a tensor of logits; got {type(output).__name__}")
        scores = scores.to(self.precision)
        return scores.clamp(min=1e-37).log() if self.probabilities else scores

    def _rescaled(self, x: Tensor) -> Tensor:
        """Logits whose gradient is scaled up for each image, so that it does not round to zero in fp16."""
        if (logits := self(x)).requires_grad:
            logits.register_hook(lambda grad: grad / grad.abs().amax(1, keepdim=True).clamp(min=1e-37))
        return logits

    @contextmanager
    def frozen(self) -> Iterator[Forward]:
        """The model in eval mode, for the direction of gradients with respect to its input."""
        with evaluating(self.model), torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
            if self.foldable:
                yield partial(self.apply, folding.fold(self.model, torch.bfloat16 if self.bf16 else self.dtype))
            else:
                yield self._rescaled if self.dtype == torch.float16 else self

    def chunks(self, n: int, device: torch.device = seeds.CPU) -> list[Tensor]:
        """Indices that cover `range(n)` in order, then repeat the last to reach a round size.

        Convolution libraries set up anew for each batch size, so the sizes are eighths of `chunk`.
        Below that they are powers of two on a CPU, which pays for each repeated image, and exact for others' models.
        """
        unit = max(1, self.chunk // 8)
        if n <= unit and not self.ours:
            unit = 1
        elif n <= unit and self.device.type == "cpu":
            unit = min(unit, 1 << (n - 1).bit_length())
        padded = n + -n % unit
        return list(torch.arange(padded, device=device).clamp(max=n - 1).split(self.chunk)) if n else []

    @torch.no_grad()
    def logits(self, x: Tensor, f: Forward | None = None) -> Tensor:
        """Eval-mode logits in full precision, for any number of images; or those of `f`, a view of the model."""
        chunks, f = self.chunks(len(x), x.device), f or partial(self, exact=True)
        out = torch.zeros(len(x), self.classes, dtype=self.precision, device=self.device)
        with (
            evaluating(self.model),
            hardware.full_precision(),
            progress.resumable("Predicting", len(chunks), {"logits": out}) as steps,
        ):
            for step in steps:
                rows = out[step * self.chunk : (step + 1) * self.chunk]
                rows.copy_(f(x[chunks[step]])[: len(rows)])
        return out


def fitted(model: nn.Module, x: Tensor) -> Tensor:
    """The batch with the channels that the model takes: as it is, or else in another of `tensors.layouts`."""
    channels = next((m.in_channels for m in model.modules() if isinstance(m, nn.Conv2d)), 3)
    if x.ndim == 4 and x.shape[1] == channels and known.is_ours(model):
        return x
    faults = []
    for arrange in tensors.layouts(x.shape):
        try:
            runner = Runner(model, arrange(x[:2]), fast=False)
            if is_aol(model):  # it has had no trial
                runner(arrange(x[:2]))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            faults.append(error)
        else:
            return arrange(x)
    raise ValueError(f"the model fails on images of shape {tuple(x.shape[1:])}: {faults[0]}") from faults[0]
