"""How a user's images are varied in training. The more often each is seen, the more it must vary."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib.augment import Augment, ShiftFlip

OFTEN = 40  # passes over the images, from which shifts alone let a network learn them by heart


@dataclass(frozen=True)
class Warp:
    """Zoom, stretch, turn and shift each image, change its contrast, and mirror half if `flip` is set.

    Seven in ten are also recoloured, by shuffling the channels and, in half of those, taking the negative.
    An image's own colours stay its likeliest by far, so classes that differ in colour alone can still be learnt.
    """

    flip: bool

    def __call__(self, x: Tensor) -> Tensor:
        n, channels, height, width = x.shape

        def within(end: float) -> Tensor:
            return torch.empty(n, 1, 1, 1, device=x.device).uniform_(-end, end)

        angle, zoom, stretch = within(0.2), within(0.2), within(0.1)
        across, down = (zoom + stretch).exp() * (within(1).sign() if self.flip else 1), (zoom - stretch).exp()
        matrix = [across * angle.cos(), -down * angle.sin() * height / width, within(0.18)]
        matrix += [across * angle.sin() * width / height, down * angle.cos(), within(0.18)]
        grid = F.affine_grid(torch.cat(matrix, 1).view(n, 2, 3), list(x.shape), align_corners=False)
        x = F.grid_sample(x, grid, padding_mode="border", align_corners=False)

        shuffled = x.gather(1, torch.rand(n, channels, 1, 1, device=x.device).argsort(1).expand_as(x))
        x = torch.where(within(1).abs() < 0.7, torch.where(within(1) < 0, 1 - shuffled, shuffled), x)
        mean = x.mean((1, 2, 3), keepdim=True)
        return ((x - mean) * within(0.2).exp() + mean + within(0.1)).clamp(0, 1)


def choose(x: Tensor, flip: bool, passes: float = 0) -> Augment:
    """`Warp` for so many passes over `x`, or for fewer, shifts of up to a sixteenth of the shorter side."""
    return Warp(flip) if passes >= OFTEN else ShiftFlip(max(1, min(x.shape[2:]) // 16), flip)
