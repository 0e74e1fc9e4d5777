"""Augmentation of a whole batch at once, on its device, with other choices for each image."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

Augment = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class ShiftFlip:
    """Shift by up to `shift` pixels, mirroring the border, and flip half of the images."""

    shift: int = 2
    flip: bool = True

    def __call__(self, x: Tensor) -> Tensor:
        if x.ndim != 4:
            raise ValueError(f"only N×C×H×W images can be shifted; pass augment=None for shape {tuple(x.shape)}")
        n, channels, height, width = x.shape

        def moved(size: int) -> Tensor:
            offset = torch.randint(-self.shift, self.shift + 1, (n, 1), device=x.device)
            position = (torch.arange(size, device=x.device) + offset).abs()
            return torch.minimum(position, 2 * (size - 1) - position).clamp(min=0)

        rows, columns = moved(height), moved(width)
        if self.flip:
            columns = torch.where(torch.rand(n, 1, device=x.device) < 0.5, columns.flip(1), columns)
        source = (rows[:, :, None] * width + columns[:, None, :]).view(n, 1, height * width)
        return x.flatten(2).gather(2, source.expand(-1, channels, -1)).view(x.shape)


SHIFT_FLIP = ShiftFlip()


def strong(x: Tensor) -> Tensor:
    """FixMatch's strong view: on average two of twelve distortions, then a grey square."""
    n, channels, height, width = x.shape

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(n, 1, 1, 1, device=x.device).uniform_(low, high)

    def sometimes(low: float, high: float, otherwise: float) -> Tensor:
        return torch.where(uniform(0, 1) < 2 / 12, uniform(low, high), otherwise)

    darkest, brightest = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    x = x.lerp((x - darkest) / (brightest - darkest).clamp(min=1e-3), sometimes(1, 1, 0))  # autocontrast
    x = x.lerp(x.mean(1, keepdim=True), sometimes(0.05, 0.95, 0))  # colour
    x = x.lerp(x.mean((1, 2, 3), keepdim=True), sometimes(0.05, 0.95, 0))  # contrast
    x = x.lerp(F.avg_pool2d(x, 3, 1, 1, count_include_pad=False), sometimes(0.05, 0.95, 0))  # sharpness
    x = x * sometimes(0.05, 0.95, 1)  # brightness
    levels = 2 ** sometimes(4, 8, 8).round() - 1
    x = (x * levels).round() / levels  # posterise
    x = torch.where(x > sometimes(0, 1, 1), 1 - x, x)  # solarise

    angle = sometimes(-0.52, 0.52, 0)
    shear_x, shear_y, move_x, move_y = (sometimes(-end, end, 0) for end in (0.3, 0.3, 0.6, 0.6))
    matrix = [angle.cos(), shear_x - angle.sin(), move_x, shear_y + angle.sin(), angle.cos(), move_y]
    grid = F.affine_grid(torch.cat(matrix, 1).view(n, 2, 3), [n, channels, height, width], align_corners=False)
    x = F.grid_sample(x - 0.5, grid, mode="nearest", align_corners=False) + 0.5

    half = uniform(0, 0.25)
    rows = (torch.linspace(0, 1, height, device=x.device)[:, None] - uniform(0, 1)).abs() < half
    columns = (torch.linspace(0, 1, width, device=x.device) - uniform(0, 1)).abs() < half
    return x.masked_fill(rows & columns, 0.5).clamp(0, 1)
