import numpy as np
import pytest
import torch
from scipy.fft import dctn
from torch.utils.flop_counter import FlopCounterMode

from rctlib import models
from rctlib.models import aol


@pytest.mark.parametrize(("build", "parameters", "macs"), [(models.cnn13, 3.12, 731), (models.resnet10, 4.90, 253)])
def test_full_width_sizes(build, parameters, macs):
    model = build().eval()
    with FlopCounterMode(display=False) as counter:
        assert model(torch.rand(1, 3, 32, 32)).shape == (1, 10)
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(parameters, abs=0.005)
    assert counter.get_total_flops() / 2e6 == pytest.approx(macs, abs=0.6)


@pytest.mark.parametrize("scale", [0, 1e-5, 1, 1e5])
def test_aol_spectral_norm_is_at_most_one(scale):
    layer = aol.AOLLinear(24)
    for weight in (torch.randn(24, 24), torch.eye(24), torch.ones(24, 24)):
        layer.weight.data = weight * scale
        matrix = layer(torch.eye(24))
        assert matrix.isfinite().all() and torch.autograd.grad(matrix.sum(), layer.weight)[0].isfinite().all()
        assert np.linalg.svd(matrix.detach().double().numpy(), compute_uv=False)[0] <= 1 + 1e-6


def test_aol_mlp_and_its_gradients_match_a_transcription():
    model = models.aol_mlp(4, 432, 3, size=12).double()
    for p in model.parameters():
        p.data += 0.05 * torch.randn_like(p)
    x = torch.rand(5, 3, 12, 12, dtype=torch.float64)
    h = (x - model.mean).flatten(1)
    for depth, w in enumerate(model.parameters()):
        if depth:
            h = h.view(5, -1, 2).sort(descending=True).values.flatten(1)
        h = h @ (w / ((w.T @ w).abs().sum(0) + 1e-6).sqrt()).T
    ours, expected = model(x), h[:, :4]
    torch.testing.assert_close(ours, expected)
    gradients = (torch.autograd.grad(out.sin().sum(), list(model.parameters())) for out in (ours, expected))
    torch.testing.assert_close(*gradients)


def test_narrow_projection_is_orthonormal_and_is_scipys_dct():
    basis, image = aol.dct_basis(256, 32).double(), torch.rand(3, 32, 32, dtype=torch.float64)
    torch.testing.assert_close(basis @ basis.T, torch.eye(256).double(), atol=1e-6, rtol=0)
    lowest = dctn(image.numpy(), axes=(1, 2), norm="ortho")[:, [0, 0, 1, 1], [0, 1, 0, 1]].T.flatten()
    assert (basis @ image.flatten())[:12].numpy() == pytest.approx(lowest, abs=1e-5)


@pytest.mark.parametrize("width", [255, 8, 4096])
def test_an_impossible_aol_width_is_refused(width):
    with pytest.raises(ValueError, match="width"):
        models.aol_mlp(10, width)
