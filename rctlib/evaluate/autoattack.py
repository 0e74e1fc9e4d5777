"""The authors' AutoAttack, from the `autoattack` extra."""

from typing import Any

import torch
from torch import Tensor

from rctlib import attacks
from rctlib.evaluate.apgd import Search
from rctlib.fastpath import Forward


def survivors(search: Search) -> Tensor:
    """Positions of the images that withstand the `standard` suite, or `rand` if the model is randomised."""
    try:
        from pyautoattack import AutoAttack
    except ImportError as error:
        raise ImportError('AutoAttack is an optional extra: pip install ".[autoattack]" in a clone') from error
    runner, s, randomised = search.runner, search.state, search.luck is not None
    model: Any = runner.model if runner.ours and runner.dtype == runner.precision else _Module(search.f)
    attacks.gradient(model, lambda logits: logits[:, 0], s["x"][:2])  # without one, fail here and clearly
    norm, seed = {"linf": "Linf", "l2": "L2"}[search.norm], int(torch.randint(2**31, ()))
    version: Any = "rand" if randomised else "standard"
    suite = AutoAttack(model, norm=norm, eps=search.eps, seed=seed, version=version, device=runner.device)
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = min(runner.classes - 1, 9)
    needs = {"apgd-t": 4, "apgd-dlr": 3}  # classes, for the DLR loss
    suite.attacks_to_run = [name for name in suite.attacks_to_run if runner.classes >= needs.get(name, 2)]
    s["point"], answers = suite.run_standard_evaluation(s["x"].contiguous(), search.y, batch_size=runner.chunk)
    # It hands back the clean image wherever its own draw was right, so fresh draws there would flatter.
    return (answers == search.y).nonzero()[:, 0] if randomised else search.survivors()


class _Module(torch.nn.Module):
    def __init__(self, f: Forward) -> None:
        super().__init__()
        self.forward = f
