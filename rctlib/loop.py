"""The one training loop. A method brings a way to draw batches and a loss."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from rctlib.muon import Muon
from rctlib.support import hardware, progress, seeds, values
from rctlib.support.settings import Settings, one_of, option

Batch = tuple[Tensor, ...]
Curves = dict[str, list[float]]


class Diverged(ArithmeticError):
    """The loss stopped being finite."""


@dataclass(frozen=True)
class Schedule:
    """SGD for `updates` steps. `shape(step)` gives the share of `lr` to use, and the momentum.

    With a `muon_lr`, the filters of convolutions are left to Muon, at that rate. With `adam`, AdamW takes SGD's place.
    """

    updates: int
    lr: float
    weight_decay: float
    shape: Callable[[int], tuple[float, float]]
    nesterov: bool = False
    muon_lr: float = 0.0
    adam: bool = False

    def __post_init__(self) -> None:
        values.positive("lr", self.lr)
        values.number("weight_decay", self.weight_decay)


def cosine(updates: int) -> Callable[[int], tuple[float, float]]:
    """A linear warm-up over the first twentieth, and cosine decay. It restarts after `updates`."""

    def shape(step: int) -> tuple[float, float]:
        step %= updates
        return min(1, 20 * (step + 1) / updates) * (1 + math.cos(math.pi * step / updates)) / 2, 0.9

    return shape


def linear(updates: int) -> Callable[[int], tuple[float, float]]:
    """As `cosine`, with a straight decay."""
    return lambda step: (min(1, 20 * (step % updates + 1) / updates) * (1 - step % updates / updates), 0.9)


@dataclass(frozen=True, kw_only=True)
class Optimisation(Settings):
    """How long to train, and with what: `"sgd"` on a cosine schedule, or `"muon"` on a linear one.

    What Muon does not take is left to SGD, or with `"muon-adam"` to AdamW, at the rate `lr`.
    """

    updates: int = option(values.count, 2500)
    lr: float = option(values.positive, 0.1)
    weight_decay: float = option(values.number, 5e-4)
    optimiser: str = option(one_of(["sgd", "muon", "muon-adam"]), "sgd")
    muon_lr: float = option(values.positive, 0.05)

    def check(self) -> None:
        if self.optimiser == "sgd":
            self.forget("muon_lr")

    def schedule(self, period: int | None = None, *, nesterov: bool = False) -> Schedule:
        """The schedule for `fit`. It restarts after every `period` updates."""
        muon, adam = self.optimiser != "sgd", self.optimiser == "muon-adam"
        shape = (linear if muon else cosine)(period or self.updates)
        return Schedule(self.updates, self.lr, self.weight_decay, shape, nesterov or muon, self.muon_lr * muon, adam)


def one_cycle(epochs: int, per_epoch: int) -> Callable[[int], tuple[float, float]]:
    """PyTorch's one-cycle schedule with its defaults, stepped once an epoch. Its class would import the compiler."""
    last, peak = max(epochs, 2) - 1, 0.3 * max(epochs, 2) - 1
    first, top, final = (1 / 25, 0.95), (1, 0.85), (1 / 25 / 1e4, 0.95)  # a rate and a momentum each

    def at(step: int) -> tuple[float, float]:
        epoch = step // per_epoch
        start, end, done = (first, top, epoch / peak) if epoch <= peak else (top, final, (epoch - peak) / (last - peak))
        rate, momentum = (b + (a - b) / 2 * (math.cos(math.pi * done) + 1) for a, b in zip(start, end, strict=True))
        return rate, momentum

    return at


def length(epochs: float | None, updates: int | None, per_epoch: int, default: int) -> int:
    """The number of updates, from whichever of `epochs` and `updates` the caller gave."""
    if epochs is not None and updates is not None:
        raise ValueError("give epochs or updates, not both")
    if epochs is not None:
        return math.ceil(values.positive("epochs", epochs) * per_epoch)
    return values.count("updates", default if updates is None else updates)


@contextmanager
def placed(model: nn.Module, device: torch.device | str | None) -> Iterator[torch.device]:
    """Move the model to `device` (CUDA when present) for the block, then back, in eval mode."""
    home = hardware.device_of(model, seeds.CPU)
    try:
        yield hardware.device_of(model.to(device or hardware.default_device()), home)
    finally:
        model.to(home).eval()


def _eager(model: nn.Module, loss: Callable[..., Tensor], muon: Muon) -> Callable[[Batch], Tensor]:
    def backward(batch: Batch) -> Tensor:
        model.zero_grad()
        value = loss(*batch)
        value.backward()  # type: ignore[no-untyped-call]
        muon.orthogonalise()
        return value.detach()

    return backward


def _graphed(backward: Callable[[Batch], Tensor]) -> Callable[[Batch], Tensor]:
    """Replay attack, loss and gradients as one CUDA graph, after three eager steps to warm up."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    static: list[Tensor] = []  # the batch, then the loss
    calls = 0

    def replay(batch: Batch) -> Tensor:
        nonlocal calls
        if (calls := calls + 1) <= 3:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                value = backward(batch)
            torch.cuda.current_stream().wait_stream(stream)
            return value
        if not static:
            static.extend(tensor.clone() for tensor in batch)
            with torch.cuda.graph(graph, stream=stream):
                static.append(backward(tuple(static)))
        for target, tensor in zip(static, batch, strict=False):
            target.copy_(tensor)
        graph.replay()
        return static[-1]

    return replay


def _memory(parameters: Sequence[Tensor], schedule: Schedule) -> dict[str, list[Tensor]]:
    """What the optimiser remembers of each parameter."""
    memory = {"momentum": [torch.zeros_like(p) for p in parameters]}
    if schedule.adam:
        memory |= {"square": [torch.zeros_like(p) for p in parameters], "steps": [torch.zeros(()) for _ in parameters]}
    return memory


@torch.no_grad()
def _descend(
    parameters: Sequence[Tensor], memory: dict[str, list[Tensor]], schedule: Schedule, lr: float, momentum: float
) -> None:
    """One step of SGD or AdamW. PyTorch's optimiser classes would first import the compiler, which takes seconds."""
    used = [p for p in parameters if p.grad is not None]
    grads = [p.grad for p in used if p.grad is not None]
    momenta, *more = (
        [t for p, t in zip(parameters, kept, strict=True) if p.grad is not None] for kept in memory.values()
    )
    shared: dict[str, Any] = {"lr": lr, "weight_decay": schedule.weight_decay, "maximize": False}
    if schedule.adam:
        eps = max([1e-8, *(torch.finfo(p.dtype).tiny ** 0.5 for p in used)])  # small squares round to zero in fp16
        shared |= {"beta1": momentum, "beta2": 0.99, "eps": eps, "amsgrad": False, "decoupled_weight_decay": True}
        adam(used, grads, momenta, more[0], [], more[1], **shared)
    else:
        shared |= {"momentum": momentum, "nesterov": schedule.nesterov, "dampening": 0}
        sgd(used, grads, [*momenta], fused=all(p.is_contiguous() for p in parameters), **shared)


def fit(
    model: nn.Module,
    draw: Callable[[int], Batch],
    loss: Callable[..., Tensor],
    schedule: Schedule,
    *,
    title: str,
    seed: int,
    measure_every: int,
    measure: Callable[[], Mapping[str, float]] = dict,
    state: Mapping[str, Tensor] | None = None,
    average: tuple[nn.Module, float] | None = None,
    static: bool = False,
) -> Curves:
    """Minimise `loss(*draw(step))`, and return the mean loss and `measure()` at intervals.

    `state` names whatever else the method changes, so that a checkpoint holds it. `average` is a
    copy of the model that follows it with the given decay. `static` promises that the loss
    depends on its batch alone, in fixed shapes, and never waits for the device.
    """
    muon = Muon(model if schedule.muon_lr else nn.Identity())
    parameters = [p for p in model.parameters() if p.requires_grad and not any(p is w for w in muon.filters)]
    device = hardware.device_of(model, seeds.CPU)
    memory = _memory(parameters, schedule)
    total = torch.zeros((), dtype=torch.float64, device=device)
    current = model.state_dict()
    saved = {"loss": total, **(state or {})} | {f"model.{name}": tensor for name, tensor in current.items()}
    saved |= {f"{name}.{i}": tensor for name, kept in memory.items() for i, tensor in enumerate(kept)}
    saved |= {f"muon.{i}": momentum for i, momentum in enumerate(muon.momenta)}
    averaged = {k: v for k, v in average[0].state_dict().items() if v.is_floating_point()} if average else {}
    saved |= {f"average.{name}": tensor for name, tensor in averaged.items()}
    backward = _eager(model, loss, muon)
    if static and device.type == "cuda":
        backward = _graphed(backward)

    curves: Curves = {}
    model.train()
    with torch.enable_grad(), progress.resumable(title, schedule.updates, saved, curves) as steps:
        for step in steps:
            factor, momentum = schedule.shape(step)
            with seeds.seeded(seed, step, device=device):
                total += backward(draw(step))
            _descend(parameters, memory, schedule, schedule.lr * factor, momentum)
            muon.step(schedule.muon_lr * factor)
            if average:
                weight = 1 - min(average[1], (1 + step) / (10 + step))
                torch._foreach_lerp_(list(averaged.values()), [current[name] for name in averaged], weight)

            due = (step + 1) % measure_every == 0 or step + 1 == schedule.updates
            if (due or step % 50 == 0) and not total.isfinite():
                raise Diverged(f"the loss is not finite after {step + 1} updates; try a lower lr")
            if due:
                point = {"update": step + 1, "loss": float(total) / (step % measure_every + 1), **measure()}
                for name, value in point.items():
                    curves.setdefault(name, []).append(float(value))
                total.zero_()
    model.zero_grad()
    return curves
