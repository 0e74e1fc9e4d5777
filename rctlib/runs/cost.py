"""How much arithmetic a run takes, and so about how long."""

import os
import shutil
import statistics

from rctlib import catalogue
from rctlib.runs.spec import Annotator, Evaluation, Mining, Robust, Spec, SplitRun
from rctlib.runs.store import Store

# Operations a second for one run, until the store has timed runs on such a device.
ASSUMED = {"cpu": 3e11, "cuda": 1.5e14}
# The operations from which a run's time tells of the machine's speed, and not of overhead.
TELLING = {device: 10 * rate for device, rate in ASSUMED.items()}


def _forward(spec: SplitRun) -> float:
    """Operations in one image's forward pass."""
    area = (catalogue.DATA[spec.data].size / 32) ** 2
    if spec.network == "mlp":
        return 3e5  # so small that overhead sets the time
    return 2 * area * (731e6 * (spec.width / 128) ** 2 if spec.network == "cnn13" else 253e6 * (spec.width / 64) ** 2)


def operations(spec: Spec) -> float:
    """Roughly a run's floating-point operations. Training counts three forward passes, an attack step two."""
    if isinstance(spec, Annotator):
        if spec.name == "pretrained":
            return 5.5e9 * (spec.labelled + spec.pool)
        batch = spec.batch_labelled + spec.batch_pool
        passes = {"vanilla-co-training": 6, "deep-co-training": 16, "fixmatch": 3 + spec.batch_pool / batch}
        return _forward(spec) * (spec.updates * batch * passes.get(spec.name, 3) + spec.pool)
    if isinstance(spec, Robust):
        return _forward(spec) * spec.updates * spec.batch_size * (2 * spec.steps + (7 if spec.name == "trades" else 3))
    if isinstance(spec, Evaluation):  # about half of the images last long
        steps = {"strong": 290, "autoattack": 9000}.get(spec.attack) or int(spec.attack.removeprefix("pgd-"))
        return _forward(spec.model) * spec.images * (steps + 4)
    assert isinstance(spec, Mining)
    return spec.epochs * spec.images * spec.depth * spec.width**2 * (6 + 4 * spec.width / spec.batch_size)


def _network(spec: Spec) -> tuple[str, int]:
    """The network that a run computes with, and its width. Wider ones do more operations a second."""
    run = spec.model if isinstance(spec, Evaluation) else spec
    assert isinstance(run, SplitRun | Mining)
    return getattr(run, "network", run.kind), run.width


class Clock:
    """Estimates times on a `"cpu"` or on `"cuda"`: the shipped runs' speed, scaled by how the user's own compare."""

    def __init__(self, store: Store, device: str) -> None:
        self.device, rates, own = device, dict[tuple[str, int], list[float]](), list[tuple[Spec, float]]()
        for spec, record in store.finished():
            if record["hardware"]["device"] != device or record["seconds"] < 5:
                continue
            if isinstance(spec, Annotator) and spec.name == "pretrained":  # its features may have been cached
                continue
            seconds = record["seconds"] * (record["hardware"]["threads"] if device == "cpu" else 1)
            if not store.path(spec, ".json").exists():
                rates.setdefault(_network(spec), []).append(operations(spec) / seconds)
            elif operations(spec) >= TELLING[device]:
                own.append((spec, seconds))
        # The upper quartile, because some runs shared their machine.
        self.rates = {network: sorted(measured)[3 * len(measured) // 4] for network, measured in rates.items()}
        self.ratios = [seconds / self._shipped(spec) for spec, seconds in own]

    def _shipped(self, spec: Spec) -> float:
        name, width = _network(spec)
        timed = [(abs(other - width), rate) for (kind, other), rate in self.rates.items() if kind == name]
        return operations(spec) / (min(timed)[1] if timed else ASSUMED[self.device])

    def seconds(self, spec: Spec) -> float:
        """About how long `spec` takes."""
        return self._shipped(spec) * statistics.median(self.ratios or [1])

    def total(self, specs: list[Spec]) -> str:
        """The time for all of `specs`, in words."""
        speed = "your runs' speed" if self.ratios else "the shipped runs' speed" if self.rates else "an assumed speed"
        unit = "GPU" if self.device == "cuda" else "CPU core"
        return f"about {duration(sum(map(self.seconds, specs)))} of one {unit}, at {speed}"


def likely_device() -> str:
    """`"cuda"` if there seems to be an NVIDIA GPU. It only sets defaults; PyTorch has the last word."""
    return "cuda" if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != "" else "cpu"


def device_for(profile: str) -> str:
    """The kind of device that a profile is meant for."""
    return "cuda" if profile in ("gpu", "paper") else "cpu"


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    return (
        f"{max(1, seconds):.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )
