"""Randomness that depends on a seed and a position alone, so that a resumed run repeats it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")


def derive(*parts: object) -> int:
    """An independent 32-bit seed for each tuple of parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")


def permutation(n: int, *parts: object) -> Tensor:
    """A shuffle of `range(n)`. NumPy keeps `RandomState` the same in every release."""
    return torch.from_numpy(np.random.RandomState(derive(*parts)).permutation(n)).long()


@contextmanager
def seeded(*parts: object, device: torch.device = CPU) -> Iterator[None]:
    """Seed PyTorch inside the block, and give the caller's random state back after it."""
    with torch.random.fork_rng([device] if device.type == "cuda" else [], device_type="cuda"):
        torch.default_generator.manual_seed(derive(*parts))
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(derive(*parts))
        yield
