"""A run is a frozen, validated spec, and the spec's hash names its record.

Fields at their default stay out of the hash, so a new option leaves old hashes alone. A default
must therefore never change. When a method's results change, raise its entry in `VERSIONS`.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property, partial
from typing import Any, ClassVar

from rctlib import catalogue
from rctlib.support import values
from rctlib.support.values import count, flag, integer, number, positive, radius, share

VERSIONS: dict[str, int] = {}  # by method or attack; 1 where absent


def option(parse: Callable[[str, Any], Any], default: Any = MISSING) -> Any:
    """A field whose value goes through `parse`."""
    return field(default=default, metadata={"parse": parse})


def one_of(*options: str) -> Callable[[str, Any], str]:
    """A parser for a closed set of names."""
    return partial(values.choice, options=options)


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What all runs share."""

    kind: ClassVar[str]
    data: str = option(one_of(*catalogue.DATA))
    seed: int = option(integer, 0)

    def __post_init__(self) -> None:
        for f in fields(self):
            if "parse" in f.metadata:
                object.__setattr__(self, f.name, f.metadata["parse"](f.name, getattr(self, f.name)))
        self.check()

    def check(self) -> None:
        """Refuse impossible requests, and forget settings that cannot affect the result."""

    def forget(self, *names: str) -> None:
        """Put fields back to their defaults."""
        for f in fields(self):
            if f.name in names:
                object.__setattr__(self, f.name, f.default)

    @property
    def parent(self) -> "Spec | None":
        """The run whose labels or weights this one needs."""
        return next((v for f in fields(self) if isinstance(v := getattr(self, f.name), Spec)), None)

    @property
    def name(self) -> str:
        """The method, in a word."""
        return str(next(getattr(self, key) for key in ("method", "attack", "sampling") if hasattr(self, key)))

    @cached_property
    def id(self) -> str:
        """The kind of run, and a hash of all that changes its result."""
        chosen = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}
        identity = [self.kind, VERSIONS.get(self.name, 1), catalogue.DATA[self.data].fingerprint, chosen]
        text = json.dumps(identity, sort_keys=True, default=lambda parent: parent.id)
        return f"{self.kind}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    def to_json(self) -> dict[str, Any]:
        """Every field, the parent's too."""
        plain = {f.name: getattr(self, f.name) for f in fields(self)}
        return {"kind": self.kind} | {k: v.to_json() if isinstance(v, Spec) else v for k, v in plain.items()}


@dataclass(frozen=True, kw_only=True)
class SplitRun(Spec):
    """A run that trains a network on a labelled set and a pool. With `tuning`, it is scored on
    training images left out of the pool, and never sees the test set."""

    labelled: int = option(count)
    pool: int = option(integer)
    tuning: bool = option(flag, False)
    network: str = option(one_of("cnn13", "resnet10", "mlp"), "cnn13")
    width: int = option(count, 32)
    dropout: float = option(share, 0.0)
    updates: int = option(count, 2500)
    lr: float = option(positive, 0.1)
    weight_decay: float = option(number, 5e-4)
    shift: int = option(integer, 2)

    def check(self) -> None:
        entry = catalogue.DATA[self.data]
        if self.labelled + self.pool > (available := entry.train - self.tuning * entry.validation):
            raise ValueError(
                f"{self.labelled:,} labelled images and a pool of {self.pool:,} are more than the "
                f"{available:,} that {entry.title} has; lower labelled or the pool"
            )
        if self.labelled < entry.classes:
            raise ValueError(f"labelled must be at least {entry.classes}, one for each class; got {self.labelled}")
        if (self.network == "mlp") != (entry.size == 0):
            raise ValueError(f"network {self.network} does not fit {entry.title}: mlp is for points in the plane")
        if self.network != "cnn13":
            self.forget("dropout")
        if self.network == "mlp":
            self.forget("shift")


@dataclass(frozen=True, kw_only=True)
class Annotator(SplitRun):
    """Pseudo-label a pool; see `annotators.annotate`."""

    kind = "annotator"
    method: str = option(one_of(*catalogue.ANNOTATORS))
    batch_labelled: int = option(count, 48)
    batch_pool: int = option(count, 80)
    lambda1: float = option(number, 10.0)
    lambda2: float = option(number, 0.5)
    lambda3: float = option(number, 0.5)
    cotrain_eps: float = option(radius, 0.02)
    difference: str = option(one_of("js", "cross-entropy"), "js")
    threshold: float = option(share, 0.95)
    rounds: int = option(count, 3)
    backbone: str = option(lambda _, value: str(value), catalogue.BACKBONE)

    def check(self) -> None:
        super().check()
        count("pool", self.pool)
        training = "network width dropout updates lr weight_decay shift batch_labelled batch_pool"
        used_by = {
            "lambda1": ("vanilla-co-training", "deep-co-training"),
            "lambda2 lambda3 cotrain_eps difference": ("deep-co-training",),
            "threshold": ("self-training", "fixmatch"),
            "rounds": ("self-training",),
            "backbone": ("pretrained",),
            training: (*catalogue.PAPER_ANNOTATORS, "fixmatch"),
        }
        self.forget(*(name for names, users in used_by.items() if self.method not in users for name in names.split()))


def _check_labels(run: Spec, labels: Annotator, names: tuple[str, ...]) -> None:
    for name in names:
        if getattr(run, name) != getattr(labels, name):
            raise ValueError(f"{name} is {getattr(run, name)}, but the annotator's is {getattr(labels, name)}")


@dataclass(frozen=True, kw_only=True)
class Robust(SplitRun):
    """Train adversarially; see `trainers.adversarial`.

    The pool's labels are an annotator's (`labels`), or the true ones with all but
    `label_accuracy` of them moved to another class. With neither, this is the oracle.
    """

    kind = "robust"
    method: str = option(one_of("madry", "trades", "fast"))
    labels: Annotator | None = None
    label_accuracy: float = option(share, 1.0)
    eps: float = option(radius, 0.031)
    steps: int = option(count, 10)
    trades_lambda: float = option(number, 1.0)
    batch_size: int = option(count, 128)
    eps_warmup: float = option(share, 0.0)
    soft: bool = option(flag, False)
    labelled_share: float = option(share, 0.0)
    average: float = option(share, 0.0)
    keep_best: bool = option(flag, False)

    def check(self) -> None:
        super().check()
        if self.method != "trades":
            self.forget("trades_lambda")
        if self.labels is None:
            self.forget("soft")
        elif self.label_accuracy != 1:
            raise ValueError("give labels or label_accuracy, not both")
        else:
            _check_labels(self, self.labels, ("data", "labelled", "pool", "seed", "tuning"))


@dataclass(frozen=True, kw_only=True)
class Evaluation(Spec):
    """Attack a robust run's weights on the first `images` test images; see `evaluate.robust_images`."""

    kind = "evaluation"
    model: Robust
    attack: str = option(values.attack, "strong")
    eps: float = option(radius, 0.031)
    step_size: float = option(radius, 0.0)  # 0: the attack's own
    images: int = option(count)

    def check(self) -> None:
        entry = catalogue.DATA[self.data]
        if self.data != self.model.data:
            raise ValueError(f"data is {self.data}, but the model's is {self.model.data}")
        if self.images > (available := entry.validation if self.model.tuning else entry.test):
            raise ValueError(f"images is {self.images:,}, but there are {available:,} to test on")
        if not self.attack.startswith("pgd"):
            self.forget("step_size")


@dataclass(frozen=True, kw_only=True)
class Mining(Spec):
    """Train an AOL MLP on `images` images; see `trainers.lipschitz`. With `labels`, they are the
    first of that annotator's pool, with its pseudo-labels."""

    kind = "mining"
    sampling: str = option(one_of("uniform", "priority"))
    images: int = option(count)
    labels: Annotator | None = None
    width: int = option(count, 3072)
    depth: int = option(count, 8)
    epochs: int = option(count, 64)
    alpha: float = option(number, 0.1)
    lr: float = option(number, 0.0)  # 0: the post's rate for this sampling
    batch_size: int = option(count, 256)

    def check(self) -> None:
        entry = catalogue.DATA[self.data]
        if self.images > (available := self.labels.pool if self.labels else entry.train):
            raise ValueError(f"images is {self.images:,}, but there are only {available:,} to train on")
        if self.width % 2 or not entry.classes <= self.width <= 3 * entry.size**2:
            raise ValueError(
                f"width must be even and between {entry.classes} and {3 * entry.size**2}; got {self.width}"
            )
        if self.labels:
            _check_labels(self, self.labels, ("data", "seed"))
        if self.sampling == "uniform":
            self.forget("alpha")


def from_json(content: dict[str, Any]) -> Spec:
    """The inverse of `Spec.to_json`."""
    kinds: dict[str, type[Spec]] = {cls.kind: cls for cls in (Annotator, Robust, Evaluation, Mining)}
    settings: dict[str, Any] = {
        k: from_json(v) if isinstance(v, dict) else v for k, v in content.items() if k != "kind"
    }
    return kinds[content["kind"]](**settings)
