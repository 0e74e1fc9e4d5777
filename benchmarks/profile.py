"""Where the time of a training step goes, by kind of operation."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.peers import EPS
from benchmarks.speed import DEVICE, GPU, NAMES, Row, images
from rctlib import annotators, models, trainers

KINDS = {"conv": "convolutions", "mm": "matrix products", "batch_norm": "BatchNorm", "pool": "pooling"}
KINDS |= {"relu": "activations", "threshold": "activations"}


class Clocked(TorchDispatchMode):
    """Times each operation. PyTorch's profiler would disturb the allocator, and with it the times."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = defaultdict(float)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        began = time.perf_counter()
        result = func(*args, **(kwargs or {}))
        self.seconds[next((kind for key, kind in KINDS.items() if key in str(func)), "other")] += (
            time.perf_counter() - began
        )
        return result


def profile() -> Iterator[Row]:
    """On a CPU only: a GPU's operations return before they have run."""
    x, y = images(2048)
    jobs: dict[str, Callable[[], object]] = {}
    for network, width, batch in (("cnn13", 32, 128), ("resnet10", 16, 128), ("cnn13", 128, 16), ("resnet10", 64, 16)):
        model = models.build(network, 10, width, dropout=0.5).to(DEVICE)
        train = partial(trainers.adversarial, model, x, y, eps=EPS, updates=1, batch_size=batch, augment=None)
        jobs[f"TRADES, {NAMES[network]} × {width}"] = train
    jobs["Deep co-training"] = partial(
        annotators.annotate, "deep-co-training", x, y, x[:80], updates=4, x_monitor=x[:8], measure_every=4
    )
    for name, work in {} if GPU else jobs.items():
        work()
        with Clocked() as clock:
            work()
        total, ranked = sum(clock.seconds.values()), sorted(clock.seconds.items(), key=lambda item: -item[1])
        value = ", ".join(f"{kind} {seconds / total:.0%}" for kind, seconds in ranked if seconds > 0.02 * total)
        yield {"job": f"Profile: {name}", "value": value}
