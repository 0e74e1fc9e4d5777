"""Robust accuracy: choose the attacks that a model needs, and run them a block of images at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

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


class Step(NamedTuple):
    """An attack, the function that steers it, and the images that it is for, if not all."""

    stage: Stage
    view: Forward
    among: Tensor | None = None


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


def _without_gradients(search: Search, others: Tensor) -> Tensor:
    runner, x, y, eps, norm = search.runner, search.state["x"], search.y, search.eps, search.norm
    # The model's own scores, or else those inside it, unless they hardly ever move, as one-hot outputs do not.
    for view in (None, search.f):
        scores = partial(diagnosis.same_draw, partial(runner.logits, f=view), runner.device)
        if (scores(x) == scores(search.state["point"])).any(1).float().mean() <= 0.25:
            start = blackbox.differences(scores, x, y, eps, norm)
            break
    else:
        start = blackbox.decisions(scores, x, y, others, eps, norm)
    search.state["point"] = blackbox.squares(scores, x, y, start, eps, norm, blackbox.QUERIES)
    return search.survivors()


def _plan(runner: Runner, f: Forward, x: Tensor, clean: Tensor, stages: list[Stage], doubted: Tensor) -> list[Step]:
    """`stages` on the model's gradients; then, on the `doubted` images, on a surrogate's, and a search with none."""
    steps = [Step(stage, f) for stage in stages]
    if not doubted.any():
        return steps
    surrogate, guesses = partial(views.surrogate, runner), clean.argmax(1)
    some = runner.prepare(x[doubted.cpu().byte().argsort(stable=True)[: runner.chunk]])  # the trusted ones first
    steps += [Step(stage, surrogate, doubted) for stage in stages]
    useful = {view: diagnosis.has_gradient(view, some) for view in (f, surrogate)}
    others = runner.prepare(x[[int((guesses == label).nonzero()[0]) for label in guesses.unique()[:10]]])
    last = Step(partial(_without_gradients, others=others), surrogate, doubted)
    return [*(step for step in steps if useful[step.view]), last]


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
        f = partial(views.before_softmax, runner) if found.normalised else frozen
        doubted = torch.zeros_like(robust)
        with seeds.seeded(seed, "plan", device=device):
            if attack == "strong" and eps and not runner.ours and robust.any():
                doubted = diagnosis.doubted(runner, f, x, y, eps, norm)
            plan = _plan(runner, f, x, clean, stages, doubted)
        notes = {"over random draws": found.randomised and eps > 0, "also without gradients": (doubted & robust).any()}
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
                    survivors = stage(Search(runner, view, batch, y[left], start, eps, norm, odds, view is not f))
                robust[left] = False
                robust[left[survivors]] = True
    return Verdicts(robust.cpu(), ", ".join([attack, *(note for note, due in notes.items() if due)]))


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
