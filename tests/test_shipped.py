import pytest
import torch

from rctlib import data, evaluate, masking, shipped
from rctlib.support import files


def test_it_loads_with_no_data_and_writes_nothing(store):
    model = shipped.robust_model()
    assert not model.training and model(torch.rand(2, 3, 32, 32)).shape == (2, 10) and not store.root.exists()


@pytest.mark.skipif(not (files.data_folder() / "cifar-10-batches-py").exists(), reason="needs CIFAR-10")
def test_it_scores_as_recorded_and_masks_no_gradient(store):
    model, (*_, x, y) = shipped.robust_model(), data.load("cifar10")
    assert evaluate.accuracy(model, x, y) == pytest.approx(store.record(shipped.RUN)["metrics"]["accuracy"], abs=1e-3)
    report = masking.check(model, x[:48], y[:48], eps=8 / 255, queries=100)
    assert report.signs == [] and report.many_steps > 0.25
