"""How much arithmetic a run takes, and so about how long."""

import statistics
from collections.abc import Mapping
from typing import Any

from rctlib.runs import networks
from rctlib.runs.spec import Annotator, Evaluation, Mining, Robust, Spec, SplitRun
from rctlib.runs.store import Store
from rctlib.support import cores, hardware

# Operations a second for one run, until the store has timed runs on such a device.
ASSUMED = {"cpu": 3e11, "cuda": 1.5e14}
# The operations from which a run's time tells of the machine's speed, and not of overhead.
TELLING = {device: 10 * rate for device, rate in ASSUMED.items()}
WITHOUT_BF16 = 4  # times as long, on a CPU with only AVX2


def operations(spec: Spec) -> float:
    """Roughly a run's floating-point operations. Training counts three forward passes, an attack step two."""
    if isinstance(spec, Annotator):
        if spec.name == "pretrained":
            return 5.5e9 * (spec.labelled + spec.pool)
        if not spec.method.trains:
            return 1e6 * spec.pool
        batch = spec.batch_labelled + spec.batch_pool
        passes = {"vanilla-co-training": 6, "deep-co-training": 16, "fixmatch": 3 + spec.batch_pool / batch}
        return networks.operations(spec) * (spec.updates * batch * passes.get(spec.name, 3) + spec.pool)
    if isinstance(spec, Robust):
        return (
            networks.operations(spec)
            * spec.updates
            * spec.batch_size
            * (2 * spec.steps + (7 if spec.name == "trades" else 3))
        )
    if isinstance(spec, Evaluation):  # about half of the images last long
        steps = {"strong": 290, "autoattack": 9000}.get(spec.attack) or int(spec.attack.removeprefix("pgd-"))
        return networks.operations(spec.model) * spec.images * (steps + 4)
    assert isinstance(spec, Mining)
    return spec.epochs * spec.images * spec.depth * spec.width**2 * (6 + 4 * spec.width / spec.batch_size)


def _work(spec: Spec) -> tuple[str, str, int]:
    """What sets a run's speed: its network, its kind of attack if it is one, and the width.

    An attack skips a share of its steps that depends on both. Wider networks do more operations a second.
    """
    run = spec.model if isinstance(spec, Evaluation) else spec
    assert isinstance(run, SplitRun | Mining)
    attack = spec.attack.split("-")[0] if isinstance(spec, Evaluation) else ""
    return getattr(run, "network", run.kind), attack, run.width


def _slowness(machine: Mapping[str, Any]) -> float:
    return WITHOUT_BF16 if machine["device"] == "cpu" and machine["precision"] != "bf16" else 1


class Clock:
    """Estimates times on this machine: the shipped runs' speed, scaled by how the user's own compare.

    `device` asks about a `"cpu"` or about `"cuda"`, whichever this machine has.
    """

    def __init__(self, store: Store, device: str | None = None) -> None:
        here = hardware.describe()
        self.device = device = device or str(here["device"])
        self.slowness = _slowness(here) if device == here["device"] else 1
        rates, own = dict[tuple[str, str, int], dict[bool, list[float]]](), list[tuple[Spec, float, bool]]()
        for spec, record in store.finished():
            machine = record["hardware"]
            if machine["device"] != device or record["seconds"] < 5 or spec.uses:
                continue
            if isinstance(spec, Annotator) and spec.name == "pretrained":  # its features may have been cached
                continue
            seconds = record["seconds"] * (machine["threads"] if device == "cpu" else 1) / _slowness(machine)
            if store.source(spec) != store.path(spec, ".json"):
                alike = machine["precision"] == here["precision"]
                rates.setdefault(_work(spec), {}).setdefault(alike, []).append(operations(spec) / seconds)
            elif operations(spec) >= TELLING[device]:
                own.append((spec, seconds, all(machine[key] == here[key] for key in ("name", "precision"))))
        # Runs in this machine's precision come first, because networks differ in what they gain from bf16.
        self.rates = {work: statistics.median(found.get(True) or found[False]) for work, found in rates.items()}
        own = [run for run in own if run[2]] or own  # a merged store holds other machines' runs too
        self.ratios = [seconds / self._shipped(spec) for spec, seconds, _ in own]

    def _shipped(self, spec: Spec) -> float:
        name, attack, width = _work(spec)
        # For an attack that was never timed, training stands in: its empty name sorts first.
        timed = [(a != attack, a, abs(w - width), rate) for (n, a, w), rate in self.rates.items() if n == name]
        return operations(spec) / (min(timed)[-1] if timed else ASSUMED[self.device])

    def seconds(self, spec: Spec) -> float:
        """About how long `spec` takes."""
        return self._shipped(spec) * self.slowness * statistics.median(self.ratios or [1])

    def elapsed(self, specs: list[Spec]) -> float:
        """About how long `rct work` takes over all of `specs`, several at a time."""
        seconds = list(map(self.seconds, specs))
        return max([sum(seconds) / jobs(self.device), *seconds])

    def total(self, specs: list[Spec]) -> str:
        """The time for all of `specs`, in words."""
        speed = "your runs' speed" if self.ratios else "the shipped runs' speed" if self.rates else "an assumed speed"
        unit = "GPU" if self.device == "cuda" else "CPU core"
        return f"about {duration(sum(map(self.seconds, specs)))} of one {unit}, at {speed}"


def device() -> str:
    """`"cuda"` if PyTorch can use a GPU here, and otherwise `"cpu"`."""
    return hardware.default_device().type


def jobs(device: str, threads: int = 1) -> int:
    """How many runs at a time suit this machine."""
    return 1 if device == "cuda" else max(1, min(cores.count() // threads, 8))


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 100)):
        if seconds < size * below:
            return f"{max(1, seconds / size):.{int(unit == 'h')}f} {unit}"
    return f"{seconds / 86400:,.0f} days"
