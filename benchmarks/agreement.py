"""Checks on real data that the fast path and the default attack give the numbers of slower ones."""

import statistics
import time
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.peers import EPS, STEP
from benchmarks.speed import DEVICE, GPU, SHIPPED, Row, images
from rctlib import data, evaluate, models, trainers
from rctlib.runs import artefacts
from rctlib.runs.store import Store
from rctlib.support import seeds


def _spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})"


def precision() -> Iterator[Row]:
    """Train with and without the fast path, from three seeds."""
    x, y, x_test, y_test = data.load("cifar10")
    scores: dict[str, dict[bool, list[float]]] = {}
    for fast in (True, False):
        for seed in range(3):
            with seeds.seeded(seed):
                model, lipschitz = models.resnet10(width=16).to(DEVICE), models.aol_mlp(width=256).to(DEVICE)
            trainers.adversarial(model, x, y, method="madry", eps=EPS, steps=1, updates=200, seed=seed, fast=fast)
            trainers.lipschitz(lipschitz, x[:2048], y[:2048], sampling="uniform", epochs=64, seed=seed, fast=fast)
            measured = {
                "ResNet10 × 16 after 200 Madry updates, clean": evaluate.accuracy(model, x_test, y_test),
                "the same under PGD-10, 2,000 images": evaluate.robust_accuracy(
                    model, x_test[:2000], y_test[:2000], eps=EPS, attack="pgd-10"
                ),
                "AOL 8 × 256 after 64 epochs on 2,048 images, training CRA at 1": evaluate.certified_accuracy(
                    lipschitz, x[:2048], y[:2048], radius=1
                ),
            }
            for name, value in measured.items():
                scores.setdefault(name, {}).setdefault(fast, []).append(value)
    for name, sides in scores.items():
        yield {
            "job": f"Fast path against fp32, 3 seeds: {name}",
            "value": f"{_spread(sides[True])} against {_spread(sides[False])}",
        }


def attacks() -> Iterator[Row]:
    """Attack the shipped model with our attacks, with torchattacks and with AutoAttack."""
    model, (x, y) = artefacts.load_model(Store(), SHIPPED).to(DEVICE), images(10_000 if GPU else 2000, test=True)
    ours = evaluate.robust_accuracy(model, x, y, eps=EPS, attack="pgd-20", step_size=STEP)
    value = f"{ours:.2%} against {peers.pgd20_accuracy(model, x, y, 128, 'torchattacks'):.2%}"
    yield {"job": f"PGD-20 against torchattacks, {len(x):,} images", "value": value}
    n, clock, results = 1000 if GPU else 250, time.perf_counter if GPU else time.process_time, []
    for attack in ("strong", "autoattack"):
        began = clock()
        results.append((evaluate.robust_accuracy(model, x[:n], y[:n], eps=EPS, attack=attack), clock() - began))
    value = " against ".join(f"{accuracy:.1%} in {seconds:.0f} s" for accuracy, seconds in results)
    yield {
        "job": f"The strong attack against AutoAttack, {n:,} images",
        "value": value,
    }
