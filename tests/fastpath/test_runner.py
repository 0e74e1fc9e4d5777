import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from rctlib import attacks, evaluate, losses, models
from rctlib.fastpath import Runner
from rctlib.support import hardware, weights


@pytest.fixture(params=[False, True], ids=["fp32", "bf16"])
def bf16(request, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: request.param)
    return request.param


def cosine(a, b):
    return F.cosine_similarity(*(torch.cat([t.flatten() for t in side]) for side in (a, b)), dim=0)


@pytest.mark.parametrize("network", ["cnn13", "resnet10"])
def test_folding_gives_the_eval_mode_function(network, smoke, bf16):
    model, (x, y) = models.build(network, 4, 8, dropout=0.5), smoke[2:]
    for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
        nn.init.uniform_(norm.weight, -1.5, 1.5), nn.init.normal_(norm.bias, std=0.2)
        norm.momentum = 1
    model(x)
    runner = Runner(model, x)
    with runner.frozen() as f:
        grad, _, logits = attacks.gradient(f, attacks.cross_entropy(y), runner.prepare(x))
    plain_grad, _, plain_logits = attacks.gradient(model.eval(), attacks.cross_entropy(y), x)
    assert runner.foldable and runner.bf16 == bf16 and grad.dtype == logits.dtype == torch.float32
    torch.testing.assert_close(logits, plain_logits, atol=0.05 if bf16 else 1e-4, rtol=0)
    assert cosine([grad], [plain_grad]) > (0.9 if bf16 else 0.9999)
    torch.testing.assert_close(runner.logits(x), plain_logits, atol=1e-5, rtol=0)


@pytest.mark.parametrize("network", ["cnn13", "resnet10", "aol"])
def test_training_gradients_agree_with_plain_fp32(network, smoke, bf16):
    model = models.aol_mlp(4, 64, 4, size=12) if network == "aol" else models.build(network, 4, 8)
    for p in model.parameters():
        p.data += 0.02 * torch.randn_like(p)
    fast, plain = (
        torch.autograd.grad(losses.offset_cross_entropy(f(smoke.x_test), smoke.y_test).mean(), list(model.parameters()))
        for f in (Runner(model, smoke.x_test, training=True), model)
    )
    assert cosine(fast, plain) > (0.95 if bf16 else 0.9999)


@pytest.mark.parametrize("width", [4, 12, 16])
def test_a_narrow_strided_shortcut_is_kept_from_the_kernel_that_overruns(width, smoke, bf16):
    model = models.resnet10(4, width)
    runner = Runner(model, smoke.x_test, training=True)
    assert runner.channels_last == (width == 16) and Runner(model, smoke.x_test).channels_last
    shortcut = model[6].shortcut[0].weight
    fast, plain = (
        torch.autograd.grad(F.cross_entropy(f(smoke.x_test), smoke.y_test), shortcut) for f in (runner, model)
    )
    assert cosine(fast, plain) > (0.95 if bf16 else 0.9999)


def test_a_compiled_aol_network_has_the_same_gradients(smoke):
    model = models.aol_mlp(4, 32, 2, size=12)
    for p in model.parameters():
        p.data += 0.05 * torch.randn_like(p)
    compiled, plain = (
        torch.autograd.grad(f(smoke.x_test).square().mean(), list(model.parameters()))
        for f in (torch.compile(model, backend="aot_eager"), model)
    )
    torch.testing.assert_close(compiled, plain)


def test_fast_and_plain_evaluation_agree(robust_model, eps, smoke, bf16):
    fast, plain = (
        evaluate.robust_images(robust_model, *smoke[:2], eps=eps, attack="pgd-10", fast=f) for f in (True, False)
    )
    assert 0.1 < plain.float().mean() < 0.9 and abs(int(fast.sum() - plain.sum())) <= 8


class Awkward(nn.Module):
    """Fails on channels-last input, and has no bf16 kernel."""

    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, 4, 3), nn.Linear(400, 4)

    def forward(self, x):
        flat = self.conv(x).view(len(x), -1)
        return self.out(flat + torch.from_numpy(flat.detach().numpy() * 0))


def test_a_users_module_gets_only_what_is_safe(smoke, bf16):
    awkward = Runner(Awkward(), smoke.x_test, training=True)
    assert not (awkward.channels_last or awkward.bf16) and awkward(smoke.x_test).shape == (64, 4)
    easy = nn.Sequential(nn.Conv2d(3, 4, 12), nn.Flatten())
    training, attacked = Runner(easy, smoke.x_test, training=True), Runner(easy, smoke.x_test)
    assert training.channels_last and training.bf16 == bf16 and not attacked.bf16


def test_a_hooked_network_is_not_folded(smoke):
    model = models.cnn13(4, 4)
    model[2].register_forward_hook(lambda module, inputs, output: output * 2)
    assert not Runner(model, smoke.x_test).foldable


@pytest.mark.parametrize("wrap", [torch.compile, nn.DataParallel])
def test_weights_of_a_wrapped_model_load_into_a_plain_one(wrap, robust_model, tmp_path):
    weights.save(tmp_path / "w", weights.of(wrap(robust_model)))
    plain = models.cnn13(4, 8)
    plain.load_state_dict(weights.load(tmp_path / "w")[0], strict=True)
    torch.testing.assert_close(plain.state_dict(), robust_model.cpu().state_dict(), atol=0, rtol=0)


class Layouts(TorchDispatchMode):
    """The strides that reach each strided 1×1 convolution."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.convolution.default and args[1].shape[2:] == (1, 1):
            self.seen += [t.stride() == torch.empty(t.shape).stride() for t in args[:2]]
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_guard_holds_for_a_module_that_is_already_channels_last(wrapped, smoke):
    plain = models.resnet10(4, 4)
    model = copy.deepcopy(plain).to(memory_format=torch.channels_last)
    runner = Runner(nn.Sequential(nn.Identity(), model) if wrapped else model, smoke.x_test, training=True, fast=False)
    with Layouts() as layouts:
        logits = runner(smoke.x_test)
    assert layouts.seen[:4] == [True] * 4  # of the two shortcuts with fewer than 16 channels
    found, expected = (
        torch.autograd.grad(F.cross_entropy(z, smoke.y_test), m[6].shortcut[0].weight)
        for z, m in ((logits, model), (plain(smoke.x_test), plain))
    )
    assert cosine(found, expected) > 0.9999


def test_a_network_with_silu_is_folded(smoke):
    def layer(inputs):
        return nn.Sequential(nn.Conv2d(inputs, 4, 3, padding=1), nn.BatchNorm2d(4), nn.SiLU())

    model = nn.Sequential(layer(3), models.Residual(layer(4), nn.Sequential()), models.GlobalMean(), nn.Linear(4, 4))
    runner = Runner(model, smoke.x_test)
    with runner.frozen() as f:
        torch.testing.assert_close(f(smoke.x_test), model(smoke.x_test), atol=0.05 if runner.bf16 else 1e-5, rtol=0)
    assert runner.ours and runner.foldable


def test_training_a_module_that_changes_its_input_leaves_the_images_alone(smoke):
    model, x = nn.Sequential(nn.SiLU(inplace=True), *models.cnn13(4, 4)), smoke.x_test.clone()
    runner = Runner(model, x, training=True)
    runner(x).square().sum().backward()
    assert torch.equal(x, smoke.x_test) and model[2].weight.grad.any()


def test_probabilities_are_trained_as_logits(smoke):
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 4))
    logits = Runner(nn.Sequential(model, nn.Softmax(1)), smoke.x_test, training=True, fast=False)(smoke.x_test)
    torch.testing.assert_close(logits, model(smoke.x_test).log_softmax(1))


def test_the_gpu_batch_follows_the_images_the_card_and_the_model(monkeypatch):
    def batch(gigabytes, size, model=None):
        monkeypatch.setattr(hardware, "gpu_memory", lambda device: gigabytes * 2**30)
        return Runner(model or models.resnet10(4, 2), torch.rand(2, 3, size, size)).chunk

    assert (batch(80, 32), batch(80, 224), batch(8, 32), batch(1, 400)) == (1024, 64, 256, 1)
    enlarging = nn.Sequential(nn.Upsample(256), *models.resnet10(4, 16))
    assert batch(80, 12, enlarging) < batch(80, 12) == 1024


def test_chunks_cover_any_number_of_images_in_few_sizes_and_repeat_fewer_than_they_hold():
    runner, sizes = Runner(models.swift(4, 2), torch.rand(2, 3, 32, 32)), set()
    for n in range(1, 2 * runner.chunk):
        index = torch.cat(chunks := runner.chunks(n))
        assert index[:n].tolist() == list(range(n)) and (index[n:] == n - 1).all() and len(index) < 2 * n
        sizes |= set(map(len, chunks))
    assert len(sizes) <= 13
