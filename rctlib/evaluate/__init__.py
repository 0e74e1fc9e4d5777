"""Clean, robust and certified accuracy. Every verdict is reached in fp32 or better."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor, nn

from rctlib import fastpath, losses
from rctlib.evaluate.apgd import Search
from rctlib.fastpath import Runner
from rctlib.stats import Accuracy
from rctlib.support import progress, seeds, tensors, values
from rctlib.support.tensors import Array


def _checked(model: nn.Module, x: Array, y: Array, fast: bool = True) -> tuple[Runner, Tensor, Tensor]:
    images = tensors.images(x)
    runner = Runner(model, images, fast=fast)
    return runner, images, tensors.labels(y, len(images), runner.classes).to(runner.device, copy=True)


def _correct(logits: Tensor, y: Tensor) -> Tensor:
    return (logits.argmax(1) == y) & ~logits.isnan().any(1)


def share(verdicts: Tensor, attack: str = "none") -> Accuracy:
    """The share of true verdicts."""
    return Accuracy(int(verdicts.sum()) / len(verdicts), len(verdicts), attack)


def collapsed(predictions: Tensor, y: Tensor) -> bool:
    """Whether one class takes 95% of the predictions, and more of them than it has labels."""
    count, commonest = predictions.bincount().max(0)
    return bool(count >= 0.95 * len(predictions) and count > (y == commonest).sum())


def predict(model: nn.Module, x: Array) -> Tensor:
    """Eval-mode logits on the CPU, for any number of images."""
    images = tensors.images(x)
    return Runner(model, images).logits(images).cpu()


def accuracy(model: nn.Module, x: Array, y: Array) -> Accuracy:
    """The share of clean images that the model classifies correctly."""
    runner, images, labels = _checked(model, x, y)
    return share(_correct(runner.logits(images), labels))


def _stages(attack: str, eps: float, step_size: float | None, classes: int) -> list[Callable[[Search], Tensor]]:
    if values.attack("attack", attack).startswith("pgd-"):
        steps = int(attack.removeprefix("pgd-"))
        return [partial(Search.pgd, steps=steps, step_size=2.5 * eps / steps if step_size is None else step_size)]
    if step_size is not None:
        raise ValueError(f"step_size is for the pgd attacks; {attack} chooses its own")
    if attack == "autoattack":
        return [_autoattack]

    def targeted(search: Search, rank: int) -> Tensor:
        return search.apgd(50 if rank <= 2 else 20, search.towards(rank))

    ranks = range(1, min(classes, 10))
    return [lambda search: search.apgd(50, search.cross_entropy), *(partial(targeted, rank=r) for r in ranks)]


def _autoattack(search: Search) -> Tensor:
    try:
        from pyautoattack import AutoAttack
    except ImportError as error:
        raise ImportError('AutoAttack is an optional extra: pip install ".[autoattack]" in a clone') from error
    runner, s = search.runner, search.state
    norm, seed = {"linf": "Linf", "l2": "L2"}[search.norm], int(torch.randint(2**31, ()))
    suite = AutoAttack(runner.model, norm=norm, eps=search.eps, seed=seed, version="standard", device=runner.device)
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = min(runner.classes - 1, 9)
    if runner.classes < 4:  # its targeted DLR loss needs four classes
        suite.attacks_to_run.remove("apgd-t")
    s["point"], _ = suite.run_standard_evaluation(s["x"].contiguous(), search.y, batch_size=runner.chunk)
    return search.survivors()


def robust_images(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: float,
    attack: str = "strong",
    norm: str = "linf",
    step_size: float | None = None,
    restarts: int = 1,
    seed: int = 0,
    fast: bool = True,
) -> Tensor:
    """For each image, whether it is classified correctly when clean and at every point tried.

    `attack` is one of:

    - `"strong"`: the worst case over APGD with cross-entropy and APGD towards each of the nine
      likeliest wrong classes. Neither loss depends on the scale of the logits.
    - `"pgd-20"`, or any other number of steps: PGD from a uniform start. `step_size` defaults
      to 2.5·eps/steps; the paper's protocol is `step_size=0.003`.
    - `"autoattack"`: the authors' standard suite, from the `autoattack` extra.
    """
    eps = values.radius("eps", eps, norm)
    size = None if step_size is None else values.radius("step_size", step_size, norm)
    with torch.inference_mode(False):
        runner, images, labels = _checked(model, x, y, fast)
        stages = _stages(attack, eps, size, runner.classes) * values.count("restarts", restarts)
        clean = runner.logits(images)
        robust = _correct(clean, labels)
        # A step is one attack on one block of images: seconds of work, and a place to checkpoint.
        blocks = robust.nonzero()[:, 0].split(runner.chunk // 4 if attack == "autoattack" else 4 * runner.chunk)
        total = len(blocks) * len(stages) if eps else 0
        with runner.frozen() as f, progress.resumable(f"Attacking ({attack})", total, {"robust": robust}) as steps:
            for step in steps:
                block = blocks[step // len(stages)]
                if len(standing := block[robust[block]]):
                    with seeds.seeded(seed, step, device=runner.device):
                        batch = runner.prepare(images[standing.to(images.device)])
                        search = Search(runner, f, batch, labels[standing], clean[standing], eps, norm)
                        survivors = standing[stages[step % len(stages)](search)]
                    robust[standing] = False
                    robust[survivors] = True
    return robust.cpu()


def robust_accuracy(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: float,
    attack: str = "strong",
    norm: str = "linf",
    step_size: float | None = None,
    restarts: int = 1,
    seed: int = 0,
    fast: bool = True,
) -> Accuracy:
    """The share of images that withstand `attack` within `eps`; see `robust_images`."""
    robust = robust_images(
        model, x, y, eps=eps, attack=attack, norm=norm, step_size=step_size, restarts=restarts, seed=seed, fast=fast
    )
    return share(robust, attack)


def robust_images_by_radius(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: Iterable[float],
    attack: str = "strong",
    norm: str = "linf",
    seed: int = 0,
) -> dict[float, Tensor]:
    """`robust_images` at each radius in `eps`. An image broken at one stays broken at the larger ones."""
    images = tensors.images(x)
    labels = tensors.labels(y, len(images)).to(images.device)
    robust, verdicts = torch.ones(len(images), dtype=torch.bool), {}
    for radius in sorted(values.listed("eps", eps, partial(values.radius, norm=norm))):
        if len(left := robust.nonzero()[:, 0]):
            robust[left] = robust_images(
                model, images[left], labels[left], eps=radius, attack=attack, norm=norm, seed=seed
            )
        verdicts[radius] = robust.clone()
    return verdicts


def accuracy_curve(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    eps: Iterable[float],
    attack: str = "strong",
    norm: str = "linf",
    seed: int = 0,
) -> dict[float, Accuracy]:
    """Robust accuracy at each radius in `eps`. It never rises with the radius."""
    verdicts = robust_images_by_radius(model, x, y, eps=eps, attack=attack, norm=norm, seed=seed)
    return {radius: share(robust, attack) for radius, robust in verdicts.items()}


def certified_radii(model: nn.Module, x: Array, y: Array, *, lipschitz: float | None = None) -> Tensor:
    """For each image, the L2 radius inside which it stays correct; negative if it is wrong.

    The model must be an unaltered `models.aol_mlp`, or come with a `lipschitz` bound that the
    caller vouches for, preprocessing included. The scores are computed in float64.
    """
    if lipschitz is None and not fastpath.is_aol(model):
        raise ValueError(
            "a certificate needs a known Lipschitz bound: use models.aol_mlp, or pass lipschitz= "
            "if you have proved one for the whole model, preprocessing included"
        )
    bound = 1.0 if lipschitz is None else values.positive("lipschitz", lipschitz)
    runner, images, labels = _checked(copy.deepcopy(model).double(), x, y)
    runner.chunk = 4096  # each pass rescales the weights anew
    return (losses.margin(runner.logits(images), labels) / (math.sqrt(2) * bound)).cpu()


def certified_accuracy(
    model: nn.Module, x: Array, y: Array, *, radius: float, lipschitz: float | None = None
) -> Accuracy:
    """The share of images that no L2 perturbation up to `radius` can break; see `certified_radii`."""
    radius = values.radius("radius", radius, "l2")
    return share(certified_radii(model, x, y, lipschitz=lipschitz) > radius, "certificate")
