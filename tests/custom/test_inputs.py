"""A user's data sets and label files."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import datasets, transforms

from rctlib import catalogue, custom, data
from rctlib.custom import labelfile
from rctlib.runs import artefacts, compute, outcomes, worker
from rctlib.runs.profiles import LAPTOP, PROFILES, SMOKE
from rctlib.runs.store import LABELS
from rctlib.support import files

PETS = ["cat", "dog", "émeu"]


def noise(n, classes, shape=(3, 12, 12)):
    return torch.randint(256, (n, *shape), generator=torch.Generator().manual_seed(0)).byte(), torch.arange(n) % classes


def test_a_data_set_is_named_by_its_content_however_it_is_held():
    x, y = noise(12, 2, (3, 40, 48))
    order = y.argsort(stable=True)
    x, y = x[order], y[order]
    for i, (image, label) in enumerate(zip(x, y, strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(f"photos/{label}/{i:02}.png")
    forms = [
        (x, y),
        (x / 255, y),
        (x.permute(0, 2, 3, 1).numpy(), y.tolist()),
        "photos",
        datasets.ImageFolder("photos"),
    ]
    (entry,) = {custom.dataset("mine", form) for form in forms}
    assert (entry.shape, entry.train, entry.test, entry.classes) == ((3, 40, 48), 10, 2, 2)
    ids = [SMOKE.annotator("mine", "fixmatch").id]
    x[0, 0, 0, 0] += 1
    for flip in (False, True):
        custom.dataset("mine", (x, y), flip=flip)
        ids.append(SMOKE.annotator("mine", "fixmatch").id)
    assert len(set(ids)) == 3


def test_the_first_test_images_are_of_every_class():
    x, y = noise(200, 4)
    custom.dataset("mine", (x, y), (x, y.sort().values))
    assert len(data.load("mine").y_test[:20].unique()) == 4


def test_small_grey_images_are_enlarged_exactly():
    x, y = noise(20, 2, (8, 8))
    custom.dataset("mine", (x, y), (x, y))
    assert data.load("mine").x_train[:, :, ::2, ::2].eq(x[:, None]).all()


@pytest.mark.parametrize(
    ("name", "transform", "cause"),
    [
        ("mine", transforms.RandomCrop(12), "random augmentation"),
        ("mine", transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]), r"\[0, 1\]"),
        ("cifar10", None, "the library's own"),
        ("cifar", None, "the library's own"),
    ],
)
def test_data_that_would_falsify_a_run_is_refused(name, transform, cause):
    plain = list(datasets.FakeData(20, (3, 16, 16), 2))

    class Transformed(list):
        def __getitem__(self, i):
            return (transform or (lambda image: image))(plain[i][0]), plain[i][1]

    with pytest.raises(ValueError, match=cause):
        custom.dataset(name, Transformed(range(20)))


@pytest.mark.parametrize(("n", "classes"), [(5, 2), (23, 20), (500, 3)])
def test_every_profile_fits_its_runs_to_the_data(n, classes):
    entry = custom.dataset("mine", noise(n, classes))
    for p in PROFILES.values():
        run = p.robust("mine", "madry", "cnn13", p.annotator("mine", "fixmatch"))
        assert classes <= run.labelled < run.labelled + run.pool <= entry.train
        assert p.evaluation(run, "strong").images <= entry.test and p.mining("uniform", 4, "mine").width >= classes
    assert n < 500 or (LAPTOP.source("mine").labelled, LAPTOP.source("mine").pools) == (32, (64, 160, 368))


def test_hundreds_of_classes_and_oblong_images_go_through_every_kind_of_run(store):
    x, y = noise(900, 300, (3, 12, 14))
    custom.dataset("many", (x, y), (x[:16], y[:16]))
    np.save("true.npy", y)
    custom.labels("truth", "true.npy", data="many")
    truth, guess = SMOKE.annotator("many", "truth"), SMOKE.annotator("many", "pre-determined", updates=1)
    model = SMOKE.robust("many", "madry", "resnet10", guess, soft=True, updates=2)
    runs = [truth, SMOKE.evaluation(model, "pgd-1"), SMOKE.mining("priority", 1, "many")]
    assert not worker.drain(lambda: runs, store)
    assert torch.equal(artefacts.load_labels(store, truth)[0], compute.parts(truth)[1][1])
    assert artefacts.load_labels(store, guess)[1].sum(1).allclose(torch.ones(guess.pool))


def test_labels_keep_their_images_when_a_test_split_is_held_out(store):
    x, y = noise(60, 3)
    custom.dataset("pets", (x, y), classes=PETS)
    soft = 0.7 * torch.eye(3)[y] + 0.1
    rows = [f"{i},{','.join(map(str, soft[i].tolist()))}" for i in reversed(range(60))]
    Path("soft.csv").write_text("\n".join([",cat,dog,émeu", *rows]), "utf-8")
    custom.labels("teacher", "soft.csv", data="pets")
    run = SMOKE.annotator("pets", "teacher")
    assert not worker.drain(lambda: [run], store)
    assert outcomes.load(store, run)["accuracy"].all()
    assert artefacts.load_labels(store, run)[1].max(1).values.sub(0.8).abs().max() < 1e-3
    np.save("soft.npy", soft)
    custom.labels("teacher", "soft.npy", data="pets")
    assert SMOKE.annotator("pets", "teacher").id == run.id
    np.save("soft.npy", soft.flip(0))
    custom.labels("teacher", "soft.npy", data="pets")
    assert SMOKE.annotator("pets", "teacher").id != run.id
    assert "teacher" in SMOKE.annotators("pets") and "teacher" not in SMOKE.annotators("cifar")
    with pytest.raises(ValueError, match="are for pets"):
        SMOKE.annotator("cifar", "teacher")


def test_a_pool_image_without_a_label_fails_the_run(store):
    Path("few.csv").write_text("index,label\n0,1\n")
    custom.labels("few", "few.csv", data="smoke")
    run = SMOKE.annotator("cifar", "few")
    assert "has no label for" in worker.drain(lambda: [run], store)[run.id]


@given(
    st.permutations(["index|label|note", "0|dog|", "1| Émeu |x", "2.0|0|", "||", "3||later"]),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], ["Teacher's labels", ""]]),
)
def test_a_csv_reads_alike_however_a_spreadsheet_saved_it(tmp_path_factory, rows, separator, encoding, end, title):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    path.write_bytes(end.join([*title, *rows]).replace("|", separator).encode(encoding))
    assert labelfile.read(path, 4, PETS).tolist() == [1, 2, 0, -1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("label\n2\n0\n", [2, 0]),
        ("index;0;1;2\n1;0,5;50%;\n0;1;0;0\n", [[1, 0, 0], [0.5, 0.5, 0]]),
        ("index,label\n1,cat\n2,dog\n", "line 3: the index '2' is not one of 0 to 1"),
        ("index,label\n0,3\n", "line 2: '3' is not a class"),
        ("index,label\n0,cat\n0,dog\n", "already has another label"),
        ("index,label,label\n0,cat,dog\n", "two columns called label"),
        ("file,label\nb.png,cat\na.png,dog\n", "needs a column called index"),
        ("index,cat,dog,émeu\n0,2.5,-1,0\n", "sum to 1"),
        ("index,label,0,1,2\n0,dog,1,0,0\n", "not the most probable"),
        ("0,1\n1,2\n", "no header with the column label"),
    ],
)
def test_a_csv_is_read_rightly_or_refused_by_name(text, expected):
    Path("labels.csv").write_text(text, "utf-8")
    if isinstance(expected, list):
        assert labelfile.read(Path("labels.csv"), 2, PETS).tolist() == expected
    else:
        with pytest.raises(ValueError, match=expected):
            labelfile.read(Path("labels.csv"), 2, PETS)


@pytest.mark.parametrize(
    ("array", "cause"),
    [([0], "each of 2"), ([0, 3], "label 3"), ([[3.0, -1, 0]] * 2, "softmax"), ([{}, {}], "not a plain array")],
)
def test_a_bad_array_is_refused(array, cause):
    np.save("labels.npy", np.array(array))
    with pytest.raises(ValueError, match=cause):
        labelfile.read(Path("labels.npy"), 2, PETS)


def test_crowd_labels_are_the_published_ones_and_a_named_column_gives_the_same(cifar, store):
    if not (path := files.data_folder() / "cifar-10n" / "labels.csv").exists():
        pytest.skip("RCT_DATA has no CIFAR-10N")
    custom.labels("worker", path, column="one")
    runs = [LAPTOP.annotator("cifar", "crowd", workers=workers) for workers in ("worst", "one", "majority")]
    pool = torch.arange(catalogue.DATA["cifar10"].train)
    shares = [run.method.of(pool).labels.eq(cifar.y_train).float().mean() for run in runs]
    assert shares == pytest.approx([0.598, 0.828, 0.910], abs=1e-3)
    assert torch.equal(LAPTOP.annotator("cifar", "worker").method.targets(), runs[1].method.targets())


def test_crowd_runs_are_found_without_the_data_and_their_labels_are_not_shipped(store, monkeypatch, tmp_path):
    monkeypatch.setenv("RCT_DATA", str(tmp_path))
    run = LAPTOP.annotator("cifar", "crowd")
    assert run.id == "annotator-6a6b98b24257"
    Path("cifar-10n").mkdir()
    Path("cifar-10n/labels.csv").write_text("index,majority\n0,1\n")
    with pytest.raises(ValueError, match="is not CIFAR-10N's"):
        run.method.targets()
    crowds = [record["id"] for record in store.records() if record["spec"].get("method") == "crowd"]
    assert not [id for id in crowds if (store.shipped / f"{id}{LABELS}").exists()]
