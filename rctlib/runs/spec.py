"""A run is a frozen, validated spec, and the spec's hash names its record.

Fields at their default stay out of the hash, so a new option leaves old hashes alone. A default
must therefore never change. A method's settings count as the run's own, and so do the
fingerprints of a user's additions.
"""

import hashlib
import inspect
import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

from rctlib import annotators, catalogue, loop, models, trainers
from rctlib.runs import given
from rctlib.support import additions, fingerprint, values
from rctlib.support.additions import Use
from rctlib.support.settings import Method, Settings, one_of, option
from rctlib.support.values import count, integer, radius, share

_COLUMNS = {"id", "kind", "status", "seconds", "accuracy", "images", "attack"}  # of `rct results`


@dataclass(frozen=True, kw_only=True)
class Spec(Settings):
    """What all runs share."""

    kind: ClassVar[str]
    family: ClassVar[type[Method] | None] = None
    data: str = option(one_of(catalogue.DATA))
    seed: int = option(integer, 0)
    uses: tuple[Use, ...] = field(default=(), init=False)  # its own additions and its parent's

    def __post_init__(self) -> None:
        super().__post_init__()
        named = {"data": self.data, "network": getattr(self, "network", "")}
        if method := getattr(self, "method", None):
            named[method.role()] = self._checked(method).name
        own = filter(None, (additions.use(kind, name) for kind, name in named.items()))
        object.__setattr__(self, "uses", tuple(dict.fromkeys([*getattr(self.parent, "uses", ()), *own])))
        if self.uses:
            _ = self.id  # now, before a cell can redefine them

    @classmethod
    def _checked(cls, method: Method) -> Method:
        """Refuse a user's method that a record could not name."""
        kind = type(method)
        if kind.ours():
            return method
        if "name" not in vars(kind):
            raise ValueError(f'{kind.__name__} needs a name of its own, such as: name = "{kind.__name__.lower()}"')
        if kind.known[kind.name] is not kind and fingerprint.of(kind.known[kind.name]) != fingerprint.of(kind):
            raise ValueError(f"{kind.name} has been defined anew since this {kind.__name__} was made; make it again")
        call = annotators.annotate if cls.kind == "annotator" else trainers.adversarial
        taken = {*_COLUMNS, *inspect.signature(call).parameters, *(f.name for f in fields(cls))}  # type: ignore[arg-type]
        for name, value in method.settings().items():
            if name in taken:
                raise ValueError(f"{kind.name} has a setting {name}, which every run has already; rename it")
            if not all(isinstance(v, str | int | float | None) for v in (value if type(value) is tuple else [value])):
                raise ValueError(f"the setting {name} of {kind.name} must be numbers, text or None; got {value!r}")
        return method

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """A spec from one flat set of settings, in which the method's stand beside the run's."""
        if cls.family:
            cls._checked(cls.family.take(settings["method"], dict(settings)))
            settings["method"] = cls.family.take(settings["method"], settings)
        return cls(**settings)

    @property
    def parent(self) -> "Spec | None":
        """The run whose labels or weights this one needs."""
        return next((v for f in fields(self) if isinstance(v := getattr(self, f.name), Spec)), None)

    @property
    def name(self) -> str:
        """The method, in a word."""
        named = next(getattr(self, key) for key in ("method", "attack", "sampling") if hasattr(self, key))
        return named.name if isinstance(named, Method) else str(named)

    @cached_property
    def id(self) -> str:
        """The kind of run, and a hash of all that changes its result."""
        chosen, version = self.chosen(), 1
        if method := chosen.get("method"):
            chosen, version = chosen | method.chosen() | {"method": method.name}, method.version
        identity = [self.kind, version, catalogue.DATA[self.data].fingerprint, chosen]
        text = json.dumps(identity, sort_keys=True, default=lambda parent: parent.id)
        return f"{self.kind}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    def to_json(self) -> dict[str, Any]:
        """Every field, the method's and the parent's too."""
        plain = self.settings()
        if method := plain.get("method"):
            plain |= method.settings() | {"method": method.name}
        if plain.pop("uses"):
            plain["uses"] = [asdict(use) for use in self.uses]
        return {"kind": self.kind} | {k: v.to_json() if isinstance(v, Spec) else v for k, v in plain.items()}


@dataclass(frozen=True, kw_only=True)
class SplitRun(Spec, loop.Optimisation):
    """A run that trains a network on a labelled set and a pool. With `tuning`, it is scored on
    training images left out of the pool, and never sees the test set."""

    labelled: int = option(count)
    pool: int = option(integer)
    tuning: bool = False
    network: str = option(one_of(models.NETWORKS), "cnn13")
    width: int = option(count, 32)
    dropout: float = option(share, 0.0)
    shift: int = option(integer, 2)

    def check(self) -> None:
        super().check()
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
class Annotator(SplitRun, annotators.Training):
    """Pseudo-label a pool; see `annotators.annotate`."""

    kind = "annotator"
    family = annotators.Method
    method: annotators.Method = option(lambda _, method: annotators.Method.take(method, {}))

    def check(self) -> None:
        super().check()
        count("pool", self.pool)
        if isinstance(self.method, given.Given) and self.method.data != self.data:
            raise ValueError(f"the labels {self.name} are for {self.method.data}, not for {self.data}")
        if not self.method.trains:
            self.forget("network", "width", "dropout", "shift", *self.settings(annotators.Training))

    def to_json(self) -> dict[str, Any]:
        absent = "network" if isinstance(self.method, given.Given) else None
        return {name: value for name, value in super().to_json().items() if name != absent}


def _check_labels(run: Spec, labels: Annotator, names: tuple[str, ...]) -> None:
    for name in names:
        if getattr(run, name) != getattr(labels, name):
            raise ValueError(f"{name} is {getattr(run, name)}, but the annotator's is {getattr(labels, name)}")


@dataclass(frozen=True, kw_only=True)
class Robust(SplitRun, trainers.Training):
    """Train adversarially; see `trainers.adversarial`.

    The pool's labels are an annotator's (`labels`), or the true ones with all but
    `label_accuracy` of them moved to another class. With neither, this is the oracle.
    """

    kind = "robust"
    family = trainers.Method
    method: trainers.Method = option(lambda _, method: trainers.Method.take(method, {}))
    labels: Annotator | None = None
    label_accuracy: float = option(share, 1.0)
    eps: float = option(values.threat, 0.031)
    soft: bool = False

    def check(self) -> None:
        super().check()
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
class Mining(Spec, trainers.Sampling):
    """Train an AOL MLP on `images` images; see `trainers.lipschitz`. With `labels`, they are the
    first of that annotator's pool, with its pseudo-labels."""

    kind = "mining"
    images: int = option(count)
    labels: Annotator | None = None
    width: int = option(count, 3072)
    depth: int = option(count, 8)

    def check(self) -> None:
        super().check()
        entry = catalogue.DATA[self.data]
        if self.images > (available := self.labels.pool if self.labels else entry.train):
            raise ValueError(f"images is {self.images:,}, but there are only {available:,} to train on")
        if self.width % 2 or not entry.classes <= self.width <= 3 * entry.size**2:
            raise ValueError(
                f"width must be even and between {entry.classes} and {3 * entry.size**2}; got {self.width}"
            )
        if self.labels:
            _check_labels(self, self.labels, ("data", "seed"))


def from_json(content: dict[str, Any]) -> Spec:
    """The inverse of `Spec.to_json`. Raises `additions.Unloaded` if the additions that it names are not at hand."""
    additions.load_named()
    additions.require(Use(**use) for use in content.get("uses", ()))
    kinds: dict[str, type[Spec]] = {cls.kind: cls for cls in (Annotator, Robust, Evaluation, Mining)}
    settings: dict[str, Any] = {
        k: from_json(v) if isinstance(v, dict) else v for k, v in content.items() if k not in ("kind", "uses")
    }
    return kinds[content["kind"]].of(**settings)
