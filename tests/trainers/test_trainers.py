import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rctlib import evaluate, loop, losses, models, trainers
from rctlib.fastpath import Runner
from rctlib.support import seeds


def kl(a, b):
    return (a.softmax(1) * (a.softmax(1) / b.softmax(1)).log()).sum(1)


@pytest.mark.parametrize("method", ["madry", "trades"])
def test_losses_and_gradients_match_the_equations(method, smoke):
    model, x, y = models.resnet10(4, 4).double(), smoke.x_test[:8].double(), smoke.y_test[:8]
    twin, eps, size = copy.deepcopy(model).eval(), 0.05, 0.02
    with seeds.seeded(1):
        f, shared = Runner(model, x, training=True), (x, y, eps, 3, size, "linf")
        loss = trainers.Madry() if method == "madry" else trainers.Trades(trades_lambda=6)
        ours = loss.loss(f, *shared[:2], trainers.Threat(*shared[2:]))
    with seeds.seeded(1):
        point = (
            (x + eps * torch.empty_like(x).uniform_(-1, 1)).clamp(0, 1)
            if method == "madry"
            else x + 0.001 * torch.randn_like(x)
        )
    for _ in range(3):
        point = point.detach().requires_grad_()
        objective = F.cross_entropy(twin(point), y) if method == "madry" else kl(twin(x), twin(point)).sum()
        point = (x + (point + size * torch.autograd.grad(objective, point)[0].sign() - x).clamp(-eps, eps)).clamp(0, 1)
    twin.train()
    if method == "madry":
        expected = F.cross_entropy(twin(point.detach()), y)
    else:
        clean = twin(x)
        expected = F.cross_entropy(clean, y) + 6 * kl(clean, twin(point.detach())).mean()
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(v, list(m.parameters())) for v, m in ((ours, model), (expected, twin)))
    )
    torch.testing.assert_close(model.state_dict(), twin.state_dict())  # the attack left the batch statistics alone


def test_lipschitz_training_is_nesterov_sgd_under_one_cycle(smoke):
    model, x, y = models.aol_mlp(4, 16, 2, size=12).double(), smoke.x_test.double(), smoke.y_test
    for p in model.parameters():  # away from the identity, where |WᵀW| has kinks
        p.data += 0.1 * torch.randn_like(p)
    twin = copy.deepcopy(model)
    optimiser = torch.optim.SGD(twin.parameters(), lr=0.08, momentum=0.9, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.08, total_steps=10)
    for _ in range(10):
        optimiser.zero_grad()
        losses.offset_cross_entropy(twin(x), y).mean().backward()
        optimiser.step()
        schedule.step()
    trainers.lipschitz(model, x, y, sampling="uniform", epochs=10)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=1e-6, rtol=0)


@pytest.mark.parametrize("epochs", [1, 2, 3, 4, 10, 32, 257])
def test_one_cycle_is_pytorchs_to_the_last_bit(epochs):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1, momentum=0.9)
    scheduler, ours = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1, max(epochs, 2)), loop.one_cycle(epochs, 3)
    for epoch in range(epochs):
        (group,) = optimiser.param_groups
        assert ours(3 * epoch) == ours(3 * epoch + 2) == (group["lr"], group["momentum"])
        optimiser.step()
        scheduler.step()


def test_the_queue_spends_its_draws_on_wrong_labels(smoke):
    y = smoke.y_train.clone()
    y[:20] = (y[:20] + 1) % 4
    queue, uniform = (
        trainers.lipschitz(
            models.aol_mlp(4, 32, 2, size=12), smoke.x_train, y, sampling=s, epochs=20, batch_size=40
        ).draws
        for s in ("priority", "uniform")
    )
    assert (uniform == 20).all() and queue.sum() == uniform.sum() and queue[:20].float().mean() > 40


def robustness(smoke, **options):
    """The mean of three seeds, since one short run's score swings by 20 points with the processor's rounding."""
    scores = []
    for seed in range(3):
        with seeds.seeded(seed):
            model = models.resnet10(4, 8)
        trainers.adversarial(model, *smoke[:2], updates=80, batch_size=32, seed=seed, **options)
        scores.append(evaluate.robust_accuracy(model, *smoke[2:], eps=0.07, attack="pgd-10"))
    return sum(scores) / 3


@pytest.fixture(scope="module")
def plain(smoke):
    return robustness(smoke, method="madry", eps=0, steps=1)


@pytest.mark.xdist_group("robustness")  # they share the plain models
@pytest.mark.parametrize("options", [{"method": "madry"}, {"method": "trades", "trades_lambda": 6}, {"method": "fast"}])
def test_adversarial_training_buys_robustness(options, smoke, plain):
    steps = None if options["method"] == "fast" else 3
    assert robustness(smoke, eps=0.07, steps=steps, **options) - plain > 0.1


@pytest.mark.parametrize("n", [33, 5, 1])
def test_odd_sizes_train(n, smoke):
    x, y = smoke.x_train[:n], smoke.y_train[:n] % 2
    for model, train in [
        (
            models.cnn13(2, 4),
            lambda m: trainers.adversarial(m, torch.rand(n, 3, 16, 16), y, eps=0.03, steps=1, epochs=1, batch_size=32),
        ),
        (models.aol_mlp(2, 8, 2, size=12), lambda m: trainers.lipschitz(m, x, y, epochs=1, batch_size=32)),
    ]:
        before = copy.deepcopy(next(model.parameters()))
        assert train(model).curves["update"] == [1 + (n > 32)] and not torch.equal(before, next(model.parameters()))


def test_bytes_arrays_and_floats_train_alike(smoke):
    x = (smoke.x_test * 255).round().byte()
    results = []
    for images in (x, x / 255, x.permute(0, 2, 3, 1).numpy()):
        with seeds.seeded(0):
            model = models.cnn13(4, 4)
        results.append(
            trainers.adversarial(model, images, smoke.y_test.numpy(), eps=0.03, steps=1, updates=3, device="cpu").curves
        )
    assert results[0] == results[1] == results[2]


def test_training_leaves_the_callers_random_state_alone(smoke):
    model, before = models.cnn13(4, 4), torch.get_rng_state()
    trainers.adversarial(model, *smoke[2:], eps=0.03, steps=1, updates=2)
    assert torch.equal(before, torch.get_rng_state())


def test_the_labelled_share_of_each_batch_is_fixed_and_held_out_images_are_unseen():
    x, seen = torch.arange(200.0).div(255).view(-1, 1).expand(-1, 2), []

    def spy(batch):
        seen.append((batch[:, 0] * 255).round())
        return batch

    options = {"labelled": 40, "labelled_share": 0.25, "keep_best": True, "batch_size": 16, "augment": spy}
    trainers.adversarial(models.mlp(2, 4), x, torch.arange(200) % 2, eps=0.01, steps=1, updates=40, **options)
    assert {int((batch < 40).sum()) for batch in seen} == {4} and len(torch.cat(seen).unique()) == 196


def test_one_hot_soft_labels_equal_hard_ones_and_averaging_follows_its_formula():
    x, y, start = torch.rand(32, 2), torch.arange(32) % 2, models.mlp(2, 4)

    def train(labels, **options):
        model = copy.deepcopy(start)
        trainers.adversarial(model, x, labels, eps=0.01, steps=1, updates=1, augment=None, fast=False, **options)
        return model[1].weight

    torch.testing.assert_close(train(F.one_hot(y).float()), train(y))
    torch.testing.assert_close(train(y, average=0.99), start[1].weight.lerp(train(y), 0.9))


def test_the_fast_recipe_notices_a_collapse_and_keeps_the_best_weights(smoke):
    model, calls = models.resnet10(4, 4), iter(range(1000))

    def sabotage(batch):
        if next(calls) >= 90:
            model[-1].weight.data.zero_()
        return batch

    trained = trainers.adversarial(
        model, *smoke[:2], method="fast", eps=0.03, updates=100, batch_size=32, augment=sabotage
    )
    assert trained.overfitted and evaluate.robust_accuracy(model, *smoke[2:], eps=0.03, attack="pgd-10") > 0.8


def test_divergence_is_an_error(smoke):
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 8), nn.Linear(8, 4))
    with pytest.raises(loop.Diverged):
        trainers.adversarial(model, *smoke[:2], eps=0.03, steps=1, updates=60, lr=1e12)
