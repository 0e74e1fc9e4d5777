"""Choose how long to train, say the time before any work starts, and refuse what cannot fit in memory."""

import copy
import math
import time
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from rctlib import models, trainers
from rctlib.own.framing import Framing
from rctlib.runs import cost, profiles
from rctlib.runs.spec import Annotator
from rctlib.support import hardware, progress, seeds, values

BATCH = 128
PASSES = 160  # over the images, unless the machine is too slow for so many
FEWEST = 400
PER_THREAD, ON_GPU = 2000, 20_000  # the most updates that are chosen; half as many on a CPU without bf16
ENOUGH = 12_000  # of FixMatch's updates; beyond them it trains no longer than the robust model
BACKBONE_OPERATIONS = 1.2e10  # for one image, in the default backbone


def updates(images: int, profile: str) -> int:
    """The default length of training. It depends on the kind of machine and not on its load, so that runs repeat."""
    if profile == "smoke":
        return profiles.get(profile).robust_updates
    device, threads = hardware.default_device(), min(8, max(2, torch.get_num_threads()))
    most = ON_GPU if device.type == "cuda" else PER_THREAD * threads // (1 if hardware.has_bf16(device) else 2)
    least = FEWEST if profile == "laptop" else profiles.get(profile).robust_updates
    return max(least, min(most, 100 * math.ceil(PASSES * images / BATCH / 100)))


def network(length: int) -> tuple[str, int]:
    """The speedrun's network for half this length: widely varied images need more updates, and not more weights."""
    return trainers.network_for(length // 2)


def annotator(method: str, images: int, profile: str, length: int | None) -> Annotator:
    """An annotator's network and training. The paper's are as in the book; FixMatch's suit the data and the machine."""
    if method == "fixmatch":
        robust = updates(images, profile)
        length = max(robust, min(3 * robust, ENOUGH)) if length is None else values.count("label_updates", length)
        return profiles.get(profile).fast_labels("cifar", length)
    return profiles.get(profile).annotator("cifar", method, updates=length)


def _memory() -> int:
    import psutil  # a cluster node may lack it

    limits = [int(psutil.virtual_memory().available)]
    with suppress(OSError, ValueError):  # a container's or a cluster job's limit
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def _fit(needed: float, available: float, what: str) -> None:
    if needed > available:
        raise ValueError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free. "
            "Choose a smaller size"
        )


def batch_seconds(network: nn.Module, frame: Framing, images: int, *, ours: bool) -> float:
    """About the time of one batch, forwards and backwards. Raises if it cannot fit beside so many stored images."""
    device, stored, area = hardware.default_device(), list[int](), math.prod(frame.size)
    what = f"{images:,} images of {frame.size[0]}×{frame.size[1]} pixels"
    _fit(data := images * frame.channels * area, _memory(), what)
    shape = [min(side, 48) for side in frame.size] if ours else frame.size  # our networks' cost goes with the area
    count = BATCH if device.type == "cuda" and ours else max(2, min(32, 32**3 // math.prod(shape)))
    scale, times = BATCH * area / (count * math.prod(shape)), []
    layout = torch.channels_last if ours else torch.contiguous_format
    x = torch.zeros(count, frame.channels, *shape, device=device).contiguous(memory_format=layout).requires_grad_()
    trial = copy.deepcopy(network).to(device).float().train()

    def keep(tensor: Tensor) -> Tensor:
        stored.append(tensor.nbytes * (tensor.ndim > 1 and len(tensor) == count and not tensor.is_leaf))
        return tensor.detach()

    with seeds.seeded("trial", device=device), torch.enable_grad():
        for _ in range(3):
            stored.clear()
            began = time.perf_counter()
            with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
                out = trial(x)
            torch.autograd.grad(out.sum(), x)[0].cpu()
            times.append(time.perf_counter() - began)
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else _memory()
    _fit(data + 1.5 * scale * sum(stored), free, f"training on {what}")
    return 1.5 * scale * min(times)  # the weights' gradients cost as much as the input's


def labelling_seconds(spec: Annotator, model: nn.Module | None, frame: Framing, images: int) -> float:
    """About the annotator's time. Raises if it cannot fit."""
    if spec.name == "pretrained":
        a, times = torch.zeros(768, 768, device=hardware.default_device()), []
        for _ in range(3):
            began = time.perf_counter()
            (a @ a).sum().item()
            times.append(time.perf_counter() - began)
        return 1.3 * images * BACKBONE_OPERATIONS * min(times) / (2 * len(a) ** 3)
    with seeds.seeded("trial"):
        network = models.build(spec.network, 2, spec.width) if model is None else model
    passes = {"fixmatch": 1.2, "vanilla-co-training": 2, "deep-co-training": 5}.get(spec.name, 1)
    batches = passes * spec.updates * (spec.batch_labelled + spec.batch_pool) / BATCH
    return float(batches * batch_seconds(network, frame, images, ours=model is None))


def announce(plan: str, **seconds: float) -> None:
    """Say what will be done, and about how long each part takes."""
    parts = [f"{cost.duration(value)} to {name}" for name, value in seconds.items() if value]
    detail = f" ({', '.join(parts)})" * (len(parts) > 1)
    progress.say(f"{plan}. This will take about {cost.duration(sum(seconds.values()))} on this machine{detail}.")
