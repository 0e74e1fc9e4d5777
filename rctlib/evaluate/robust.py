"""Robust accuracy: choose the attacks that a model needs, and run them a block of images at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rctlib.evaluate import apgd, autoattack, blackbox, diagnosis, inputs, views
from rctlib.evaluate.apgd import Search
from rctlib.evaluate.inputs import Images
from rctlib.evaluate.scores import correct, share
from rctlib.fastpath import Forward, Runner
from rctlib.stats import Accuracy
from rctlib.support import progress, seeds, values
from rctlib.support.tensors import Array

Stage = Callable[[Search], Tensor]  # gives the positions of the images that withstand it


@dataclass(frozen=True)
class Verdicts:
    """For each image, whether it is `robust`; and the `attack` in words, with anything that the model called for."""

    robust: Tensor
    attack: str

    @property
    def accuracy(self) -> Accuracy:
        """The share of robust images."""
        return share(self.robust, self.attack)


def _stages(attack: str, eps: float, step_size: float | None, classes: int) -> list[Stage]:
    if values.attack("attack", attack).startswith("pgd-"):
        steps = int(attack.removeprefix("pgd-"))
        return [partial(Search.pgd, steps=steps, step_size=2.5 * eps / steps if step_size is None else step_size)]
    if step_size is not None:
        raise ValueError(f"step_size is for the pgd attacks; {attack} chooses its own")
    if attack == "autoattack":
        return [autoattack.survivors]

    def targeted(search: Search, rank: int) -> Tensor:
        return search.apgd(50 if rank <= 2 else 20, search.towards(rank))

    ranks = range(1, min(classes, 10))
    return [lambda search: search.apgd(50, search.cross_entropy), *(partial(targeted, rank=r) for r in ranks)]


def _without_gradients(search: Search) -> Tensor:
    runner, x, y, eps, norm = search.runner, search.state["x"], search.y, search.eps, search.norm
    # The model's own scores, unless they hardly ever move, as one-hot outputs do not.
    own = partial(diagnosis.same_draw, runner.logits, runner.device)
    flat = (own(x) == own(search.state["point"])).any(1).float().mean() > 0.25
    scores = partial(diagnosis.same_draw, partial(runner.logits, f=search.f), runner.device) if flat else own
    start = blackbox.differences(scores, x, y, eps, norm)
    search.state["point"] = blackbox.squares(scores, x, y, start, eps, norm, blackbox.QUERIES)
    return search.survivors()


def _attacked(
    runner: Runner, x: Tensor, y: Tensor, eps: float, norm: str, attack: str, stages: list[Stage], seed: int
) -> Verdicts:
    found, device = diagnosis.diagnose(runner, x), runner.device
    with seeds.seeded(seed, "clean", device=device):
        clean = runner.logits(x)
        luck = ((torch.randperm(len(x)) + 0.5) / len(x)).to(device) if found.randomised else None
        robust = correct(clean, y) if luck is None else apgd.right(runner, x, y, luck)
    # A step is one attack on one block of images: seconds of work, and a place to checkpoint.
    blocks = robust.nonzero()[:, 0].split(max(1, runner.chunk // 4) if attack == "autoattack" else 4 * runner.chunk)
    with runner.frozen() as frozen:
        f, surrogate = diagnosis.steering(runner, frozen, found), partial(views.surrogate, runner)
        plan: list[tuple[Stage, Forward, Tensor | None]] = [(stage, f, None) for stage in stages]
        doubted = torch.zeros_like(robust)
        if attack == "strong" and eps and not runner.ours and robust.any():
            doubted = diagnosis.doubted(runner, f, x, y, eps, norm) & robust
        if doubted.any():
            plan += [(stage, surrogate, doubted) for stage in stages]
            with seeds.seeded(seed, device=device):
                some = runner.prepare(x[: runner.chunk])
                useful = {view: diagnosis.has_gradient(view, some) for view in (f, surrogate)}
            plan = [*(entry for entry in plan if useful[entry[1]]), (_without_gradients, surrogate, doubted)]
        total = len(blocks) * len(plan) if eps else 0
        with progress.resumable(f"Attacking ({attack})", total, {"robust": robust}) as steps:
            for step in steps:
                block, (stage, view, among) = blocks[step // len(plan)], plan[step % len(plan)]
                if not len(left := block[(robust if among is None else robust & among)[block]]):
                    continue
                with seeds.seeded(seed, step, device=device):
                    batch = runner.prepare(x[left.to(x.device)])
                    start = clean[left] if view is frozen else runner.logits(batch, view)
                    odds = None if luck is None else luck[left]
                    survivors = stage(Search(runner, view, batch, y[left], start, eps, norm, odds, view is surrogate))
                robust[left] = False
                robust[left[survivors]] = True
    notes = {", over random draws": found.randomised and eps > 0, ", also without gradients": bool(doubted.any())}
    return Verdicts(robust.cpu(), attack + "".join(note for note, due in notes.items() if due))


def verdicts(
    model: nn.Module,
    x: Images,
    y: Array | None = None,
    *,
    eps: float,
    attack: str = "strong",
    norm: str = "linf",
    step_size: float | None = None,
    restarts: int = 1,
    seed: int = 0,
    fast: bool = True,
) -> Verdicts:
    """`robust_images` and `robust_accuracy` from one attack."""
    eps = values.radius("eps", eps, norm)
    size = None if step_size is None else values.radius("step_size", step_size, norm)
    with torch.inference_mode(False):
        runner, images, labels = inputs.labelled(model, x, y, fast)
        stages = _stages(attack, eps, size, runner.classes) * values.count("restarts", restarts)
        return _attacked(runner, images, labels, eps, norm, attack, stages, seed)


def robust_images(
    model: nn.Module,
    x: Images,
    y: Array | None = None,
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
      likeliest wrong classes. Neither loss depends on the scale of the logits. Where the model's
      gradients vanish or mislead, it goes on without them.
    - `"pgd-20"`, or any other number of steps: PGD from a uniform start. `step_size` defaults
      to 2.5·eps/steps; the paper's protocol is `step_size=0.003`.
    - `"autoattack"`: the authors' suite, from the `autoattack` extra.

    A randomised model is attacked in expectation, and judged on fresh draws.
    """
    return verdicts(
        model, x, y, eps=eps, attack=attack, norm=norm, step_size=step_size, restarts=restarts, seed=seed, fast=fast
    ).robust


def robust_accuracy(
    model: nn.Module,
    x: Images,
    y: Array | None = None,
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
    return verdicts(
        model, x, y, eps=eps, attack=attack, norm=norm, step_size=step_size, restarts=restarts, seed=seed, fast=fast
    ).accuracy


def verdicts_by_radius(
    model: nn.Module,
    x: Images,
    y: Array | None = None,
    *,
    eps: Iterable[float],
    attack: str = "strong",
    norm: str = "linf",
    seed: int = 0,
) -> dict[float, Verdicts]:
    """`verdicts` at each radius in `eps`. An image broken at one stays broken at the larger ones."""
    radii = sorted(values.listed("eps", eps, partial(values.radius, norm=norm)))
    with torch.inference_mode(False):
        runner, images, labels = inputs.labelled(model, x, y)
        # Judging only the survivors of a randomised model would count its bad luck again at every radius.
        everyone = diagnosis.diagnose(runner, images).randomised
        last, found = Verdicts(torch.ones(len(images), dtype=torch.bool), attack), {}
        for radius in radii:
            if len(left := (last.robust | everyone).nonzero()[:, 0]):
                stages = _stages(attack, radius, None, runner.classes)
                now = _attacked(runner, images[left], labels[left], radius, norm, attack, stages, seed)
                last = Verdicts(last.robust & last.robust.index_put((left,), now.robust), now.attack)
            found[radius] = last
    return found


def robust_images_by_radius(model: nn.Module, x: Images, y: Array | None = None, **options: Any) -> dict[float, Tensor]:
    """The verdicts of `verdicts_by_radius` alone."""
    return {radius: found.robust for radius, found in verdicts_by_radius(model, x, y, **options).items()}


def accuracy_curve(
    model: nn.Module,
    x: Images,
    y: Array | None = None,
    *,
    eps: Iterable[float],
    attack: str = "strong",
    norm: str = "linf",
    seed: int = 0,
) -> dict[float, Accuracy]:
    """Robust accuracy at each radius in `eps`. It never rises with the radius."""
    found = verdicts_by_radius(model, x, y, eps=eps, attack=attack, norm=norm, seed=seed)
    return {radius: verdicts.accuracy for radius, verdicts in found.items()}
