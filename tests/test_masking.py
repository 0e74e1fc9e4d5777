import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from rctlib import masking


class Before(nn.Module):
    def __init__(self, function, model):
        super().__init__()
        self.function, self.model = function, model

    def forward(self, x):
        return self.model(self.function(x))


def test_true_gradients_show_no_sign(robust_model, eps, smoke):
    images = TensorDataset(smoke.x_test[:24], smoke.y_test[:24])
    assert masking.check(robust_model, images, eps=eps, queries=60).signs == []


@pytest.mark.parametrize("mask", [lambda x: (x * 255).round() / 255, torch.detach], ids=["round", "detach"])
def test_masked_gradients_are_noticed(robust_model, smoke, mask):
    signs = masking.check(Before(mask, robust_model), smoke.x_test[:24], smoke.y_test[:24], eps=0.16, queries=100).signs
    assert "a black-box attack beats a white-box one" in signs


def test_each_sign_of_masking_has_its_cause():
    assert masking.Report(many_steps=0.5, one_step=0.3, black_box=0.6, unbounded=0).signs == ["one step beats many"]
    assert masking.Report(0.5, 0.6, 0.6, unbounded=0.1).signs == ["a large ε does not reach zero"]
