"""Run these first on a GPU: python -m pytest tests/test_cuda.py"""

import copy

import pytest
import torch

from rctlib import annotators, attacks, catalogue, evaluate, fastpath, models, trainers
from rctlib.support import checkpoints, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", ["madry", "trades"])
def test_graphed_training_matches_the_plain_path(method, smoke, tmp_path):
    start, scores = models.resnet10(4, 8), []
    for fast in (True, False):
        model = copy.deepcopy(start).cuda()
        trainers.adversarial(model, *smoke[:2], method=method, eps=0.04, steps=3, updates=150, fast=fast)
        scores.append(evaluate.robust_accuracy(model, *smoke[2:], eps=0.04, fast=fast))
    assert min(scores) > 0.7 and abs(scores[0] - scores[1]) < 0.15
    weights.save(tmp_path / "w", weights.of(torch.compile(model)))
    start.load_state_dict(weights.load(tmp_path / "w")[0], strict=True)


@pytest.mark.parametrize("network", ["cnn13", "resnet10"])
def test_compiled_gradients_match_the_plain_path(network, smoke):
    start, x, found = models.build(network, 4, 16).cuda(), smoke.x_train[:64].cuda(), []
    for fast in (True, False):
        f = fastpath.Runner(copy.deepcopy(start), x, training=True, updates=10**9, fast=fast)
        with f.frozen() as target:
            by_input = attacks.gradient(target, lambda z: z[:, 0], f.prepare(x))[0]
        found.append((by_input, torch.autograd.grad(f(x).square().mean(), f.model[1].weight)[0]))
    assert all(torch.cosine_similarity(a.flatten(), b.flatten(), 0) > 0.9 for a, b in zip(*found, strict=True))


@pytest.mark.parametrize("method", catalogue.ANNOTATORS[:5])
def test_annotators_learn_across_a_pause(method, smoke, tmp_path):
    x, y = smoke[:2]
    stops = iter([False] * 20 + [True])
    with pytest.raises(checkpoints.Paused), checkpoints.Job(tmp_path, lambda _: next(stops)):
        annotators.annotate(method, x[:40], y[:40], x[40:], updates=90, width=8)
    with checkpoints.Job(tmp_path):
        labels = annotators.annotate(method, x[:40], y[:40], x[40:], updates=90, width=8).labels
    assert (labels == y[40:]).float().mean() > 0.9


@pytest.mark.parametrize("sampling", ["priority", "uniform"])
def test_lipschitz_training_matches_the_cpu(sampling, smoke):
    scores = []
    for device in ("cuda", "cpu"):
        model = models.aol_mlp(4, 32, 3, size=12)
        trainers.lipschitz(model, *smoke[:2], sampling=sampling, epochs=30, batch_size=64, device=device)
        scores.append(evaluate.certified_radii(model.to(device), *smoke[2:]).mean())
    assert scores[0] == pytest.approx(scores[1], abs=0.05)


def test_attacks_match_the_cpu(robust_model, eps, smoke):
    on_gpu = copy.deepcopy(robust_model).cuda()
    assert attacks.pgd(on_gpu, *smoke[2:], eps=eps, restarts=2).device == smoke.x_test.device
    gpu, cpu = (evaluate.robust_accuracy(model, *smoke[:2], eps=eps) for model in (on_gpu, robust_model))
    assert gpu == pytest.approx(cpu, abs=0.05)


def test_the_speedrun_matches_the_cpu(eps, smoke):
    scores = []
    for device in ("cuda", "cpu"):
        model = trainers.speedrun(*smoke[:2], eps=eps, updates=100, device=device).model
        scores.append(evaluate.robust_accuracy(model, *smoke[2:], eps=eps))
    assert min(scores) > 0.7 and abs(scores[0] - scores[1]) < 0.15


def test_adamw_learns(eps, smoke):
    model = trainers.speedrun(*smoke[:2], eps=eps, updates=100, optimiser="muon-adam", lr=0.01, device="cuda").model
    assert evaluate.robust_accuracy(model, *smoke[2:], eps=eps) > 0.7
