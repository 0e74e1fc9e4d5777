"""Muon (Jordan et al., 2024) for the filters of convolutions.

PyTorch's own takes matrices only, and always works in bf16, which most CPUs emulate slowly.
"""

import torch
from torch import Tensor, nn

from rctlib.support import hardware

MOMENTUM = 0.8


def orthogonal(matrix: Tensor, steps: int = 3) -> Tensor:
    """The matrix with its singular values moved towards 1, by Newton–Schulz iteration."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / x.norm().clamp(min=1e-12)).to(torch.bfloat16 if hardware.has_bf16(x.device) else x.dtype)
    for _ in range(steps):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon:
    """Orthogonal updates for each convolution that a BatchNorm follows.

    BatchNorm makes such filters' length irrelevant, so it is held at 1 on average in place of a weight decay.
    """

    def __init__(self, model: nn.Module) -> None:
        layers = list(model.modules())
        self.filters: list[Tensor] = [
            conv.weight
            for conv, norm in zip(layers, layers[1:], strict=False)
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and conv.weight.requires_grad
        ]
        self.momenta = [torch.zeros_like(weight) for weight in self.filters]

    @torch.no_grad()
    def orthogonalise(self) -> None:
        """Replace each gradient by its update. Nothing here depends on the step, so a CUDA graph can hold it."""
        for weight, momentum in zip(self.filters, self.momenta, strict=True):
            weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-12))
            if (grad := weight.grad) is not None:
                nesterov = grad.add(momentum.mul_(MOMENTUM).add_(grad), alpha=MOMENTUM)
                grad.copy_(orthogonal(nesterov.flatten(1)).reshape(grad.shape))

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Apply the updates."""
        if used := [weight for weight in self.filters if weight.grad is not None]:
            torch._foreach_add_(used, [weight.grad for weight in used], alpha=-lr)  # type: ignore[arg-type,misc]
