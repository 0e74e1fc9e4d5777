import copy
import csv
import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from torch import nn

from rctlib import data, evaluate, own, trainers
from rctlib.own import budget, commands, pipeline, saved, variety
from rctlib.support import checkpoints, files

CLASSES = ["007", "<b>&co", "=1+1", "naïve"]
QUICK = {"annotator": "fixmatch", "profile": "smoke"}


def test_from_folder_to_report(rct, tmp_path, capsys):
    x, y, *_ = data.load("smoke")
    for i in range(200):
        path = tmp_path / (f"labeled/{CLASSES[y[i]]}" if i < 80 else "unlabeled") / f"{i}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(x[i].permute(1, 2, 0).numpy()).save(path)
    small = ("--size", 12, "--profile", "smoke", "--annotator", "fixmatch", "--label-updates", 120)

    assert "held-out labels, with every class counting the same" in rct("label", ".", *small, cwd=tmp_path).stdout
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text("utf-8-sig").splitlines()))
    right = [row["label"].lstrip("'") == CLASSES[y[int(row["path"][10:-4])]] for row in rows]
    assert len(rows) == 120 and sum(right) > 108
    with pytest.raises(FileExistsError, match="already exists"):
        own.label(tmp_path, out=tmp_path / "labels.csv")

    said = rct("train", ".", "--labels", "labels.csv", "--out", "m", "--updates", 100, *small, cwd=tmp_path)
    given = sum(bool(row["label"]) for row in rows)  # a few may be taken for strangers
    assert f"labels {given} of them" in said.stderr and "This will take about" in said.stderr
    assert "chance is 25.0%" in said.stdout and "Mirroring is" in said.stderr
    report = (tmp_path / "m" / "report.html").read_text("utf-8")
    assert "&lt;b&gt;&amp;co" in report and "<b>&co" not in report
    assert evaluate.accuracy(own.load(tmp_path / "m"), x[200:], y[200:]) > 0.7

    shutil.rmtree(tmp_path / "labeled" / CLASSES[0])  # classes are matched by name, not by position
    commands.evaluate_saved(tmp_path / "m", str(tmp_path), eps=None, attack="strong", images=8)
    scored = capsys.readouterr().out
    assert float(scored.split("%")[0].split()[-1]) > 60 and "8 images, strong" in scored
    assert "chance is 33.3%" in scored and "not scored: 007" in scored
    with pytest.raises(ValueError, match="holds 0, 1, 2, 3, but the classes are"):
        commands.evaluate_saved(tmp_path / "m", "smoke", eps=None, attack="strong", images=8)

    rct("predict", "m", "unlabeled", "--out", "new.csv", cwd=tmp_path)
    rows = list(csv.DictReader((tmp_path / "new.csv").read_text("utf-8-sig").splitlines()))
    expected = evaluate.predict(own.load(tmp_path / "m"), x).argmax(1)
    assert [row["label"].lstrip("'") for row in rows] == [CLASSES[expected[int(row["path"][:-4])]] for row in rows]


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
    seen, fit = [], trainers.speedrun
    monkeypatch.setattr(trainers, "speedrun", lambda x, *a, **k: seen.append(x) or fit(x, *a, **k))
    result = own.train(smoke[2:], smoke.x_test, pool_labels=smoke.y_test, **QUICK)
    counts = result.description["images"]
    assert len(seen[0].unique(dim=0)) == 64 - counts["held_out"] == counts["pool"] < 64
    assert len(seen[0]) == counts["labelled"] + counts["pool"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="bit for bit on a CPU only")
def test_an_interrupted_training_goes_on(smoke, store, monkeypatch):
    expected = own.train(smoke[2:], smoke.x_train, **QUICK)
    steps, sitting = iter(range(10**6)), checkpoints.Job
    monkeypatch.setattr(checkpoints, "Job", lambda folder: sitting(folder, lambda _: next(steps) == 44))
    with pytest.raises(checkpoints.Paused):
        own.train(smoke[2:], smoke.x_train, **QUICK)
    result = own.train(smoke[2:], smoke.x_train, **QUICK)
    assert result.report == expected.report and not list(store.root.glob("checkpoints/*"))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_model_of_each_format_opens_whole(fixtures, version, smoke, tmp_path):
    folder = shutil.copytree(fixtures / version / "model", tmp_path / "m")
    expected = torch.tensor(json.loads((fixtures / version / "logits.json").read_text()))
    torch.testing.assert_close(own.load(folder)(own.preprocess(folder, smoke.x_test[:2])), expected, atol=1e-4, rtol=0)
    (folder / "model.json").write_text('{"format": 99}')
    with pytest.raises(ValueError, match="format 99"):
        own.load(folder)


def small():
    return nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(48, 4))


def test_a_pool_with_ruinous_labels_leaves_the_model_as_without_it(smoke, monkeypatch):
    monkeypatch.setattr(budget, "updates", lambda images, _: images // 20)
    wrong, model = (smoke.y_train + 1) % 4, small()
    train = partial(own.train, smoke[2:], model=model)
    good, bad = (train(smoke.x_train, pool_labels=labels) for labels in (smoke.y_train, wrong))
    counts = [result.description["images"] for result in (good, bad)]
    assert [(count["pool"], count["left_out"]) for count in counts] == [(400, 0), (0, 400)]
    assert torch.equal(train().model[2].weight, bad.model[2].weight)


def test_classes_that_differ_in_colour_alone_survive_recolouring():
    y = torch.arange(160) % 4
    x = (
        0.3 * torch.rand(160, 3, 12, 12)
        + 0.7 * torch.tensor([[1, 0, 0], [0, 0, 1], [0, 0, 0], [1, 1, 1]])[y, :, None, None]
    )
    result = own.train((x[:80], y[:80]), test=(x[80:], y[80:]), updates=60, **QUICK)
    assert 60 * budget.BATCH / 80 >= variety.OFTEN and result.description["robust"]["value"] > 0.95


@pytest.mark.parametrize("rare", [1, 4])
def test_a_rare_class_counts(rare):
    x, y = torch.rand(200 + rare, 3, 12, 12), (torch.arange(200 + rare) >= 200).long()
    model = nn.Sequential(nn.Flatten(), nn.Linear(432, 2))
    model[1].bias.requires_grad_(False)[0] = 1e4
    result = own.train((x, [["common", "rare"][k] for k in y]), model=model, updates=1, **QUICK)
    clean = result.description["clean"]
    assert (clean["value"], clean["chance"]) == (0.5, 0.5) and clean["interval"][1] > 0.85
    assert result.description["collapsed"] and "calls nearly every image common" in result.report


def test_a_module_gets_the_one_channel_and_the_size_that_it_takes(smoke, tmp_path):
    grey = [Image.fromarray((255 * image[0]).byte().numpy()).resize((40, 44)) for image in smoke.x_test]
    model = nn.Sequential(nn.Conv2d(1, 2, 4, 4), nn.Flatten(), nn.Linear(220, 4))
    with pytest.raises(ValueError, match="does not take images of 12×12"):
        own.train(smoke[2:], model=model, **QUICK)
    own.train((grey, smoke.y_test), grey, model=model, out=tmp_path / "m", **QUICK)
    assert own.preprocess(tmp_path / "m", grey).shape == (64, 1, 44, 40)
    assert own.predict(tmp_path / "m", grey[:3], model).path.tolist() == [0, 1, 2]


def test_wrapped_modules_save_and_load(smoke, tmp_path):
    def wrapped():
        pool, flatten, linear = small()
        return nn.DataParallel(torch.compile(nn.Sequential(pool, flatten, nn.DataParallel(linear)), backend="eager"))

    result = own.train(smoke[2:], model=wrapped(), out=tmp_path / "m", **QUICK)
    for model in (small(), wrapped()):
        assert all(map(torch.equal, own.load(tmp_path / "m", model).parameters(), result.model.parameters()))


def test_two_commands_cannot_share_an_output(smoke, tmp_path):
    with files.claim(tmp_path / "m", folder=True), pytest.raises(FileExistsError, match="another command"):
        own.train(smoke[2:], out=tmp_path / "m", force=True, **QUICK)


def test_finished_work_survives_a_failed_write(smoke, store, tmp_path, monkeypatch):
    def write(path, content, real=files.write):
        if path.is_relative_to(tmp_path / "full"):
            raise OSError(28, "No space left on device")
        real(path, content)

    monkeypatch.setattr(files, "write", write)
    with pytest.raises(OSError, match="No space left.*safe in") as labels:
        own.label(smoke[2:], smoke.x_train, model=small(), out=tmp_path / "full" / "labels.csv", **QUICK)
    with pytest.raises(OSError, match="No space left.*safe in") as model:
        own.train(smoke[2:], model=small(), out=tmp_path / "full" / "m", **QUICK)
    assert len(Path(str(labels.value).split("safe in ")[1]).read_text().splitlines()) == 401
    assert saved.describe(str(model.value).split("safe in ")[1])["classes"] == list("0123")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"size": 100_000}, "GB of memory"), ({"size": 4000}, "GB of memory"), ({"eps": 1}, "1/255")],
)
def test_what_cannot_work_is_refused_before_any_image_is_read(options, cause, smoke, monkeypatch):
    monkeypatch.setattr(pipeline, "gather", None)
    with pytest.raises(ValueError, match=cause):
        own.train((smoke.x_test[:8], smoke.y_test[:8]), **options)


def test_a_long_run_is_announced_first(smoke, monkeypatch, capfd):
    monkeypatch.setattr(pipeline, "gather", lambda *a, **k: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        own.train(smoke[2:], updates=10**9)
    assert re.search(r"1,000,000,000 updates.*will take about [\d,.]+ (h|days|years)", capfd.readouterr().err)


def test_the_exported_model_runs_in_onnx_runtime(fixtures, smoke, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    own.export(folder := fixtures / "v1" / "model", tmp_path / "m.onnx")
    session, x = runtime.InferenceSession(tmp_path / "m.onnx"), own.preprocess(folder, smoke.x_test[:5])
    (logits,) = session.run(["logits"], {"images": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), own.load(folder)(x), atol=1e-4, rtol=0)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list("0123")
