"""The usual signs that a model's gradients are masked, so that gradient attacks overrate it."""

from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn

from rctlib import attacks, evaluate
from rctlib.evaluate import blackbox, diagnosis, inputs
from rctlib.evaluate.inputs import Images
from rctlib.evaluate.scores import correct
from rctlib.stats import Accuracy
from rctlib.support import seeds, values
from rctlib.support.tensors import Array

TOLERANCE = 0.02  # differences up to this share of the images are not a sign


@dataclass(frozen=True)
class Report:
    """Accuracy under four attacks, and the `signs` that they add up to."""

    many_steps: Accuracy
    one_step: Accuracy
    black_box: Accuracy
    unbounded: Accuracy

    @property
    def signs(self) -> list[str]:
        """What is suspicious, in words. It is empty for a model with useful gradients."""
        found = {
            "a large ε does not reach zero": self.unbounded > TOLERANCE,
            "one step beats many": self.one_step < self.many_steps - TOLERANCE,
            "a black-box attack beats a white-box one": self.black_box < self.many_steps - TOLERANCE,
        }
        return [sign for sign, present in found.items() if present]

    def __str__(self) -> str:
        lines = [f"{name.replace('_', ' ')}: {value.describe()}" for name, value in vars(self).items()]
        return "\n".join([*lines, f"Signs of masked gradients: {'; '.join(self.signs) or 'none'}"])


def check(
    model: nn.Module, x: Images, y: Array | None = None, *, eps: float, queries: int = 300, seed: int = 0
) -> Report:
    """Attack in L∞ with PGD-20, with FGSM, with `queries` rounds of random search, and with PGD-50 at ε = 1."""
    eps, queries = values.radius("eps", eps), values.count("queries", queries)
    runner, images, labels = inputs.labelled(model, x, y)
    images = runner.prepare(images)
    with seeds.seeded(seed, device=runner.device):
        clean = correct(runner.logits(images), labels)

        def left(points: Tensor, attack: str) -> Accuracy:
            return evaluate.share(clean & correct(runner.logits(points), labels), attack)

        searched = left(blackbox.squares(runner.logits, images, labels, images, eps, "linf", queries), "random search")
        with runner.frozen() as f:
            if not diagnosis.has_gradient(f, images[: runner.chunk]):  # then a gradient attack cannot move
                return Report(left(images, "pgd-20"), left(images, "fgsm"), searched, left(images, "pgd-50"))
        stepped = left(attacks.fgsm(model, images, labels, eps=eps), "fgsm")
    pgd = partial(evaluate.robust_accuracy, model, images, labels, seed=seed)
    return Report(pgd(eps=eps, attack="pgd-20"), stepped, searched, pgd(eps=1, attack="pgd-50"))
