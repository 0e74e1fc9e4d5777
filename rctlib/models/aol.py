"""A 1-Lipschitz MLP of almost-orthogonal layers (Prach and Lampert, 2022)."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CHANNEL_MEANS = (0.4914, 0.4822, 0.4465)  # of CIFAR-10's training images


class GramSums(torch.autograd.Function):
    """Σᵢ |WᵀW|ᵢⱼ for each column j. WᵀW is symmetric, so the gradient needs one product."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> Tensor:
        gram = weight.T @ weight
        ctx.save_for_backward(weight, gram)
        # Without the copy, the cast may return its input, and PyTorch 2.11's compiler then drops the gradient.
        return gram.abs().sum(1).to(torch.promote_types(weight.dtype, torch.float32), copy=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:  # type: ignore[override]
        weight, gram = ctx.saved_tensors
        grad = grad.to(gram.dtype)
        result: Tensor = weight.to(gram.dtype) @ (grad[:, None] + grad).mul_(gram.sign())
        return result


class AOLLinear(nn.Module):
    """A square linear map, rescaled so that its spectral norm is at most 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(width))

    def forward(self, x: Tensor) -> Tensor:
        weight, device = self.weight, x.device.type
        cast = weight.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else weight
        scale: Tensor = (GramSums.apply(cast) + 1e-6).rsqrt()
        # Scaling input j is scaling column j, for less work. The product is taken transposed,
        # so that each feature is contiguous in memory and MaxMin works on whole rows.
        return (cast @ (x.T.to(cast.dtype) * scale.to(cast.dtype)[:, None])).T


class MaxMin(nn.Module):
    """Sort each adjacent pair of features, larger first. It only permutes, so lengths are kept."""

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.T.unflatten(0, (-1, 2)).unbind(1)
        swap = (second - first).relu()
        return torch.stack([first + swap, second - swap], 1).flatten(0, 1).T


def dct_basis(width: int, size: int) -> Tensor:
    """The `width` lowest 2-D DCT frequencies of a 3×size×size image, as orthonormal rows."""
    k = torch.arange(size, dtype=torch.float64)
    waves = F.normalize(torch.cos(math.pi * k[:, None] * (k + 0.5) / size), dim=1)
    order = (k[:, None] ** 2 + k**2).flatten().argsort(stable=True)
    frequency, channel = order[torch.arange(width) // 3], torch.arange(width) % 3
    planes = waves[frequency // size, :, None] * waves[frequency % size, None, :]
    return (F.one_hot(channel, 3)[:, :, None, None] * planes[:, None]).flatten(1).float()


class Scores(nn.Module):
    """Keep the first `classes` features."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, x: Tensor) -> Tensor:
        return x[:, : self.classes]


class AOLMLP(nn.Module):
    """A fixed `embed` and trainable `layers`, both 1-Lipschitz in L2, so the whole is too."""

    mean: Tensor
    basis: Tensor | None

    def __init__(self, classes: int, width: int, depth: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", torch.tensor(CHANNEL_MEANS).view(3, 1, 1))
        self.register_buffer("basis", dct_basis(width, size) if width < 3 * size**2 else None, persistent=False)
        hidden = [layer for _ in range(depth - 1) for layer in (AOLLinear(width), MaxMin())]
        self.layers = nn.Sequential(*hidden, AOLLinear(width), Scores(classes))

    def embed(self, x: Tensor) -> Tensor:
        """Centre and flatten the images and, if the model is narrow, drop their high frequencies."""
        if x.shape[1:] != (3, self.size, self.size):
            raise ValueError(f"this model takes N×3×{self.size}×{self.size} images; got {tuple(x.shape)}")
        flat = (x - self.mean).flatten(1)
        return flat if self.basis is None else F.linear(flat, self.basis)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.layers(self.embed(x))
        return scores
