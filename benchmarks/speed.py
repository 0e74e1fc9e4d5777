"""The timed jobs. Each yields rows: a title, and the contenders' rates."""

import copy
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks import peers, plain
from benchmarks.peers import EPS, STEP
from benchmarks.timing import race
from rctlib import annotators, data, evaluate, fastpath, models, trainers
from rctlib.runs import artefacts, cost
from rctlib.runs.profiles import LAPTOP, PROFILES
from rctlib.runs.store import Store
from rctlib.sampling import PriorityQueue
from rctlib.support import hardware

Row = dict[str, Any]
DEVICE = hardware.default_device()
GPU = DEVICE.type == "cuda"
SHIPPED = LAPTOP.robust("cifar", "madry", "cnn13")
NAMES = {"madry": "Madry", "trades": "TRADES", "cnn13": "CNN13", "resnet10": "ResNet10"}
OURS, TUNED, FP32 = "rctlib", "torchattacks, tuned", "rctlib without bf16"


def images(n: int, test: bool = False) -> tuple[Tensor, Tensor]:
    """The first `n` of CIFAR-10, as floats on the device."""
    x, y = data.load("cifar10")[2 * test :][:2]
    return x[:n].to(DEVICE) / 255, y[:n].to(DEVICE)


def without_bf16(work: Callable[[], object]) -> object:
    """Run our side as it runs on hardware without bf16."""
    with mock.patch.object(hardware, "has_bf16", lambda _: False):
        return work()


def as_if_long(work: Callable[[], object], updates: int) -> Callable[[], object]:
    """Have a few `updates` of ours compiled if a robust run of the `gpu` profile would be."""
    threshold = fastpath.WORTH_COMPILING * updates / PROFILES["gpu"].robust_updates
    return mock.patch.object(fastpath, "WORTH_COMPILING", threshold)(work)


@cache
def ceiling() -> float:
    """Operations a second in a bare, wide bf16 convolution."""
    n = 2048 if GPU else 32
    x, w = (
        torch.randn(s, device=DEVICE).bfloat16().contiguous(memory_format=torch.channels_last)
        for s in ((n, 256, 16, 16), (256, 256, 3, 3))
    )
    return float(
        race({"": lambda: [F.conv2d(x, w, padding=1).shape for _ in range(20)]}, 20 * 2 * x.numel() * 256 * 9)[""][
            "high"
        ]
    )


def training() -> Iterator[Row]:
    """Madry and TRADES with PGD-10."""
    for network, width in (("cnn13", 32), ("resnet10", 16), ("cnn13", 128), ("resnet10", 64)):
        full = width > 32
        batch, steps = (128, 8) if GPU else (32, 1) if full else (128, 2)
        updates = 80 if GPU else steps  # each of our calls records its CUDA graph anew
        (x, y), start = images(batch * steps), models.build(network, 10, width, dropout=0.5).to(DEVICE)
        for method in ("madry", "trades"):

            def fresh(train: Callable[..., object], **options: Any) -> Callable[[], object]:
                model = copy.deepcopy(start)
                return partial(train, model, x, y, method=method, **options)

            ours = partial(
                fresh, trainers.adversarial, eps=EPS, step_size=STEP, updates=updates, batch_size=batch, augment=None
            )
            contenders = {OURS: as_if_long(ours(), updates), "ART": fresh(peers.art_train, batch=batch)}
            for peer in ("torchattacks", "foolbox")[: 1 + (method == "madry")]:  # foolbox has no KL attack
                contenders[peer] = fresh(peers.loop_train, batch=batch, peer=peer)
            contenders[TUNED] = fresh(peers.loop_train, batch=batch, peer="torchattacks", tuned=True)
            if not GPU and not full:
                contenders[FP32] = partial(without_bf16, ours())
            rates = race(contenders, len(x), rctlib=batch * updates)
            work = cost.operations(
                LAPTOP.robust("cifar", method, network, width=width, steps=10, updates=1, batch_size=1)
            )
            title = f"{NAMES[method]}, {NAMES[network]} × {width}"
            yield {
                "job": title,
                "rates": rates,
                "ceiling": rates[OURS]["rate"] * work / ceiling(),
            }


def evaluation() -> Iterator[Row]:
    """PGD-20 on the shipped robust model."""
    model, (x, y) = artefacts.load_model(Store(), SHIPPED).to(DEVICE), images(5000 if GPU else 384, test=True)
    batch = 1000 if GPU else 128
    ours = partial(evaluate.robust_accuracy, model, x, y, eps=EPS, attack="pgd-20", step_size=STEP)
    contenders: dict[str, Callable[[], object]] = {OURS: ours}
    for peer in ("ART", "torchattacks", "foolbox"):
        contenders[peer] = partial(peers.pgd20_accuracy, copy.deepcopy(model), x, y, batch, peer)
    contenders[TUNED] = partial(peers.pgd20_accuracy, copy.deepcopy(model), x, y, batch, "torchattacks", tuned=True)
    if not GPU:
        contenders[FP32] = partial(without_bf16, ours)
    yield {"job": "PGD-20 evaluation, CNN13 × 32", "rates": race(contenders, len(x))}


def cotraining() -> Iterator[Row]:
    """Deep co-training. Our side also builds its networks and labels the pool."""
    steps, updates, width = (20, 120, 128) if GPU else (10, 10, 32)
    (x, y), pool = images(4000), images(80 * steps, test=False)[0]
    pair = nn.ModuleList(models.cnn13(width=width, dropout=0) for _ in range(2)).to(DEVICE)
    ours = partial(
        annotators.annotate,
        "deep-co-training",
        x,
        y,
        pool[:80],
        updates=updates,
        width=width,
        augment=None,
        measure_every=updates,
        x_monitor=x[:8],
    )
    baseline = partial(plain.deep_co_training, pair, x, y, pool, 48, 80)
    rates = race({OURS: as_if_long(ours, updates), "plain baseline": baseline}, 128 * steps, rctlib=128 * updates)
    yield {"job": f"Deep co-training, CNN13 × {width}", "rates": rates}


def mining() -> Iterator[Row]:
    """AOL training with the queue, and the queue's own cost."""
    for width, n, epochs in ((256, 4096, 16), (3072, *((15_360, 1) if GPU else (256, 1)))):
        (x, y), model = images(n), models.aol_mlp(width=width).to(DEVICE)

        def baseline() -> None:
            plain.aol_with_heap(model.embed(x), y, 8, epochs, 256)

        ours = partial(trainers.lipschitz, model, x, y, epochs=epochs, lr=0.01)
        rates = race({OURS: ours, "plain baseline": baseline}, n * epochs)
        yield {"job": f"AOL with the queue, 8 × {width}", "rates": rates}
    x, y = images(25_600)
    uniform = partial(
        trainers.lipschitz, models.aol_mlp(width=256).to(DEVICE), x, y, sampling="uniform", epochs=2, lr=0.01
    )
    step = 1 / race({"": uniform}, 200)[""]["rate"]
    for n in (50_000, 500_000):
        queue, losses = PriorityQueue(n, 256, 0, DEVICE), torch.rand(640, 256, device=DEVICE)
        queue.priority.uniform_()

        def draw() -> None:
            for i, loss in enumerate(losses):
                queue.requeue(queue(i), loss, 0.1)

        share = 1 / race({"": draw}, len(losses))[""]["rate"] / step
        yield {
            "job": f"The queue at {n:,} examples, as a share of a uniform step at 8 × 256",
            "value": f"{share:.1%}",
        }


def commands() -> Iterator[Row]:
    """How soon the command answers."""
    with tempfile.TemporaryDirectory() as scratch:
        store, record = Store(Path(scratch)), Store().record(SHIPPED) or {}
        body = {key: value for key, value in record.items() if key not in ("id", "spec", "format")}
        for seed in range(5000):
            store.finish(LAPTOP.robust("cifar", "madry", "cnn13", seed=seed), body)
        for words in ("--help", "results"):
            command = [sys.executable, "-m", "rctlib", words]
            run = partial(
                subprocess.run, command, capture_output=True, check=True, env=os.environ | {"RCT_RUNS": scratch}
            )
            title = f"`rct {words}`" + " on 5,000 records" * (words == "results")
            yield {"job": title, "value": f"{1 / race({'': run}, 1)['']['rate']:.2f} s"}
