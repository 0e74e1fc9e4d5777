"""The networks. Each takes images N×3×H×W in [0, 1] and returns logits."""

from collections.abc import Callable

from torch import Tensor, nn

from rctlib.models import aol
from rctlib.support import values


class Centre(nn.Module):
    """Map pixels from [0, 1] to [−2, 2]. It is a layer, so that ε is measured in pixels."""

    def forward(self, x: Tensor) -> Tensor:
        return (x - 0.5) * 4


class Residual(nn.Module):
    """`branch(x) + shortcut(x)`."""

    def __init__(self, branch: nn.Sequential, shortcut: nn.Sequential) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.branch(x)
        return out.add_(self.shortcut(x))


class GlobalMean(nn.Module):
    """Average each channel over the image, in at least fp32."""

    def forward(self, x: Tensor) -> Tensor:
        # Pooling channels-last makes the gradient channels-last too, as the convolutions want it.
        x = x.permute(0, 2, 3, 1)
        return (x if x.element_size() >= 4 else x.float()).mean((1, 2))


def _conv(inputs: int, outputs: int, kernel: int, padding: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def _head(inputs: int, classes: int) -> list[nn.Module]:
    return [GlobalMean(), nn.Linear(inputs, values.integer("num_classes", classes, 2))]


def cnn13(num_classes: int = 10, width: int = 128, *, dropout: float = 0.5) -> nn.Sequential:
    """The 13-layer network of Laine and Aila (2017), for images of 12 pixels or more."""
    w = values.count("width", width)

    def layer(inputs: int, outputs: int, kernel: int = 3, padding: int = 1) -> list[nn.Module]:
        return [*_conv(inputs, outputs, kernel, padding), nn.LeakyReLU(0.1, inplace=True)]

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        *last, activation = layer(outputs, outputs)
        # Max-pooling commutes with the activation, which then has a quarter of the work.
        end = [nn.MaxPool2d(2), activation, nn.Dropout(dropout)]
        return [*layer(inputs, outputs), *layer(outputs, outputs), *last, *end]

    top = [*layer(2 * w, 4 * w, 3, 0), *layer(4 * w, 2 * w, 1, 0), *layer(2 * w, w, 1, 0)]
    return nn.Sequential(Centre(), *stage(3, w), *stage(w, 2 * w), *top, *_head(w, num_classes))


def resnet10(num_classes: int = 10, width: int = 64) -> nn.Sequential:
    """A 3×3 stem, then one basic block at each of 1, 2, 4 and 8 times `width`."""
    w = values.count("width", width)

    def block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        branch = [*_conv(inputs, outputs, 3, 1, stride), nn.ReLU(inplace=True), *_conv(outputs, outputs, 3, 1)]
        shortcut = _conv(inputs, outputs, 1, 0, stride) if stride > 1 else []
        return [Residual(nn.Sequential(*branch), nn.Sequential(*shortcut)), nn.ReLU(inplace=True)]

    blocks = [*block(w, w, 1), *block(w, 2 * w, 2), *block(2 * w, 4 * w, 2), *block(4 * w, 8 * w, 2)]
    return nn.Sequential(Centre(), *_conv(3, w, 3, 1), nn.ReLU(inplace=True), *blocks, *_head(8 * w, num_classes))


def swift(num_classes: int = 10, width: int = 32) -> nn.Sequential:
    """The speedrun's network: a strided stem, and a residual convolution after each of two more strides.

    It takes images of any shape from 8 pixels up, and does most of its work at 8×8 and 4×4.
    """
    w = values.count("width", width)

    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        branch = [*_conv(outputs, outputs, 3, 1), nn.SiLU()]
        return [*_conv(inputs, outputs, 3, 1, 2), nn.SiLU(), Residual(nn.Sequential(*branch), nn.Sequential())]

    stem = [Centre(), *_conv(3, w, 4, 1, 2), nn.SiLU()]
    return nn.Sequential(*stem, *stage(w, 2 * w), *stage(2 * w, 4 * w), *_head(4 * w, num_classes))


def aol_mlp(num_classes: int = 10, width: int = 3072, depth: int = 8, *, size: int = 32) -> aol.AOLMLP:
    """A 1-Lipschitz MLP. Below full width, 3·size², it sees the lowest DCT frequencies only."""
    classes, width = values.integer("num_classes", num_classes, 2), values.count("width", width)
    if width % 2 or not classes <= width <= 3 * size**2:
        raise ValueError(f"width must be even and between {classes} and {3 * size**2}; got {width}")
    return aol.AOLMLP(classes, width, values.count("depth", depth), size)


def mlp(num_classes: int = 2, width: int = 64) -> nn.Sequential:
    """Three hidden layers, for points N×2 in the unit square."""
    hidden = [part for inputs in (2, width, width) for part in (nn.Linear(inputs, width), nn.ReLU())]
    return nn.Sequential(Centre(), *hidden, nn.Linear(width, num_classes))


NETWORKS: dict[str, Callable[[int, int], nn.Module]] = {
    "cnn13": cnn13,
    "resnet10": resnet10,
    "swift": swift,
    "mlp": mlp,
}


def build(network: str, num_classes: int, width: int, dropout: float = 0.0) -> nn.Module:
    """A network by the name that records and saved models use."""
    if values.choice("network", network, NETWORKS) == "cnn13":
        return cnn13(num_classes, width, dropout=dropout)
    return NETWORKS[network](num_classes, width)
