import os
import subprocess
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before PyTorch starts; commands under test inherit it

import pytest
import torch
from hypothesis import settings

from rctlib import data, evaluate, models, trainers
from rctlib.runs.store import Store
from rctlib.support import files, seeds, startup

startup.hurry()
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Every test has an empty store of its own, and the same random state."""
    monkeypatch.setenv("RCT_RUNS", str(tmp_path / "runs"))
    torch.manual_seed(0)
    return Store()


@pytest.fixture
def unshipped(store, tmp_path, monkeypatch):
    """No shipped records lie beneath the store. Each process would take seconds to read them."""
    store.shipped = tmp_path / "none"
    monkeypatch.setenv("RCT_SHIPPED", str(store.shipped))


@pytest.fixture(scope="session")
def smoke():
    x, y, x_test, y_test = data.load("smoke")
    return data.Data(x / 255, y, x_test / 255, y_test)


@pytest.fixture(scope="session")
def robust_model(smoke):
    with seeds.seeded(0):
        model = models.cnn13(4, 8, dropout=0.1)
    trainers.adversarial(model, *smoke[:2], method="madry", eps=0.04, steps=2, updates=80, batch_size=32, device="cpu")
    return model


@pytest.fixture(scope="session")
def halfway(smoke):
    """The radius at which PGD breaks half of the test images of a model."""

    def bisect(model, classes=4):
        low, high = 0, 0.3
        for _ in range(8):
            middle = (low + high) / 2
            score = evaluate.robust_accuracy(model, smoke.x_test, smoke.y_test % classes, eps=middle, attack="pgd-10")
            low, high = (middle, high) if score > 0.5 else (low, middle)
        return low

    return bisect


@pytest.fixture(scope="session")
def eps(robust_model, halfway):
    return halfway(robust_model)


@pytest.fixture
def cifar():
    if not (files.data_folder() / "cifar-10-batches-py").is_dir():
        pytest.skip("RCT_DATA has no CIFAR-10")
    return data.load("cifar10")


@pytest.fixture(scope="session")
def rct():
    """Run the command as a user does."""

    def run(*words, check=True, cwd=None, **environment):
        command = [sys.executable, "-m", "rctlib", *map(str, words)]
        env = os.environ | {name: str(value) for name, value in environment.items()}
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=800)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent / "fixtures"
