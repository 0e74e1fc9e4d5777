"""The four scales of the book. This is the one place that says what each changes."""

from dataclasses import dataclass, replace
from typing import Any

from rctlib import catalogue, trainers
from rctlib.annotators import Method
from rctlib.runs import given
from rctlib.runs.spec import Annotator, Evaluation, Mining, Robust
from rctlib.support import additions, values
from rctlib.trainers.recipe import settings_for, shift_for

PAPER_STEP = 0.003  # the step of the paper's test attacks
MUON: dict[str, Any] = {"optimiser": "muon", "lr": 0.2}


@dataclass(frozen=True)
class Source:
    """What stands in for one of the paper's data sets, and the schedules used on it."""

    data: str
    labelled: int
    pools: tuple[int, ...]
    widths: dict[str, int]
    supervised_updates: int  # the pre-determined annotator, and each round of self-training
    cotraining_updates: int
    batch: tuple[int, int]  # labelled and unlabelled images in an annotator's step
    eps: float = 0.031
    eps_warmup: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Settings for every kind of run. Its methods build specs; keywords that are not `None` override."""

    name: str
    cifar: Source
    svhn: Source
    seeds: tuple[int, ...]  # for the headline comparison; other cells take the first
    label_accuracies: tuple[float, ...]
    dropout: float
    annotator_decay: float
    full_cotraining_updates: int | None  # a second, longer schedule for Figure 4
    robust_updates: int
    robust_lr: float
    robust_batch: int
    shift: int
    attack_steps: dict[str, int]
    strong_images: int
    mining_images: int
    mining_width: int
    mining_depth: int
    mining_epochs: tuple[int, ...]
    tuned_updates: int  # for the paper's losses with the speedrun's optimiser
    sweep: tuple[int, int]  # the width and the updates of a run in a sweep
    good: tuple[int, int]  # the same for the annotator that labels about 90% rightly
    toy_updates: int = 1000

    def source(self, dataset: str) -> Source:
        """The stand-in for `"cifar"` or `"svhn"`. An added data set gets CIFAR's, with the split scaled to it."""
        if values.choice("dataset", dataset, self.datasets()) in ("cifar", "svhn"):
            return self.cifar if dataset == "cifar" else self.svhn
        s, entry = self.cifar, catalogue.DATA[dataset]
        ratio = entry.train / catalogue.DATA[s.data].train
        labelled = min(max(round(ratio * s.labelled), 2 * entry.classes), entry.train - 1)
        pools = {min(max(1, round(ratio * pool)), entry.train - labelled) for pool in s.pools}
        return replace(s, data=dataset, labelled=labelled, pools=tuple(sorted(pools)))

    def datasets(self) -> tuple[str, ...]:
        """The paper's data sets, and the added ones."""
        return "cifar", "svhn", *additions.names("data")

    def losses(self) -> tuple[str, ...]:
        """The paper's robust losses, and the added ones."""
        return "madry", "trades", *additions.names("loss")

    def networks(self) -> tuple[str, ...]:
        """The paper's networks, and the added ones."""
        return "cnn13", "resnet10", *additions.names("network")

    def annotators(self, dataset: str) -> tuple[str, ...]:
        """The annotators to compare. `pretrained` is for photographs, and needs a download that `smoke` must not."""
        data = self.source(dataset).data
        names = dict.fromkeys([*catalogue.PAPER_ANNOTATORS, *Method.known])
        return tuple(
            n for n in names if given.offered(Method.known[n], data) and (data == "cifar10" or n != "pretrained")
        )

    def annotator(self, dataset: str, method: Method | str, **settings: Any) -> Annotator:
        """An annotator on the largest pool. FixMatch's three times the updates cost less than deep co-training's."""
        s = self.source(dataset)
        updates = {
            "pre-determined": s.supervised_updates,
            "self-training": 3 * s.supervised_updates,
            "fixmatch": 3 * s.cotraining_updates,
        }.get(getattr(method, "name", str(method)), s.cotraining_updates)
        base = {"data": s.data, "labelled": s.labelled, "pool": s.pools[-1], "method": method, "updates": updates}
        base |= {"width": s.widths["cnn13"], "dropout": self.dropout, "weight_decay": self.annotator_decay}
        return Annotator.of(**_merged(base | {"batch_labelled": s.batch[0], "batch_pool": s.batch[1]}, settings))

    def robust(
        self,
        dataset: str,
        method: trainers.Method | str,
        network: str,
        labels: Annotator | None = None,
        **settings: Any,
    ) -> Robust:
        """A robust run on an annotator's labels, or else on the true ones."""
        s, method = self.source(dataset), trainers.Method.take(method, {})
        steps = 1 if method.single_step else self.attack_steps.get(method.name, max(self.attack_steps.values()))
        base = {"data": s.data, "labelled": s.labelled, "pool": s.pools[-1], "method": method, "labels": labels}
        base |= {
            "network": network,
            "width": s.widths.get(network, s.widths["resnet10"]),
            "dropout": self.dropout,
            "shift": self.shift,
        }
        base |= {"updates": self.robust_updates, "lr": self.robust_lr, "batch_size": self.robust_batch}
        base |= {"eps": s.eps, "eps_warmup": s.eps_warmup, "steps": steps}
        if labels:
            base |= {name: getattr(labels, name) for name in ("labelled", "pool", "seed", "tuning")}
        return Robust.of(**_merged(base, settings))

    def tuned(
        self,
        dataset: str,
        method: trainers.Method | str,
        network: str,
        labels: Annotator | None = None,
        **settings: Any,
    ) -> Robust:
        """As `robust`, with the speedrun's optimiser and schedule."""
        return self.robust(
            dataset, method, network, labels, **_merged(MUON | {"updates": self.tuned_updates}, settings)
        )

    def quick(self, dataset: str, method: trainers.Method | str, **settings: Any) -> Robust:
        """A cheap robust run for a sweep: the speedrun's network, on the true labels."""
        base = {"width": self.sweep[0], "updates": self.sweep[1], "batch_size": min(64, self.robust_batch)}
        return self.tuned(dataset, method, "swift", **_merged(base, settings))

    def quick_annotator(self, dataset: str, method: Method | str, **settings: Any) -> Annotator:
        """A cheap annotator for a sweep, with the speedrun's network and optimiser."""
        base = MUON | {"network": "swift", "width": self.sweep[0], "updates": self.sweep[1]}
        return self.annotator(dataset, method, **_merged(base | {"batch_labelled": 24, "batch_pool": 40}, settings))

    def good_labels(self, dataset: str, **settings: Any) -> Annotator:
        """FixMatch with the speedrun's network and optimiser, for as long as about 90% takes on CIFAR-10."""
        base = MUON | {"network": "swift", "width": self.good[0], "updates": self.good[1]}
        return self.annotator(dataset, "fixmatch", **_merged(base, settings))

    def fast_labels(self, dataset: str, updates: int, **settings: Any) -> Annotator:
        """FixMatch as `rct label` runs it, tuned for runs of minutes. `updates` also picks the network's width."""
        base = {"threshold": 0.8, "views": 4, "updates": updates}
        if self.name != "smoke":
            base["width"] = trainers.network_for(updates // 4)[1]
        return self.good_labels(dataset, **_merged(base, settings))

    def speedrun(self, dataset: str, updates: int, labels: Annotator | None = None, **settings: Any) -> Robust:
        """What `trainers.speedrun` trains at 8/255, on an annotator's soft labels or else on the true ones."""
        network, width = trainers.network_for(updates)
        base = settings_for(updates) | {"network": network, "width": width, "eps": 8 / 255, "soft": True}
        base["shift"] = shift_for(updates)
        if self.name == "smoke":
            base |= {"width": self.sweep[0], "updates": self.sweep[1]}
        return self.robust(dataset, labels=labels, **_merged(base, settings))

    def evaluation(self, model: Robust, attack: str, **settings: Any) -> Evaluation:
        """PGD as in the paper, on the whole test set; any other attack on `strong_images` of it."""
        entry = catalogue.DATA[model.data]
        images = entry.validation if model.tuning else entry.test
        base = {"data": model.data, "model": model, "attack": attack, "step_size": PAPER_STEP}
        base["images"] = images if attack.startswith("pgd") else min(images, self.strong_images)
        return Evaluation(**_merged(base, settings))

    def mining(self, sampling: str, epochs: int, dataset: str = "cifar", **settings: Any) -> Mining:
        """One point of the hard-mining figure."""
        entry = catalogue.DATA[data := self.source(dataset).data]
        width = min(max(self.mining_width, entry.classes + 1), 3 * entry.size**2) // 2 * 2
        base = {"data": data, "sampling": sampling, "epochs": epochs, "images": min(self.mining_images, entry.train)}
        return Mining(**_merged(base | {"width": width, "depth": self.mining_depth}, settings))

    def toy(self, **settings: Any) -> dict[str, Any]:
        """The settings of an `Annotator` or a `Robust` run on two moons in the plane."""
        return {
            "data": "moons",
            "network": "mlp",
            "width": 64,
            "updates": self.toy_updates,
            "weight_decay": 1e-4,
        } | settings


def _merged(base: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    return base | {name: value for name, value in settings.items() if value is not None}


_FULL = {"cnn13": 128, "resnet10": 64}
_SVHN = {"eps": 0.0156, "eps_warmup": 0.2}

PAPER = Profile(
    name="paper",
    cifar=Source(
        "cifar10", 4000, (4000, 8000, 16000, 20000, 30000, 32000, 40000, 46000), _FULL, 20_000, 300_000, (8, 92)
    ),
    svhn=Source("svhn", 1000, (1000, 2000, 4000, 8000, 17000, 35000, 72000), _FULL, 10_000, 469_800, (8, 92), **_SVHN),
    seeds=(0, 1, 2),
    label_accuracies=(0.6, 0.73, 0.8, 0.87, 0.93, 1.0),
    dropout=0.5,
    annotator_decay=1e-4,
    full_cotraining_updates=None,
    robust_updates=39_100,
    robust_lr=0.1,
    robust_batch=128,
    shift=4,
    attack_steps={"madry": 10, "trades": 10},
    strong_images=10_000,
    mining_images=50_000,
    mining_width=3072,
    mining_depth=8,
    mining_epochs=(32, 64, 128, 256, 512, 1024, 2048, 4096),
    tuned_updates=39_100,
    sweep=(16, 400),
    good=(64, 12_000),
)
GPU = replace(
    PAPER,
    name="gpu",
    cifar=Source("cifar10", 4000, (8000, 20000, 46000), _FULL, 6000, 24_000, (32, 96)),
    svhn=Source("svhn-sample", 1000, (1000, 4000, 7000), _FULL, 2000, 6000, (32, 96), **_SVHN),
    seeds=(0,),
    label_accuracies=(0.6, 0.73, 0.87, 1.0),
    annotator_decay=5e-4,
    full_cotraining_updates=300_000,
    robust_updates=4000,
    tuned_updates=4000,
    strong_images=2000,
    mining_epochs=(32, 64, 128, 256, 1024, 4096),
)
LAPTOP = replace(
    GPU,
    name="laptop",
    cifar=Source("cifar10", 4000, (8000, 20000, 46000), {"cnn13": 32, "resnet10": 16}, 2000, 4000, (48, 80)),
    svhn=Source("svhn-sample", 1000, (1000, 4000, 7000), {"cnn13": 16, "resnet10": 16}, 1250, 2500, (32, 96), **_SVHN),
    seeds=(0, 1, 2),
    dropout=0.0,
    full_cotraining_updates=None,
    robust_updates=2500,
    tuned_updates=2500,
    robust_lr=0.2,
    shift=2,
    attack_steps={"madry": 1, "trades": 2},
    strong_images=1000,
    mining_images=2048,
    mining_width=256,
    mining_epochs=(32, 64, 128, 256, 512, 1024, 2048),
)
_TINY = Source("smoke", 40, (80, 160), {"cnn13": 8, "resnet10": 4}, 12, 12, (16, 16))
SMOKE = replace(
    LAPTOP,
    name="smoke",
    cifar=_TINY,
    svhn=replace(_TINY, labelled=20, pools=(160,), eps=0.0156),
    seeds=(0,),
    label_accuracies=(0.73, 1.0),
    robust_updates=16,
    robust_lr=0.1,
    robust_batch=32,
    strong_images=8,
    mining_images=128,
    mining_width=32,
    mining_depth=2,
    mining_epochs=(4, 8),
    tuned_updates=16,
    sweep=(4, 16),
    good=(4, 12),
    toy_updates=20,
)
PROFILES = {profile.name: profile for profile in (SMOKE, LAPTOP, GPU, PAPER)}


def get(name: object) -> Profile:
    """A profile by its name. It offers what the files of `--with` add."""
    additions.load_named()
    return PROFILES[values.choice("profile", name, PROFILES)]
