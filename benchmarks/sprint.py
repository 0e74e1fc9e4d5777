"""The sprint: complete trainings of ours and of two rivals on CIFAR-10, clocked side by side on one thread each.

`python -m benchmarks.sprint [TIMES]` needs torchattacks, and makes the rivals' schedules `TIMES` as long.
It writes `book/sprint.json`, from which the speedrun's chapter draws.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import data, evaluate, loop, models, trainers
from rctlib.augment import ShiftFlip
from rctlib.runs.executor import commit
from rctlib.support import cores, files, hardware, seeds

EPS, CPU = 8 / 255, torch.device("cpu")
OURS, SINGLE, PEER = "speedrun", "single step, plain loop", "PGD-10, torchattacks"
WIDTH, SHIFT = 32, 1  # as ours
LR, DECAY = 0.5, 2e-4  # the better of two pairs on validation images
RIVALS = [(PEER, 1000), (SINGLE, 5000)]
OWN = [(1500, 0), (1500, 1), (1500, 2), (600, 0), (250, 0)]  # updates and seed


def rival(name: str, x: Tensor, y: Tensor, updates: int) -> nn.Module:
    """A plain PyTorch loop with SGD, around torchattacks' PGD-10 or around one step as in Wong et al. (2020)."""
    import torchattacks

    single, augment = name == SINGLE, ShiftFlip(SHIFT)
    layout = torch.channels_last if single else torch.contiguous_format
    model = models.swift(10, WIDTH).to(memory_format=layout)  # type: ignore[call-overload]
    optimiser = torch.optim.SGD(model.parameters(), LR, momentum=0.9, weight_decay=DECAY, nesterov=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: loop.cosine(updates)(step)[0])
    attack = torchattacks.PGD(model, eps=EPS, alpha=EPS / 4, steps=10)
    order = torch.cat([torch.randperm(len(x)) for _ in range(updates * 128 // len(x) + 1)])
    for index in order.split(128)[:updates]:
        images, labels = augment(x[index] / 255).contiguous(memory_format=layout), y[index]
        with torch.autocast("cpu", torch.bfloat16, single and hardware.has_bf16(CPU)):
            if single:
                delta = torch.empty_like(images).uniform_(-EPS, EPS).requires_grad_()
                (grad,) = torch.autograd.grad(F.cross_entropy(model(images + delta), labels), delta)
                images = (images + (delta.detach() + 1.25 * EPS * grad.sign()).clamp(-EPS, EPS)).clamp(0, 1)
            loss = F.cross_entropy(model(images if single else attack(images, labels)), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    trained: nn.Module = model.eval()
    return trained


def clocked(name: str, updates: int, seed: int) -> dict[str, Any]:
    """One training, timed from the call to the weights, and then attacked on the whole test set."""
    torch.set_num_threads(1)
    hardware.keep_freed_memory()
    x, y, x_test, y_test = data.load("cifar10")
    began = time.perf_counter()
    if name == OURS:
        model = trainers.speedrun(x, y, eps=EPS, updates=updates, seed=seed, device=CPU).model
    else:
        with seeds.seeded(seed):
            model = rival(name, x, y, updates)
    row = {"contender": name, "updates": updates, "seed": seed, "seconds": round(time.perf_counter() - began, 1)}
    model.to(hardware.default_device())
    strong = evaluate.robust_accuracy(model, x_test, y_test, eps=EPS)
    return row | {"clean": float(evaluate.accuracy(model, x_test, y_test)), "strong": float(strong)}


def main(times: int) -> None:
    """Clock every run, the longest first. Each row is stored as it comes."""
    runs = [(name, times * updates, 0) for name, updates in RIVALS] + [(OURS, *run) for run in OWN]
    workers = min(len(runs), cores.count())
    processor = {"name": torch.cpu.get_capabilities().get("cpu_name"), "side_by_side": workers}
    processor["precision"] = "bf16" if hardware.has_bf16(CPU) else "fp32"
    stored: dict[str, Any] = {"hardware": processor, "torch": torch.__version__, "commit": commit(), "rows": []}
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for done in as_completed([pool.submit(clocked, *run) for run in runs]):
            stored["rows"].append(done.result())
            print(stored["rows"][-1], flush=True)
            files.write(files.PROJECT / "book" / "sprint.json", json.dumps(stored, indent=1).encode())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
