import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from torch.nn import functional as F

from rctlib import augment, data


def test_svhn_zero_is_stored_as_ten(tmp_path):
    x = np.random.RandomState(0).randint(256, size=(32, 32, 3, 3), dtype=np.uint8)
    savemat(tmp_path / "d.mat", {"X": x, "y": np.array([[10], [1], [9]], np.uint8)})
    images, labels = data.read_svhn(tmp_path / "d.mat")
    assert labels.tolist() == [0, 1, 9] and labels.dtype == torch.int64
    assert images[2, 1, 5, 7] == x[5, 7, 1, 2]


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0, 1), st.integers(0, 99))
def test_split_is_a_stratified_partition(sizes, share, seed):
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    n = max(len(sizes), round(share * len(y)))
    labelled, rest = data.split(y, n, seed=seed)
    assert len(labelled) == n and sorted([*labelled.tolist(), *rest.tolist()]) == list(range(len(y)))
    counts = y[labelled].bincount(minlength=len(sizes))
    assert counts.min() >= 1 and (counts - torch.tensor(sizes) * n / len(y)).abs().max() <= len(sizes)


def test_split_is_the_same_in_every_process_and_release():
    assert data.split(torch.arange(20) % 2, 6, seed=3)[0].tolist() == [6, 10, 1, 17, 2, 19]


@given(st.integers(1, 300), st.floats(0, 1), st.integers(2, 10))
def test_label_noise_is_exact(n, accuracy, classes):
    y = torch.arange(n) % classes
    noisy = data.corrupt(y, accuracy, classes)
    assert (noisy != y).sum() == round((1 - accuracy) * n) and noisy.max() < classes


def test_label_noise_is_uniform_over_the_other_classes():
    counts = data.corrupt(torch.zeros(9000, dtype=torch.long), 0, 10).bincount()
    assert counts[0] == 0 and (counts[1:] - 1000).abs().max() < 120


def test_more_labels_than_images_is_refused():
    with pytest.raises(ValueError, match="only 4 images"):
        data.split(torch.arange(4), 5)


@pytest.mark.parametrize("flip", [False, True])
def test_shift_flip_draws_each_crop_of_the_mirrored_image(flip):
    image = torch.rand(1, 3, 6, 8)
    padded = F.pad(image, (1, 1, 1, 1), "reflect")[0]
    crops = [padded[:, i : i + 6, j : j + 8] for i in range(3) for j in range(3)]
    crops += [crop.flip(2) for crop in crops if flip]
    drawn = augment.ShiftFlip(1, flip)(image.expand(400, -1, -1, -1))
    assert {tuple(d.flatten().tolist()) for d in drawn} == {tuple(c.flatten().tolist()) for c in crops}


def test_strong_views_differ_and_stay_pixels(smoke):
    views = augment.strong(smoke.x_train[:1].expand(64, -1, -1, -1))
    assert 0 <= views.min() <= views.max() <= 1 and len(views.unique(dim=0)) > 55


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder served on loopback, in the place of the data sets' hosts."""
    from torchvision import datasets

    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}"
        savemat(folder / "d.mat", {"X": np.zeros((32, 32, 3, 2), np.uint8), "y": np.array([[10], [3]], np.uint8)})
        entry = [f"{url}/d.mat", "d.mat", hashlib.md5((folder / "d.mat").read_bytes()).hexdigest()]
        monkeypatch.setattr(datasets.SVHN, "split_list", {"train": entry, "test": entry, "extra": entry})
        monkeypatch.setattr(datasets.CIFAR10, "url", f"{url}/absent.tar.gz")
        monkeypatch.setenv("RCT_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        httpd.shutdown()


def test_a_data_set_is_downloaded_on_first_use(server):
    x, y, *_ = data.load("svhn")
    assert x.shape == (2, 3, 32, 32) and y.tolist() == [0, 3]


def test_a_partial_data_set_that_cannot_be_downloaded_says_what_to_do(server, tmp_path):
    (folder := tmp_path / "data" / "cifar-10-batches-py").mkdir(parents=True)
    (folder / "data_batch_1").write_bytes(b"cut short")
    with pytest.raises(FileNotFoundError, match="CIFAR-10 is missing or incomplete.*RCT_DATA"):
        data.load("cifar10")


def test_real_cifar(cifar):
    assert cifar.x_train.shape == (50_000, 3, 32, 32) and cifar.y_test.bincount().tolist() == [1000] * 10
    assert cifar.y_train[data.split(cifar.y_train, 4000)[0]].bincount().tolist() == [400] * 10
