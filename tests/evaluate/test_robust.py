import json
import pickle

import pytest
import torch
from torch import nn

from rctlib import attacks, evaluate, models, trainers
from rctlib.evaluate import apgd
from rctlib.fastpath import Runner
from rctlib.support import seeds


class Then(nn.Module):
    def __init__(self, model, before=lambda x: x, after=lambda z: z):
        super().__init__()
        self.model, self.before, self.after = model, before, after

    def forward(self, x):
        return self.after(self.model(self.before(x)))


@pytest.mark.parametrize("classes", [2, 3, 10])
@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_the_strong_attack_is_exact_on_a_linear_model(classes, norm, dual):
    model, x = nn.Sequential(nn.Flatten(), nn.Linear(48, classes)), 0.3 + 0.4 * torch.rand(100, 3, 4, 4)
    with torch.no_grad():
        weight = model[1].weight
        model[1].bias.copy_(-0.5 * weight.sum(1))
        logits = model(x)
        y = logits.argmax(1)
        distance = (logits.amax(1, keepdim=True) - logits) / (weight[y, None] - weight).norm(dual, dim=2)
        distance = distance.nan_to_num(torch.inf).amin(1)
        eps = float(distance.quantile(0.5))
        assert torch.equal(evaluate.robust_images(model, x, y, eps=eps, norm=norm), distance > eps)


@pytest.mark.parametrize("attack", ["strong", "pgd-5"])
def test_zero_radius_gives_clean_accuracy(robust_model, smoke, attack):
    x, y = smoke.x_test, smoke.y_test.index_fill(0, torch.arange(10), 0)
    assert (
        evaluate.robust_accuracy(robust_model, x, y, eps=0, attack=attack) == evaluate.accuracy(robust_model, x, y) < 1
    )


def test_scaled_logits_do_not_fool_the_default(robust_model, eps, smoke):
    plain, scaled = (Then(robust_model, after=lambda z, k=k: z * k) for k in (1, 1000))
    expected = evaluate.robust_accuracy(plain, *smoke[2:], eps=eps)
    assert 0 < evaluate.robust_accuracy(scaled, *smoke[2:], eps=eps) <= expected < 1
    assert evaluate.robust_accuracy(scaled, *smoke[2:], eps=eps, attack="pgd-10") > expected


def test_an_attack_cannot_repair_a_mistake(robust_model, smoke):
    wrong = (evaluate.predict(robust_model, smoke.x_test).argmax(1) + 1) % 4
    assert evaluate.robust_accuracy(robust_model, smoke.x_test, wrong, eps=0.5) == 0


def test_a_model_that_outputs_nan_is_never_right(robust_model, smoke):
    assert evaluate.accuracy(Then(robust_model, after=lambda z: z * torch.nan), *smoke[2:]) == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_with_gradients_switched_off(robust_model, eps, smoke, mode):
    expected = evaluate.robust_accuracy(robust_model, *smoke[2:], eps=eps, attack="pgd-5")
    with mode():
        x, y = smoke.x_test.clone(), smoke.y_test.clone()
        assert evaluate.robust_accuracy(robust_model, x, y, eps=eps, attack="pgd-5") == expected
        assert not torch.equal(attacks.pgd(robust_model, x, y, eps=eps, steps=1), x)


def test_a_figure_carries_its_attack_images_and_interval(robust_model, eps, smoke):
    result = pickle.loads(pickle.dumps(evaluate.robust_accuracy(robust_model, *smoke[2:], eps=eps, attack="pgd-5")))
    assert (result.attack, result.images) == ("pgd-5", 64) and result.interval[0] < result < result.interval[1]
    assert json.loads(json.dumps(result)) == result


def test_the_curve_falls_from_clean_accuracy_to_zero(robust_model, eps, smoke):
    curve = evaluate.accuracy_curve(robust_model, *smoke[2:], eps=[0.5, 0, eps], attack="pgd-10")
    assert curve[0] == evaluate.accuracy(robust_model, *smoke[2:]) > curve[eps] > curve[0.5] == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_the_default_agrees_with_autoattack(smoke, halfway, classes):
    pytest.importorskip("pyautoattack")
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 16), nn.ReLU(), nn.Linear(16, classes))
    x, y = smoke.x_test[:24], smoke.y_test[:24] % classes
    trainers.adversarial(
        model, smoke.x_train, smoke.y_train % classes, eps=0, steps=1, updates=150, lr=0.02, augment=None
    )
    eps = halfway(model, classes)
    ours, theirs = (evaluate.robust_accuracy(model, x, y, eps=eps, attack=name) for name in ("strong", "autoattack"))
    assert 0 < ours == theirs < 1


@pytest.mark.parametrize("attack", ["pgd-20", "strong"])
def test_dropping_broken_images_less_often_changes_no_verdict(robust_model, eps, smoke, attack, monkeypatch):
    x, y, looks = smoke.x_test[:16], smoke.y_test[:16], []
    look = apgd.Search.drop_broken
    monkeypatch.setattr(apgd.Search, "drop_broken", lambda search: looks.append(1) or look(search))
    often, count = evaluate.robust_images(robust_model, x, y, eps=eps, attack=attack), len(looks)
    monkeypatch.setattr(apgd, "interval", lambda device: apgd.GPU_INTERVAL)
    seldom = evaluate.robust_images(robust_model, x, y, eps=eps, attack=attack)
    assert torch.equal(often, seldom) and 0 < often.sum() < 16 and len(looks) - count < count / 2


def test_a_mistake_between_two_looks_is_not_missed():
    """The fast path ranks the points wrongly: only the second worst by its margins is a true mistake."""
    model, x, y = nn.Identity(), torch.tensor([[0.9, 0.5]] * 3), torch.zeros(3, dtype=torch.long)
    search = apgd.Search(Runner(model, x), model, x, y, x, 0.5, "linf")
    wrong = x.index_fill(0, torch.tensor([1]), 0.5) + torch.tensor([0, 0.01])
    search.unchecked = [(point, torch.full((3,), margin)) for point, margin in ((x, -2.0), (wrong, -1.0), (x, 1.0))]
    search.drop_broken()
    assert search.standing.tolist() == [True, False, True] and search.state["index"].tolist() == [0, 2]


@pytest.mark.parametrize("seed", [0, 1, None])
def test_only_a_smooth_model_is_spared_and_no_verdict_changes(seed, robust_model, halfway, smoke, monkeypatch):
    model, work, probe = robust_model, [], apgd.Search.probe
    if seed is not None:
        with seeds.seeded(seed):
            model = trainers.speedrun(*smoke[:2], eps=0.04, updates=80, batch_size=32, model=models.swift(4, 8)).model
    eps = halfway(model)
    monkeypatch.setattr(apgd.Search, "probe", lambda s, loss: work.append(len(s.state["x"])) or probe(s, loss))
    sparing, spent = evaluate.robust_images(model, *smoke[2:], eps=eps), sum(work)
    monkeypatch.setattr(apgd.Search, "drop_hopeless", lambda search: True)
    full = evaluate.robust_images(model, *smoke[2:], eps=eps)
    assert torch.equal(sparing, full) and full.any() and not full.all()
    assert 2 * spent == sum(work) if seed is None else spent < 0.8 * (sum(work) - spent)
