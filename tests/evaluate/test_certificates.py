import copy

import pytest
import torch
from torch import nn

from rctlib import evaluate, losses, models, trainers


def test_no_certified_image_can_be_broken(smoke):
    model, (x, y) = models.aol_mlp(4, 32, 3, size=12), smoke[2:]
    trainers.lipschitz(model, *smoke[:2], epochs=30, batch_size=64, sampling="uniform")
    radii = evaluate.certified_radii(model, x, y)
    radius = float(radii.quantile(0.5))
    assert radius > 0.3 and evaluate.certified_accuracy(model, x, y, radius=radius) == 0.5
    assert evaluate.robust_images(model, x, y, eps=radius, norm="l2")[radii > radius].all()
    assert evaluate.robust_accuracy(model, x, y, eps=3 * radius, norm="l2") < 0.5


def test_a_certificate_needs_a_known_bound(robust_model, smoke):
    model = models.aol_mlp(4, 32, 2, size=12)
    hooked, extended = copy.deepcopy(model), copy.deepcopy(model)
    hooked.register_forward_hook(lambda module, inputs, scores: 10 * scores)
    extended.layers.append(nn.Linear(4, 4))
    for unknown in (robust_model, nn.Sequential(models.Centre(), model), hooked, extended):
        with pytest.raises(ValueError, match="Lipschitz"):
            evaluate.certified_accuracy(unknown, *smoke[2:], radius=0.1)
    vouched = evaluate.certified_radii(hooked, *smoke[2:], lipschitz=10)
    torch.testing.assert_close(vouched, evaluate.certified_radii(model, *smoke[2:]))


def test_a_bound_on_probabilities_is_not_applied_to_their_logarithms(smoke):
    model, (x, y) = nn.Sequential(nn.Flatten(), nn.Linear(432, 4), nn.Softmax(1)), smoke[2:]
    radii = evaluate.certified_radii(model, x, y, lipschitz=1)
    torch.testing.assert_close(radii.float(), losses.margin(model(x), y) / 2**0.5)
