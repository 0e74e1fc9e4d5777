import pytest
import torch

from rctlib import data, evaluate, masking, shipped
from rctlib.runs import outcomes
from rctlib.support import files


def test_it_loads_with_no_data_and_writes_nothing(store):
    model = shipped.robust_model()
    assert not model.training and model(torch.rand(2, 3, 32, 32)).shape == (2, 10) and not store.root.exists()


@pytest.mark.skipif(not (files.data_folder() / "cifar-10-batches-py").exists(), reason="needs CIFAR-10")
def test_it_scores_as_recorded_and_masks_no_gradient(store):
    model, (*_, x, y) = shipped.robust_model(), data.load("cifar10")
    right = evaluate.predict(model, x[:1000]).argmax(1) == y[:1000]
    assert (right.numpy() != outcomes.load(store, shipped.RUN)["accuracy"][:1000]).sum() <= 1
    report = masking.check(model, x[:32], y[:32], eps=8 / 255, queries=50)
    assert report.signs == [] and report.many_steps > 0.25
