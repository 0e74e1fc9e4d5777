import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rctlib import models, muon
from rctlib.support import seeds


@given(st.integers(2, 24), st.integers(2, 24), st.integers(0, 99), st.sampled_from([1e-8, 1.0, 1e8]))
def test_an_update_keeps_its_singular_vectors_and_evens_their_lengths(rows, columns, seed, scale):
    with seeds.seeded(seed):
        u, s, vh = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    matrix = u @ torch.diag(s.clamp(min=s.norm() / 20)) @ vh
    inner = u.T @ muon.orthogonal(scale * matrix).float() @ vh.T
    assert 0.55 < inner.diag().min() <= inner.diag().max() < 1.3
    assert (inner - inner.diag().diag()).abs().max() < 0.15


def test_a_zero_gradient_gives_a_zero_update():
    assert not muon.orthogonal(torch.zeros(3, 5)).any()


def test_only_filters_that_a_batch_norm_follows_are_taken():
    model = nn.Sequential(models.swift(4, 4)[:3], nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Linear(4, 4))
    assert [id(weight) for weight in muon.Muon(model).filters] == [id(model[0][1].weight)]
