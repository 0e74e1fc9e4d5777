import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rctlib import annotators, catalogue, data, evaluate, models
from rctlib.annotators import cotraining, fixmatch
from rctlib.fastpath import Runner
from rctlib.runs import artefacts, compute, profiles

TRAINED = catalogue.ANNOTATORS[:5]


@pytest.fixture
def pair(smoke):
    x, y = smoke.x_test.double(), smoke.y_test
    networks = [models.resnet10(4, 4).double() for _ in range(2)]
    return networks, (x[:4], y[:4], x[4:8], y[4:8], x[8:14])


def js(a, b):
    p, q = a.softmax(1), b.softmax(1)
    return ((p * (2 * p / (p + q)).log() + q * (2 * q / (p + q)).log()).sum(1) / 2).mean()


def test_deep_co_training_matches_the_equations(pair):
    networks, batch = pair
    (f1, f2), (x1, y1, x2, y2, x_u) = copy.deepcopy(networks), batch

    def fgsm(f, x, y=None):
        x = x.clone().requires_grad_()
        logits = f.eval()(x)
        (grad,) = torch.autograd.grad(F.cross_entropy(logits, logits.argmax(1) if y is None else y), x)
        f.train()
        return (x + 0.02 * grad.sign()).clamp(0, 1).detach()

    against1, against2 = torch.cat([fgsm(f1, x1, y1), fgsm(f1, x_u)]), torch.cat([fgsm(f2, x2, y2), fgsm(f2, x_u)])
    z1, z2, shown2, shown1 = f1(torch.cat([x1, x_u])), f2(torch.cat([x2, x_u])), f2(against1), f1(against2)
    expected = {
        "supervised1": F.cross_entropy(z1[:4], y1),
        "supervised2": F.cross_entropy(z2[:4], y2),
        "agreement": js(z1[4:], z2[4:]),
        "labelled": js(z1[:4], shown2[:4]) + js(z2[:4], shown1[:4]),
        "unlabelled": js(z1[4:], shown2[4:]) + js(z2[4:], shown1[4:]),
    }
    terms = cotraining.loss_terms(*(Runner(f, x1) for f in networks), batch, 0.02)
    torch.testing.assert_close(terms, expected)
    for name in terms:
        ours, theirs = (
            torch.autograd.grad(side[name], [f[1].weight for f in nets], retain_graph=True, materialize_grads=True)
            for side, nets in ((terms, networks), (expected, (f1, f2)))
        )
        torch.testing.assert_close(ours, theirs)
        assert [bool(grad.any()) for grad in ours] == [name != "supervised2", name != "supervised1"]


def test_fixmatch_matches_its_equation(pair):
    (model, _), (x, y, _, _, weak) = pair
    twin, strong = copy.deepcopy(model), weak.flip(2)
    confidence, guess = twin.eval()(weak).softmax(1).max(1)
    threshold = confidence.quantile(0.5).item()
    logits, sure = twin.train()(torch.cat([x, strong])), confidence >= threshold
    expected = F.cross_entropy(logits[:4], y) + F.cross_entropy(logits[4:][sure], guess[sure], reduction="sum") / 6
    torch.testing.assert_close(fixmatch.fixmatch_loss(Runner(model, x), x, y, weak, strong, threshold), expected)


@pytest.mark.parametrize("method", TRAINED)
def test_every_annotator_learns(method, smoke):
    (x, y), updates = smoke[:2], 120 if method.endswith("co-training") else 200
    result = annotators.annotate(
        method, x[:40], y[:40], x[40:], updates=updates, width=8, batch_labelled=16, batch_pool=16, lr=0.05
    )
    assert (result.labels == y[40:]).float().mean() > 0.9
    assert torch.equal(result.confidence, result.probabilities.amax(1))


@pytest.mark.parametrize("method", TRAINED)
@pytest.mark.parametrize("pool", [0, 3, 81])
def test_odd_sizes_and_two_classes(method, pool, smoke):
    result = annotators.annotate(method, smoke.x_test[:2], smoke.y_test[:2], smoke.x_train[:pool], epochs=3, width=4)
    assert result.probabilities.shape == (pool, 2) and torch.tensor(result.curves["loss"]).gt(0).all()


@pytest.mark.parametrize("method", TRAINED)
def test_the_pools_true_labels_cannot_leak(method, store, monkeypatch):
    spec = profiles.SMOKE.annotator("cifar", method, updates=6)
    labelled, (x_pool, y_pool), test = compute.parts(spec)
    results = []
    for truth in (y_pool, data.corrupt(y_pool, 0, 4)):
        monkeypatch.setattr(compute, "parts", lambda _, truth=truth: (labelled, (x_pool, truth), test))
        results.append((compute.compute(spec, store), artefacts.load_labels(store, spec)))
    (first, first_labels), (second, second_labels) = results
    assert first["curves"] == second["curves"] and first["metrics"]["accuracy"] != second["metrics"]["accuracy"]
    torch.testing.assert_close(first_labels, second_labels, atol=0, rtol=0)


def test_views_are_averaged_and_leave_the_training_alone(smoke):
    x, y = smoke[:2]
    settings = {"updates": 5, "width": 4, "augment": lambda x: x.flip(3), "device": "cpu"}
    one, three = (annotators.annotate("fixmatch", x[:8], y[:8], x[8:40], views=n, **settings) for n in (1, 3))
    mirrored = evaluate.predict(one.model, x[8:40].flip(3)).softmax(1)
    assert one.curves == three.curves and not torch.allclose(one.probabilities, mirrored)
    torch.testing.assert_close(three.probabilities, (one.probabilities + 2 * mirrored) / 3)


def test_recruits_keep_their_first_label(smoke):
    x, y = smoke[:2]
    first, last = (
        annotators.annotate(
            "self-training", x[:8], y[:8], x[8:], updates=5 * n, rounds=n, threshold=0, width=4, device="cpu"
        )
        for n in (1, 3)
    )
    assert torch.equal(first.labels, last.labels) and last.curves["recruited"][-1] == 392


def test_co_training_copies_a_users_module_and_measures_each_epoch(smoke):
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 4))
    before = copy.deepcopy(model.state_dict())
    result = annotators.annotate("vanilla-co-training", *smoke[2:], smoke.x_train, epochs=4, model=model, lr=0.01)
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    variation = result.curves["total_variation"]
    assert len(variation) == 4 and 0 < variation[-1] < variation[0]
