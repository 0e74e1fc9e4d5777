import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset

from rctlib import evaluate, models

X = torch.randint(256, (20, 3, 6, 8), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
ARRAY, Y = X.permute(0, 2, 3, 1).contiguous().numpy(), torch.arange(20) % 4


def network(channels=3):
    model = nn.Sequential(nn.Conv2d(channels, 4, (6, 8)), nn.Flatten())
    model[0].bias.data = -0.5 * model[0].weight.detach().sum((1, 2, 3))
    return model


FORMS = {
    "data set": lambda: (Subset(TensorDataset(X / 255, Y), range(20)),),
    "loader": lambda: (DataLoader(TensorDataset(X, Y, 19 - torch.arange(20)), batch_size=7),),
    "loader of items": lambda: (DataLoader(TensorDataset(X, Y), batch_size=None),),
    "batches": lambda: (zip(X.split(7), Y.split(7), strict=True),),
    "unlabelled data set": lambda: (TensorDataset(X), Y.tolist()),
    "pair": lambda: ((ARRAY, Y.numpy()),),
    "third field": lambda: ([(Image.fromarray(a), int(k), "name") for a, k in zip(ARRAY, Y, strict=True)],),
    "dicts": lambda: ([{"image": a, "label": k} for a, k in zip(ARRAY, Y.numpy(), strict=True)],),
    "lists": lambda: ((X / 255).tolist(), pd.Series(Y.numpy())),
    "negative strides": lambda: (ARRAY[..., ::-1].copy()[..., ::-1], Y.numpy()[::-1].copy()[::-1]),
    "read-only, column": lambda: (np.broadcast_to(ARRAY / 255, ARRAY.shape), Y.numpy()[:, None].astype(np.uint16)),
    "16 bits, one-hot": lambda: ((ARRAY.astype(np.uint16) * 257).astype(">u2"), np.eye(4)[Y]),
    "channels last": lambda: (torch.from_numpy(ARRAY), torch.eye(4, dtype=torch.bool)[Y]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_data_as_people_hold_it_gives_the_same_verdicts(form):
    model, options = network(), {"eps": 1 / 255, "attack": "pgd-2"}
    expected = evaluate.robust_images(model, X, Y, **options)
    assert expected.any() and torch.equal(evaluate.robust_images(model, *FORMS[form](), **options), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_images_reach_a_module_with_its_own_channels(channels):
    model, grey = network(channels), ARRAY[..., 0]
    expected = model(X[:, :1].expand(-1, channels, -1, -1) / 255)
    pictures = [Image.fromarray(a).convert("RGB" if i % 2 else "L") for i, a in enumerate(grey)]
    for x in (grey, grey[..., None], X[:, 0], X[:, :1], pictures):
        torch.testing.assert_close(evaluate.predict(model, x), expected)


def test_colour_reaches_a_grey_module_as_a_viewer_would_convert_it():
    model, pictures = network(1), [Image.fromarray(a).convert("L") for a in ARRAY]
    torch.testing.assert_close(evaluate.predict(model, X), evaluate.predict(model, pictures), atol=0.005, rtol=0)


def test_images_are_brought_to_the_size_that_a_module_names():
    model, mixed = network(), [X[0], X[1].repeat_interleave(2, 1).repeat_interleave(2, 2)]
    with pytest.raises(ValueError, match="differ in size.*image_size"):
        evaluate.predict(model, mixed)
    with pytest.raises(ValueError, match=r"fails on images of shape \(3, 4, 4\)"):
        evaluate.predict(model, X[:, :, :4, :4])
    model.image_size = (6, 8)
    torch.testing.assert_close(evaluate.predict(model, mixed), model(X[:2] / 255))
    torch.testing.assert_close(evaluate.predict(model, mixed[1][None]), model(X[1:2] / 255))
    assert evaluate.predict(nn.Sequential(model, nn.Softmax(1)), mixed).shape == (2, 4)
    resizing = nn.Sequential(nn.Upsample((6, 8), mode="bilinear"), model)
    torch.testing.assert_close(evaluate.predict(resizing, X[:, :, :4, :4]), resizing(X[:, :, :4, :4] / 255))


def test_our_networks_take_grey_images():
    model, grey = models.aol_mlp(4, 8, 2, size=6), X[:, :1, :, :6]
    torch.testing.assert_close(evaluate.predict(model, grey), model(grey.expand(-1, 3, -1, -1) / 255))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((X,), "no labels"),
        (([], []), "batch|no images"),
        ((X, ["cat"] * 20), "must hold numbers"),
        ((X, torch.full((20, 4), 0.25)), "one label for each"),
        ((TensorDataset(X / 255 - 0.5, Y),), "normalisation"),
        ((DataLoader(TensorDataset(X), shuffle=True), Y), "shuffles"),
    ],
)
def test_what_cannot_be_right_is_refused_by_its_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate.accuracy(network(), *given)


def test_one_class_is_named_however_uneven_the_classes():
    y, index = (torch.arange(204) >= 200).long(), torch.arange(204)
    assert evaluate.collapsed(0 * y, y) and evaluate.collapsed((index < 6).long(), y)
    assert not evaluate.collapsed(y, y) and not evaluate.collapsed((index >= 201).long(), y)
