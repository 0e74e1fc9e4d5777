import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.spatial.distance import cityblock, jensenshannon

from rctlib import losses


@given(st.integers(0, 999), st.integers(2, 12), st.floats(0.1, 10))
def test_divergences_match_scipy(seed, classes, scale):
    a, b = np.random.RandomState(seed).randn(2, 5, classes) * scale
    p, q = special.softmax(a, 1), special.softmax(b, 1)
    a, b = torch.tensor(a), torch.tensor(b)
    assert losses.kl_divergence(a, b).numpy() == pytest.approx(special.rel_entr(p, q).sum(1), abs=1e-9)
    assert losses.js_divergence(a, b).numpy() == pytest.approx(jensenshannon(p, q, axis=1) ** 2, abs=1e-9)
    assert losses.soft_cross_entropy(a, b).numpy() == pytest.approx(-special.xlogy(p, q).sum(1), abs=1e-9)
    assert losses.total_variation(a, b).tolist() == pytest.approx([cityblock(*r) / 2 for r in zip(p, q, strict=True)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("divergence", "expected"), [(losses.kl_divergence, 400), (losses.js_divergence, math.log(2))])
def test_saturated_logits_give_finite_values_and_gradients(divergence, expected, dtype):
    a, b = (torch.tensor([row], dtype=dtype, requires_grad=True) for row in ([200, -200, 0], [-200, 200, 0]))
    value = divergence(a, b)
    assert value.item() == pytest.approx(expected)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(value, [a, b]))


@pytest.mark.parametrize("constant", [0, 50, -50])
def test_margin_with_negative_logits(constant):
    logits = torch.tensor([[-1.0, -2, -3]] * 2) + constant
    assert losses.margin(logits, torch.tensor([0, 2])).tolist() == [1, -2]


def test_offset_cross_entropy_and_its_gradient_match_the_equation():
    scores, y = torch.randn(6, 4, dtype=torch.float64, requires_grad=True), torch.arange(6) % 4
    onehot = np.eye(4)[y]
    z = (scores.detach().numpy() - math.sqrt(2) * onehot) / 0.25
    value = losses.offset_cross_entropy(scores, y)
    assert value.detach().numpy() == pytest.approx(0.25 * (special.logsumexp(z, 1) - (z * onehot).sum(1)))
    assert torch.autograd.grad(value.sum(), scores)[0].numpy() == pytest.approx(special.softmax(z, 1) - onehot)
