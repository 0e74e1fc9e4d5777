"""A linear model's robust accuracy is known exactly. No disguise may change the figure."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rctlib import attacks, evaluate, masking
from rctlib.evaluate import blackbox

EPS = {"linf": 4 / 255, "l2": 0.1}


class Then(nn.Module):
    def __init__(self, model, before=lambda x: x, after=lambda z: z, mode=None):
        super().__init__()
        self.model, self.before, self.after, self.mode = model, before, after, mode

    def forward(self, x):
        with self.mode() if self.mode else torch.set_grad_enabled(torch.is_grad_enabled()):
            return self.after(self.model(self.before(x)))


@pytest.fixture(autouse=True)
def few_queries(monkeypatch):
    monkeypatch.setattr(blackbox, "QUERIES", 30)


@pytest.fixture
def linear():
    """The model, images on the grid of bytes, its own labels, and the exact figure in each norm."""
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(48, 4)), torch.randint(30, 220, (150, 3, 4, 4)) / 255
    with torch.no_grad():
        model[1].bias -= model(x).mean(0)
        logits, weight = model(x), model[1].weight
        y, exact = logits.argmax(1), {}
        for norm, dual in (("linf", 1), ("l2", 2)):
            reach = EPS[norm] * (weight[y, None] - weight).norm(dual, dim=2)
            exact[norm] = float((logits.amax(1, keepdim=True) - logits >= reach).all(1).float().mean())
    assert all(0.2 < figure < 0.8 for figure in exact.values())
    return model, x, y, exact


def one_hot(z):
    return F.one_hot(z.argmax(1), 4)


def in_numpy(model, after=lambda z: z):
    weight, bias = (p.detach().numpy() for p in model.parameters())
    return lambda x: torch.from_numpy(after(x.flatten(1).numpy() @ weight.T + bias))


HONEST = {
    "plain": lambda m: m,
    "probabilities": lambda m: Then(m, after=lambda z: z.softmax(1)),
    "saturated": lambda m: Then(m, after=lambda z: (1e5 * z).softmax(1)),
    "log-probabilities": lambda m: Then(m, after=lambda z: (1e5 * z).log_softmax(1)),
    "log of zero": lambda m: Then(m, after=lambda z: (1e5 * z).softmax(1).log()),
    "bf16": lambda m: m.bfloat16(),
    "fp16": lambda m: m.half(),
    "float64": lambda m: m.double(),
    "saturated fp16": lambda m: Then(m.half(), after=lambda z: (2000 * z).softmax(1)),
    "in place": lambda m: Then(m, before=lambda x: x.mul_(2).div_(2)),
}
MASKED = {
    "round": lambda m: Then(m, before=lambda x: (255 * x).round() / 255),
    "bytes": lambda m: Then(m, before=lambda x: (255 * x + 0.5).byte() / 255),
    "detach": lambda m: Then(m, before=torch.detach),
    "reversed": lambda m: Then(m, before=lambda x: 2 * x.detach() - x),
    "rippled": lambda m: Then(m, before=lambda x: x + 1e-4 * (1e5 * x).sin()),
    "half hidden": lambda m: Then(m, before=lambda x: torch.cat([x[:, :1], x[:, 1:].detach()], 1)),
    "no_grad": lambda m: Then(m, mode=torch.no_grad),
    "inference": lambda m: Then(m, mode=torch.inference_mode),
    "one-hot": lambda m: Then(m, after=one_hot),
    "rounded and one-hot": lambda m: Then(m, lambda x: (255 * x).round() / 255, one_hot, torch.inference_mode),
    "saturated sigmoid": lambda m: Then(m, after=lambda z: (1e5 * (z - z.topk(2).values.mean(1, True))).sigmoid()),
    "numpy": lambda m: Then(in_numpy(m)),
    "decisions only": lambda m: Then(in_numpy(m, lambda z: np.eye(4)[z.argmax(1)])),
}


@pytest.mark.parametrize(
    ("name", "norm"),
    [(name, "linf") for name in HONEST | MASKED] + [(name, "l2") for name in ("saturated", "bf16", "one-hot", "numpy")],
)
def test_the_default_attack_reaches_the_exact_figure(linear, name, norm):
    model, x, y, exact = linear
    found = evaluate.robust_accuracy((HONEST | MASKED)[name](model), x, y, eps=EPS[norm], norm=norm)
    assert found == pytest.approx(exact[norm], abs=0.03 if "16" in name else 0.007)
    assert found.attack == ("strong, also without gradients" if name in MASKED else "strong")


def test_a_network_that_rounds_is_broken_like_one_that_does_not(robust_model, eps, smoke, monkeypatch):
    monkeypatch.setattr(blackbox, "GRID", 3)
    x, y, eps = smoke.x_test[:6], smoke.y_test[:6], round(eps * 255) / 255
    plain = evaluate.robust_accuracy(Then(robust_model), x, y, eps=eps)
    rounded = evaluate.robust_accuracy(MASKED["round"](robust_model), x, y, eps=eps)
    assert plain.attack == "strong" and rounded <= plain < evaluate.accuracy(robust_model, x, y)


def test_random_squares_alone_approach_the_exact_figure(linear):
    model, x, y, exact = linear
    with torch.no_grad():
        found = blackbox.squares(model, x, y, x, EPS["linf"], "linf", 400)
    assert (found - x).abs().max() <= EPS["linf"] + 1e-6
    assert exact["linf"] <= evaluate.accuracy(model, found, y) < exact["linf"] + 0.1


@pytest.mark.parametrize("attack", ["pgd-2", "autoattack"])
def test_a_named_gradient_attack_refuses_a_model_without_gradients(linear, attack):
    pytest.importorskip("pyautoattack")
    with pytest.raises(ValueError, match="no gradient.*default attack"):
        evaluate.robust_accuracy(MASKED["detach"](linear[0]), *linear[1:3], eps=0.1, attack=attack)


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_a_randomised_model_gets_its_expected_accuracy_at_the_worst_point(linear, noise):
    model, x, y, _ = linear
    noisy, state = Then(model, before=lambda x: x + noise * torch.randn_like(x)), torch.get_rng_state()
    found = evaluate.robust_accuracy(noisy, x, y, eps=EPS["linf"])
    assert torch.equal(state, torch.get_rng_state()) and found.attack == "strong, over random draws"
    weight = model[1].weight.detach()
    corners = [x + EPS["linf"] * (row - weight[y]).sign().view_as(x) for row in weight]
    shares = [sum(noisy(corner).argmax(1) == y for _ in range(200)) / 200 for corner in corners]
    assert found == pytest.approx(float(torch.stack(shares).amin(0).mean()), abs=0.06)


def test_autoattack_takes_its_rand_version_for_a_randomised_model(linear, monkeypatch):
    suite, (model, x, y, _), versions = pytest.importorskip("pyautoattack").AutoAttack, linear, []

    def run(self, x, y, batch_size):
        versions.append(self.version)
        return x, y

    monkeypatch.setattr(suite, "run_standard_evaluation", run)
    for before in (lambda x: x, lambda x: F.dropout(x, 0.01, training=True)):
        evaluate.robust_accuracy(Then(model, before), x[:8], y[:8], eps=0.01, attack="autoattack")
    assert versions == ["standard", "rand"]


def test_a_module_that_changes_its_input_leaves_the_callers_images_alone(linear):
    model, x, y, _ = linear
    careless, careful, before = Then(model, lambda x: x.sub_(0.1)), Then(model, lambda x: x - 0.1), copy.deepcopy(x)
    for use in (
        lambda m: evaluate.predict(m, x).tolist(),
        lambda m: evaluate.accuracy_curve(m, x, y, eps=[0, 0.01], attack="pgd-3"),
        lambda m: evaluate.certified_radii(m, x, y, lipschitz=1).tolist(),
        lambda m: attacks.fgsm(m, x, y, eps=0.01).tolist(),
        lambda m: masking.check(m, x, y, eps=0.01, queries=3),
    ):
        assert use(careless) == use(careful) and torch.equal(x, before)
