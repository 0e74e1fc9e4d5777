"""Named data sets, seeded splits and exact label noise."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from rctlib import catalogue
from rctlib.support import files, seeds, values, weights


class Data(NamedTuple):
    """Images as uint8 N×3×H×W (points as floats N×2), and labels as int64."""

    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor


ADDED: dict[str, Data] = {}  # see `custom.dataset`


def load(name: str) -> Data:
    """Load `cifar10`, `svhn`, `svhn-sample`, `smoke`, `moons` or an added data set, downloading on first use."""
    return ADDED.get(name) or _load(values.choice("data", name, catalogue.DATA), files.data_folder())


@lru_cache(maxsize=2)
def _load(name: str, root: Path) -> Data:
    entry = catalogue.DATA[name]
    if name in ("cifar10", "svhn"):
        return Data(*_official(name, root, train=True), *_official(name, root, train=False))
    n = entry.train + entry.test
    x, y = _svhn_sample(root, n) if name == "svhn-sample" else {"smoke": _smoke, "moons": _moons}[name](n)
    return Data(x[: entry.train], y[: entry.train], x[entry.train :], y[entry.train :])


def _official(name: str, root: Path, *, train: bool) -> tuple[Tensor, Tensor]:
    from torchvision import datasets

    def read(download: bool) -> tuple[Tensor, Tensor]:
        if name == "svhn":
            svhn = datasets.SVHN(root, "train" if train else "test", download=download)
            return torch.from_numpy(svhn.data).contiguous(), torch.from_numpy(svhn.labels)
        cifar = datasets.CIFAR10(root, train, download=download)
        return torch.from_numpy(cifar.data).permute(0, 3, 1, 2).contiguous(), torch.tensor(cifar.targets)

    try:
        return read(download=False)
    except RuntimeError:
        pass
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / ".download.lock"):
            return read(download=True)
    except (OSError, RuntimeError) as error:
        wanted = "cifar-10-batches-py/" if name == "cifar10" else "train_32x32.mat and test_32x32.mat"
        raise FileNotFoundError(
            f"{catalogue.DATA[name].title} is missing or incomplete in {root}, and the download failed "
            f"({error}). Connect to the network, or set RCT_DATA to a folder that holds {wanted}"
        ) from error


def read_svhn(path: Path) -> tuple[Tensor, Tensor]:
    """Read a file in SVHN's format, where the label 10 stands for the digit 0."""
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(str(path))
    except (OSError, ValueError, IndexError, matlab.MatReadError) as error:
        raise ValueError(f"{path} is damaged ({error}). Remove it to download the digits again") from error
    x, y = torch.from_numpy(content["X"]), torch.from_numpy(content["y"])
    return x.permute(3, 2, 0, 1).contiguous(), y.flatten().long() % 10


def _svhn_sample(root: Path, n: int) -> tuple[Tensor, Tensor]:
    """The first `n` digits of SVHN's test split."""
    path = root / "svhn-sample" / "sample_32x32.mat"
    if not path.exists():
        x, y = _official("svhn", root, train=False)
        return x[:n].clone(), y[:n].clone()
    x, y = read_svhn(path)
    if weights.checksum({"x": x, "y": y}) != catalogue.DATA["svhn-sample"].fingerprint:
        raise ValueError(f"{path} is not the SVHN sample. Remove it to download the digits again")
    return x, y


def _smoke(n: int) -> tuple[Tensor, Tensor]:
    """Noisy images whose class sets a tint and the direction of their stripes."""
    random, y = np.random.RandomState(0), np.arange(n) % 4
    stripes = np.sin(np.arange(12) * 1.5)
    pattern = np.where((y % 2)[:, None, None, None], stripes[:, None], stripes[None, :])
    tint = np.array([[1, -1, 0], [-1, 1, 0], [0, 1, -1], [0, -1, 1]])[y][:, :, None, None]
    x = 128 + 30 * pattern + 25 * tint + 30 * random.randn(n, 3, 12, 12)
    return torch.from_numpy(x.clip(0, 255).astype(np.uint8)), torch.from_numpy(y).long()


def _moons(n: int) -> tuple[Tensor, Tensor]:
    """Two interleaved half circles in the unit square."""
    random, y = np.random.RandomState(0), np.arange(n) % 2
    angle, side = random.uniform(0, np.pi, n), 1 - 2 * y
    x = np.stack([np.cos(angle) - 0.5, np.sin(angle) - 0.25], 1) * side[:, None] + 0.08 * random.randn(n, 2)
    return torch.from_numpy(0.5 + x / 3.6).float().clamp(0, 1), torch.from_numpy(y).long()


def split(y: Tensor, labelled: int, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Indices of a labelled set, stratified by class, and of the rest in a random order.

    A pool is a prefix of the rest, so a smaller pool lies inside every larger one.
    """
    if values.integer("labelled", labelled) > len(y):
        raise ValueError(f"labelled is {labelled}, but there are only {len(y)} images")
    order = seeds.permutation(len(y), seed, "split")
    shuffled, quantile = y.cpu()[order], torch.empty(len(y), dtype=torch.float64)
    for label, size in enumerate(shuffled.bincount().tolist()):
        quantile[shuffled == label] = torch.arange(size, dtype=torch.float64) / size
    chosen = torch.zeros(len(y), dtype=torch.bool)
    chosen[quantile.argsort(stable=True)[:labelled]] = True
    return order[chosen], order[~chosen]


def hold_out(y: Tensor, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    """Indices to train on, and a stratified tenth to judge by. Every class stays in training."""
    if len(y) <= (classes := len(y.unique())):
        raise ValueError("holding images out needs a class with at least two labelled images")
    return split(y, max(classes, len(y) - max(1, len(y) // 10)), seed=seeds.derive(seed, "hold out"))


def corrupt(y: Tensor, accuracy: float, classes: int, *, seed: int = 0) -> Tensor:
    """Move exactly `1 - accuracy` of the labels (rounded) to another class, chosen uniformly."""
    wrong = round((1 - values.share("accuracy", accuracy)) * len(y))
    offsets = np.random.RandomState(seeds.derive(seed, "offsets")).randint(1, classes, wrong)
    moved, noisy = seeds.permutation(len(y), seed, "noise")[:wrong].to(y.device), y.clone()
    noisy[moved] = (y[moved] + torch.from_numpy(offsets).to(y)) % classes
    return noisy
