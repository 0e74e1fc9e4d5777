import pytest
import torch
from torch.nn import functional as F

from rctlib import annotators
from rctlib.annotators import features, pretrained
from rctlib.support import checkpoints, seeds


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A tiny DINOv2 with random weights, in a local folder."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("backbone")
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=154, initializer_range=0.2
    )
    with seeds.seeded(0):
        transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    return str(folder)


def test_it_labels_from_a_local_model(backbone, smoke):
    x, y = smoke[:2]
    result = annotators.annotate("pretrained", x[:40], y[:40], x[40:140], backbone=backbone)
    assert (result.labels == y[40:140]).float().mean() > 0.9
    assert result.probabilities.sum(1).tolist() == pytest.approx([1] * 100, abs=1e-4)


def test_features_are_cached_image_by_image_and_survive_a_pause(backbone, smoke, store, tmp_path):
    x = smoke.x_train[:100]
    with pytest.raises(checkpoints.Paused), checkpoints.Job(tmp_path / "sitting", lambda _: True):
        features.extract([x], backbone, seeds.CPU)
    (first,) = features.extract([x], backbone, seeds.CPU)
    (again,) = features.extract([torch.cat([x.flip(0), x[:1]])], backbone, seeds.CPU)
    assert torch.equal(again, torch.cat([first.flip(0), first[:1]]))
    assert len(list(store.root.glob("features/*/*"))) == 2  # 64 images, then 36, then none


def test_propagation_repairs_a_noisy_prior():
    y = torch.arange(300) % 3
    z, prior = F.one_hot(y) + 0.1 * torch.randn(300, 3), (F.one_hot(y) + torch.randn(300, 3)).softmax(1)
    smoothed = pretrained.propagate(prior, pretrained.nearest(z), 0.9, torch.arange(6), y[:6])
    assert (prior.argmax(1) == y).float().mean() < 0.75 and (smoothed.argmax(1) == y).float().mean() > 0.95
