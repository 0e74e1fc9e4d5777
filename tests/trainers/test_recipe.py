import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rctlib import evaluate, loop, models, own, trainers
from rctlib.runs import artefacts, worker
from rctlib.runs.compute import parts
from rctlib.runs.profiles import SMOKE
from rctlib.support import checkpoints, seeds


@pytest.fixture
def narrow():
    with seeds.seeded(0):
        return models.swift(4, 8)


def test_it_buys_robustness(narrow, smoke):
    def robust(eps):
        model = trainers.speedrun(*smoke[:2], eps=eps, updates=80, batch_size=32, model=copy.deepcopy(narrow)).model
        return evaluate.robust_accuracy(model, *smoke[2:], eps=0.09, attack="pgd-10")

    assert robust(0.09) > robust(0) + 0.05


@pytest.mark.parametrize("shape", [(8, 8), (12, 20), (33, 17)])
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_it_builds_a_network_for_any_shape_and_classes(shape, norm):
    x, y = torch.rand(6, 3, *shape), torch.arange(6) % 3
    trained = trainers.speedrun(x, y, eps=0.03, updates=2, norm=norm)
    assert trained.model(x).shape == (6, 3) and not trained.overfitted


def test_more_updates_never_pick_a_smaller_network():
    sizes = [trainers.network_for(updates)[1] for updates in (1, 1000, 3000, 10_000, 10**5, 10**7)]
    assert sizes == sorted(sizes) and sizes[0] < sizes[-1]


def test_a_module_without_convolutions_trains_too(smoke):
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 4))
    trainers.speedrun(*smoke[:2], eps=0.01, updates=60, model=model, lr=0.01)
    assert evaluate.accuracy(model, *smoke[2:]) > 0.8


def ordinary(kind):
    """Networks as people write them, with a flattened head."""
    with seeds.seeded(0):
        norm = nn.BatchNorm2d(16) if kind == "batch norm" else nn.Identity()
        body = [nn.Conv2d(3, 16, 3, 2, 1), norm, nn.ReLU(), nn.Conv2d(16, 48, 3, 2, 1), nn.ReLU()]
        head = [nn.Flatten(), nn.Linear(432, 64), nn.ReLU(), nn.Linear(64, 4)]
        model = nn.Sequential(*(head if kind in ("dense", "fp16") else body + head))
    return model.half() if kind == "fp16" else model


@pytest.mark.parametrize("kind", ["dense", "fp16", "convolutions", "batch norm"])
def test_an_ordinary_network_does_not_collapse(kind, smoke):
    model = trainers.speedrun(*smoke[:2], eps=0.06, updates=150, batch_size=32, model=ordinary(kind)).model
    assert evaluate.robust_accuracy(model, *smoke[2:], eps=0.06, attack="pgd-10") > 0.7


def test_an_ordinary_network_labels_a_pool(smoke):
    x, y = smoke[:2]
    found = own.label((x[:80], y[:80]), x[80:], model=ordinary("dense"), annotator="fixmatch", label_updates=100)
    assert (found.labels == y[80:]).float().mean() > 0.9


def test_adam_is_pytorch_s(smoke):
    ours, theirs, x, y = ordinary("dense"), ordinary("dense"), smoke.x_train[:16] / 255, smoke.y_train[:16]
    schedule = loop.Optimisation(updates=5, lr=0.01, weight_decay=0.1, optimiser="muon-adam").schedule()
    loop.fit(ours, lambda _: (), lambda: F.cross_entropy(ours(x), y), schedule, title="", seed=0, measure_every=5)
    optimiser = torch.optim.AdamW(theirs.parameters(), betas=(0.9, 0.99), weight_decay=0.1)
    for step in range(5):
        optimiser.param_groups[0]["lr"] = 0.01 * schedule.shape(step)[0]
        optimiser.zero_grad()
        F.cross_entropy(theirs(x), y).backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("ours", [True, False])
def test_it_resumes_bit_for_bit(ours, narrow, smoke, tmp_path):
    def train():
        model = copy.deepcopy(narrow) if ours else ordinary("batch norm")
        return trainers.speedrun(*smoke[:2], eps=0.03, updates=8, batch_size=16, model=model, device="cpu")

    stops = iter([False] * 3 + [True])
    with pytest.raises(checkpoints.Paused), checkpoints.Job(tmp_path, lambda _: next(stops)):
        train()
    with checkpoints.Job(tmp_path):
        resumed = train()
    torch.testing.assert_close(resumed.model.state_dict(), train().model.state_dict(), atol=0, rtol=0)


def test_it_notices_a_collapse_and_keeps_the_weights_from_before(narrow, smoke):
    calls = iter(range(1000))

    def sabotage(batch):
        if next(calls) >= 250:
            narrow[-1].weight.data.zero_()
            narrow[-1].bias.data.copy_(torch.tensor([100, 0, 0, 0]))
        return batch

    options = {"batch_size": 16, "augment": sabotage, "average": 0}
    trained = trainers.speedrun(*smoke[:2], eps=0.03, updates=260, model=narrow, **options)
    assert trained.overfitted and evaluate.robust_accuracy(narrow, *smoke[2:], eps=0.03, attack="pgd-10") > 0.8


def test_balance_draws_a_rare_class_as_often_as_a_common_one():
    x, drawn = torch.arange(100.0).div(255).view(-1, 1).expand(-1, 2), []
    options = {"batch_size": 49, "balance": True, "augment": lambda batch: drawn.append(batch[:, 0] * 255) or batch}
    trainers.adversarial(models.mlp(2, 4), x, (torch.arange(100) < 2).long(), eps=0.01, steps=1, updates=4, **options)
    assert (torch.cat(drawn) < 1.5).sum() == 98 and len(torch.cat(drawn).unique()) == 100


def test_a_stored_run_is_what_the_function_trains(store):
    run = SMOKE.speedrun("cifar", 16)
    worker.drain(lambda: [run], store)
    (x, y), (x_pool, y_pool), _ = parts(run)
    with seeds.seeded(0, "network"):
        model = models.swift(4, run.width)
    trainers.speedrun(torch.cat([x, x_pool]), torch.cat([y, y_pool]), eps=8 / 255, updates=16, model=model)
    torch.testing.assert_close(model.state_dict(), artefacts.load_model(store, run).state_dict())


def test_a_radius_that_covers_every_image_is_refused(smoke):
    with pytest.raises(ValueError, match="1/255"):
        trainers.speedrun(*smoke[:2], eps=1)


@pytest.mark.parametrize("soft", [False, True])
def test_focus_weighs_each_image_by_its_label_s_probability(soft):
    x, y, gradients = torch.rand(5, 2), torch.arange(5) % 2, []
    for focus in (0, 4):
        with seeds.seeded(0):
            model = nn.Linear(2, 2)
        seen = []
        model.register_forward_hook(lambda _, __, logits, seen=seen: seen.append(logits))
        loss = trainers.Speedrun(focus=focus).loss(model, x, torch.eye(2)[y] if soft else y, trainers.Threat(0, 1, 0))
        gradients.append(torch.autograd.grad(loss, seen[-1])[0])
    p = model(x).softmax(1).gather(1, y[:, None])
    torch.testing.assert_close(gradients[1], gradients[0] * (1 + 4 * p) / 2)
