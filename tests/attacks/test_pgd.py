import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from rctlib import attacks, evaluate, models


def linear():
    """A two-class linear model, images well inside [0, 1], and the direction that hurts each."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(48, 2))
    x, y = 0.3 + 0.4 * torch.rand(16, 3, 4, 4), torch.arange(16) % 2
    weight = model[1].weight.detach()
    return model, x, y, (weight[1 - y] - weight[y]).view_as(x)


def test_linf_attacks_reach_the_optimum_of_a_linear_model():
    model, x, y, worst = linear()
    torch.testing.assert_close(attacks.fgsm(model, x, y, eps=0.1), x + 0.1 * worst.sign())
    torch.testing.assert_close(attacks.pgd(model, x, y, eps=0.1, restarts=2), x + 0.1 * worst.sign())


def test_l2_pgd_reaches_the_optimum_of_a_linear_model():
    model, x, y, worst = linear()
    found = attacks.pgd(model, x, y, eps=0.2, steps=40, step_size=0.1, norm="l2")
    torch.testing.assert_close(found, x + 0.2 * F.normalize(worst.flatten(1)).view_as(x), atol=1e-4, rtol=0)


@given(st.floats(0, 1), st.sampled_from(["linf", "l2"]), st.integers(1, 3))
def test_results_stay_in_the_ball_and_in_range(robust_model, smoke, eps, norm, steps):
    x = smoke.x_test[:4]
    found = attacks.pgd(robust_model, x, smoke.y_test[:4], eps=eps, steps=steps, norm=norm, seed=0)
    distance = (found - x).flatten(1).norm(torch.inf if norm == "linf" else 2, dim=1)
    assert found.dtype == torch.float32 and 0 <= found.min() <= found.max() <= 1 and distance.max() <= eps + 1e-6


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_zero_radius_returns_the_input(robust_model, smoke, norm):
    assert torch.equal(attacks.pgd(robust_model, *smoke[2:], eps=0, norm=norm), smoke.x_test)


def test_pgd_matches_a_transcription(robust_model, smoke):
    model, x, y = copy.deepcopy(robust_model).double(), smoke.x_test.double(), smoke.y_test
    point = x
    for _ in range(5):
        point = point.detach().requires_grad_()
        (grad,) = torch.autograd.grad(F.cross_entropy(model(point), y), point)
        point = (x + (point + 0.02 * grad.sign() - x).clamp(-0.06, 0.06)).clamp(0, 1)
    torch.testing.assert_close(attacks.pgd(model, x, y, eps=0.06, steps=5, step_size=0.02, random_start=False), point)


def test_restarts_never_weaken_the_attack(robust_model, smoke):
    x, y = smoke[2:]
    one, four = (attacks.pgd(robust_model, x, y, eps=0.12, steps=1, step_size=0.04, restarts=n, seed=0) for n in (1, 4))
    loss = [F.cross_entropy(robust_model(z), y) for z in (one, four)]
    wrong = [robust_model(z).argmax(1) != y for z in (one, four)]
    assert loss[1] > loss[0] and (wrong[1] | ~wrong[0]).all()


class Fragile(nn.Sequential):
    def forward(self, x):
        if x.requires_grad:
            raise ZeroDivisionError("no")
        return super().forward(x)


@pytest.mark.parametrize("attack", [attacks.fgsm, attacks.pgd, evaluate.robust_accuracy])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kind", [nn.Sequential, Fragile])
def test_an_attack_leaves_the_model_as_it_was(attack, training, kind, smoke):
    model = kind(*models.cnn13(4, 4)).train(training)
    model[2].train(not training)
    model[1].weight.requires_grad_(False)
    model[2].weight.grad = torch.ones(4)

    def snapshot():
        grads = [(p.requires_grad, p.stride(), None if p.grad is None else p.grad.tolist()) for p in model.parameters()]
        return [m.training for m in model.modules()], grads, [t.tolist() for t in model.state_dict().values()]

    before = snapshot()
    if kind is Fragile:
        with pytest.raises(ZeroDivisionError, match="no"):
            attack(model, smoke.x_test[:8], smoke.y_test[:8], eps=0.1)
    else:
        attack(model, smoke.x_test[:8], smoke.y_test[:8], eps=0.1)
    assert snapshot() == before


@pytest.mark.parametrize("attack", [attacks.fgsm, attacks.pgd, evaluate.robust_accuracy])
def test_wrong_ranges_are_refused(attack):
    model, x, y, _ = linear()
    for pixel in (-1.7, 255, torch.nan):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            attack(model, x.index_fill(0, torch.tensor([3]), pixel), y, eps=0.1)
    with pytest.raises(ValueError, match=r"\[0, 1\].*8/255"):
        attack(model, x, y, eps=8)
    with pytest.raises(ValueError, match="eps"):
        attack(model, x, y, eps=-0.1)
    with pytest.raises(ValueError, match="2 classes"):
        attack(model, x, y + 1, eps=0.1)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("images", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("weights", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_the_arithmetic_follows_neither_the_model_nor_the_images(weights, images, norm):
    model, x, y, worst = linear()
    model[1].weight.data *= 0.01
    model[1].bias.data[0] += 12  # so sure that the loss's gradient is below the range of fp16
    x, y, worst = x[::2].to(images), y[::2], worst[::2]
    found = attacks.pgd(model.to(weights), x, y, eps=0.003, steps=40, step_size=0.0005, norm=norm)
    moved = (found - x.float()).flatten(1)
    distance = moved.norm(torch.inf if norm == "linf" else 2, dim=1)
    assert found.dtype == torch.float32 and 0.0029 < distance.min() <= distance.max() <= 0.003 + 1e-6
    assert F.cosine_similarity(moved, attacks.direction(worst, norm).flatten(1)).min() > 0.95
