import copy
import csv
import json
import shutil

import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

from rctlib import data, evaluate, own, trainers
from rctlib.support import checkpoints

CLASSES = ["007", "<b>&co", "=1+1", "naïve"]
QUICK = {"annotator": "fixmatch", "profile": "smoke"}


def test_from_folder_to_report(rct, tmp_path):
    x, y, *_ = data.load("smoke")
    for i in range(200):
        path = tmp_path / (f"labeled/{CLASSES[y[i]]}" if i < 80 else "unlabeled") / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[i].permute(1, 2, 0).numpy()).save(path)
    small = ("--size", 12, "--profile", "smoke", "--annotator", "fixmatch", "--label-updates", 60)

    assert "Annotator: fixmatch. Accuracy on held-out labels" in rct("label", ".", *small, cwd=tmp_path).stdout
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines()))
    right = [row["label"].lstrip("'") == CLASSES[y[int(row["path"][10:-4])]] for row in rows]
    assert len(rows) == 120 and sum(right) > 108
    assert "already exists" in rct("label", ".", *small, cwd=tmp_path, check=False).stderr

    assert (
        "labels 120 of them"
        in rct("train", ".", "--labels", "labels.csv", "--out", "m", "--updates", 150, *small, cwd=tmp_path).stdout
    )
    report = (tmp_path / "m" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;co" in report and "<b>&co" not in report
    assert evaluate.accuracy(own.load(tmp_path / "m"), x[200:], y[200:]) > 0.7

    shutil.rmtree(tmp_path / "labeled" / CLASSES[0])  # classes are matched by name, not by position
    scored = rct("evaluate", "m", "labeled", "--images", 8, cwd=tmp_path).stdout
    assert float(scored.split("%")[0].split()[-1]) > 60 and "8 images, strong" in scored
    assert "does not know 0, 1, 2, 3" in rct("evaluate", "m", "smoke", cwd=tmp_path, check=False).stderr


def test_tensors_arrays_and_data_sets_give_the_same_labels(smoke):
    x, y = smoke.x_train[:90], smoke.y_train[:90]
    arrays = (x * 255).round().byte().permute(0, 2, 3, 1).numpy()
    pictures = [(Image.fromarray(image), int(label)) for image, label in zip(arrays, y, strict=True)]
    inputs = [
        ((x[:40], y[:40]), x[40:]),
        ((arrays[:40], y[:40].numpy()), arrays[40:]),
        (TensorDataset(x[:40], y[:40]), TensorDataset(x[40:], y[40:])),
        (pictures[:40], pictures[40:]),
    ]
    first, *others = (own.label(*pair, **QUICK, label_updates=4).probabilities for pair in inputs)
    assert all(torch.allclose(first, other, atol=1e-2 * torch.cuda.is_available()) for other in others)


def test_a_users_module_with_two_uneven_classes(smoke, tmp_path):
    model, y = nn.Sequential(nn.Flatten(), nn.Linear(432, 2)), (smoke.y_train == 0).long()
    before = copy.deepcopy(model)
    result = own.train((smoke.x_train[:80], y[:80]), smoke.x_train[80:], model=model, out=tmp_path / "m", **QUICK)
    assert torch.equal(model[1].weight, before[1].weight) and result.report.count("<figure>") == 24
    assert torch.equal(own.load(tmp_path / "m", before)[1].weight, result.model[1].weight)
    with pytest.raises(ValueError, match="your own module"):
        own.load(tmp_path / "m")
    with pytest.raises(FileExistsError):
        own.train((smoke.x_train, y), out=tmp_path / "m")


def test_held_out_images_are_not_trained_on_even_if_the_pool_repeats_them(smoke, monkeypatch):
    seen, adversarial = [], trainers.adversarial
    monkeypatch.setattr(
        trainers, "adversarial", lambda model, x, *a, **k: seen.append(x) or adversarial(model, x, *a, **k)
    )
    result = own.train(smoke[2:], smoke.x_test, **QUICK)
    assert len(seen[0].unique(dim=0)) == 64 - result.description["images"]["held_out"] < 64


@pytest.mark.skipif(torch.cuda.is_available(), reason="bit for bit on a CPU only")
def test_an_interrupted_training_goes_on(smoke, store, monkeypatch):
    expected = own.train(smoke[2:], smoke.x_train, **QUICK)
    steps, sitting = iter(range(10**6)), checkpoints.Job
    monkeypatch.setattr(checkpoints, "Job", lambda folder: sitting(folder, lambda _: next(steps) % 45 == 44))
    with pytest.raises(checkpoints.Paused):
        own.train(smoke[2:], smoke.x_train, **QUICK)
    result = own.train(smoke[2:], smoke.x_train, **QUICK)
    assert result.report == expected.report and not list(store.root.glob("checkpoints/*"))


def test_a_version_1_model_opens_whole(fixtures, smoke, tmp_path):
    expected = json.loads((fixtures / "v1" / "logits.json").read_text())
    torch.testing.assert_close(
        own.load(fixtures / "v1" / "model")(smoke.x_test[:2]), torch.tensor(expected), atol=1e-4, rtol=0
    )
    folder = shutil.copytree(fixtures / "v1" / "model", tmp_path / "m")
    (folder / "model.json").write_text('{"format": 2}')
    with pytest.raises(ValueError, match="format 2"):
        own.load(folder)
