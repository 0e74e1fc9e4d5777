import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

from rctlib import own
from rctlib.annotators import backbones
from rctlib.own import budget, gather, labelling, probe, trust
from rctlib.runs import cost, profiles


def clusters(counts, noise=0.6, seed=0, width=32):
    """Unit-length features around a centre for each class, and their classes."""
    y = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = F.normalize(torch.randn(101, width, generator=torch.Generator().manual_seed(0)))
    scatter = torch.randn(len(y), width, generator=torch.Generator().manual_seed(1 + seed))
    return F.normalize(centres[y] + noise * scatter), y


def fit(z, y, pool):
    return probe.fit(torch.cat([z, pool]), y, int(y.max()) + 1, torch.ones(len(pool), dtype=torch.bool), 0)


def test_confidence_and_cross_validation_foretell_the_pool():
    (z, y), (pool, truth) = clusters([100] * 5, 0.4), clusters([800] * 5, 0.4, seed=1)
    probabilities, guesses = fit(z, y, pool)
    confidence, right = probabilities.amax(1), (probabilities.argmax(1) == truth).float()
    assert (guesses == y).float().mean() == pytest.approx(right.mean().item(), abs=0.04)
    for level in (0.6, 0.9):
        assert right[(confidence - level).abs() < 0.05].mean() == pytest.approx(level, abs=0.05)


def test_features_that_know_nothing_get_no_credit():
    z, y = F.normalize(torch.randn(700, 64)), torch.arange(100) % 2
    probabilities, guesses = fit(z[:100], y, z[100:])
    assert (guesses == y).float().mean() < 0.62 and probabilities.amax(1).mean() < 0.62


def test_the_pool_helps():
    (z, y), (pool, truth) = clusters([3] * 5, 0.25), clusters([200] * 5, 0.25, seed=1)
    alone = probe.fit(torch.cat([z, pool]), y, 5, torch.zeros(1000, dtype=torch.bool), 0)[0]
    assert (fit(z, y, pool)[0].argmax(1) == truth).sum() > (alone.argmax(1) == truth).sum() + 50


def test_a_rare_class_is_neither_lost_nor_called_foreign():
    (z, y), (pool, truth) = clusters([200, 200, 2], 0.15), clusters([1000, 1000, 20], 0.15, seed=1)
    kept = (fit(z, y, pool)[0].argmax(1) == truth) & ~trust.foreign(z, y, pool)
    assert kept[truth == 2].float().mean() > 0.8


def test_a_class_that_nobody_labelled_is_foreign():
    (z, y), (pool, truth) = clusters([40] * 4, 0.1), clusters([200] * 5, 0.1, seed=1)
    marked = trust.foreign(z, y, pool).float()
    assert marked[truth == 4].mean() > 0.95 and marked[truth < 4].mean() < 0.02


def test_a_tight_group_among_wide_classes_is_foreign():
    """No member is far from the classes by their own standard, as with blurred digits among photographs."""
    (z, y), (pool, _) = clusters([20] * 5, 0.2), clusters([200] * 5, 0.2, seed=1)
    away = torch.cdist(pool, torch.stack([z[y == k].mean(0) for k in range(5)])).amin(1)
    group = pool[away.argsort()[850]] + 0.02 * torch.randn(60, 32)
    marked = trust.foreign(z, y, torch.cat([pool, group])).float()
    assert not trust.foreign(z, y, group[:5]).any() and marked[1000:].mean() > 0.9 and marked[:1000].mean() < 0.03


def test_suggestions_are_doubtful_and_unlike_each_other():
    pool, y = clusters([100, 100, 100], 0.02)
    probabilities = torch.tensor([[0.5, 0.5], [0.55, 0.45], [1, 0]])[y]
    asked = trust.worth_labelling(probabilities, pool, torch.arange(300) >= 50)
    assert set(y[asked[:2]].tolist()) == {0, 1} and 50 <= asked.min() <= asked.max() < 200 and len(asked.unique()) == 50


@given(st.lists(st.integers(0, 4), min_size=2, max_size=5), st.integers(1, 6), st.sampled_from([0, 0.5]))
def test_any_small_collection_gets_sound_numbers(counts, size, noise):
    (z, y), pool = clusters([1, *counts, 1], noise), clusters([size], noise, seed=1)[0]
    probabilities, foreign = fit(z, y, pool)[0], trust.foreign(z, y, pool)
    assert probabilities.sum(1).tolist() == pytest.approx([1] * size, abs=1e-4)
    assert set(probabilities.argmax(1).tolist()) <= set(y.tolist())
    assert len(trust.worth_labelling(probabilities, pool, ~foreign)) == (~foreign).sum()


@pytest.fixture
def seen(monkeypatch):
    """A backbone that measures fine stripes, which no thumbnail shows. The list gets the shapes that it is shown."""
    shapes = []

    def prepare(image):
        shapes.append(tuple(image.shape[1:]))
        x = image[0] / 255
        return {"z": torch.stack([x.diff(dim=0).abs().mean(), x.diff(dim=1).abs().mean(), x.mean()])}

    model = backbones.Backbone("stripes", prepare, lambda batch: [F.normalize(i["z"], dim=0).half() for i in batch])
    monkeypatch.setattr(backbones, "load", lambda *_: model)
    return shapes


def stripes(n, seed, side=96):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    lines = np.indices((side, side)) % 2 * 150
    return [Image.fromarray((lines[k] + rng.integers(100, size=(side, side))).astype(np.uint8)) for k in y], y


def test_the_backbone_sees_whole_images_and_the_file_says_what_to_do(seen, tmp_path):
    pool, truth = stripes(60, 1)
    pool[7] = Image.new("L", (3000, 2048), 200)
    result = own.label(stripes(40, 0), pool, annotator="pretrained", size=12, out=tmp_path / "labels.csv")
    assert set(seen) == {(96, 96), (512, 750)}
    assert result.accuracy == 1 and result.accuracy.images == 40 and "chance is 50.0%" in result.describe()
    rows = list(csv.DictReader((tmp_path / "labels.csv").open(encoding="utf-8-sig")))
    assert [row["label"] for row in rows] == ["" if i == 7 else str(k) for i, k in enumerate(truth)]
    assert float(rows[7]["confidence"]) == 0 and rows[7]["note"].startswith("none of the classes")
    assert rows[result.ask[0]]["note"] == "label next: 01" and 7 not in result.ask


@pytest.mark.parametrize("method", ["pretrained", "pre-determined", "fixmatch"])
def test_held_out_labels_do_not_reach_what_is_trained_on(seen, method):
    images = gather.gather(stripes(40, 0, 12), stripes(20, 1, 12)[0], 12, 0)
    spec = budget.annotator(method, 60, "smoke", 10)
    before = labelling.label_pool(images, spec, None, None, False, 0)
    images.y_held.copy_(1 - images.y_held)
    after = labelling.label_pool(images, spec, None, None, False, 0)
    assert torch.equal(before.probabilities, after.probabilities) and torch.equal(before.foreign, after.foreign)


def test_a_trained_annotator_keeps_a_rare_class_and_marks_noise(smoke):
    x, y = smoke.x_train, smoke.y_train
    common, rare = x[y == 0], x[y == 1]
    labelled = torch.cat([common[:80], rare[:5]]), (torch.arange(85) >= 80).long()
    pool = torch.cat([rare[5:25], common[80:], torch.rand(5, 3, 12, 12).round()])
    result = own.label(labelled, pool, annotator="pre-determined", profile="smoke", label_updates=60)
    assert result.labels[:20].float().mean() > 0.7 and "held-out" in result.estimate
    assert result.foreign[-5:].all() and result.foreign[:-5].sum() <= 2


@pytest.mark.parametrize(("robust", "expected"), [(400, 1200), (2000, 6000), (8000, 12_000), (20_000, 20_000)])
def test_fixmatch_takes_as_long_as_the_images_and_the_machine_call_for(robust, expected, monkeypatch):
    monkeypatch.setattr(budget, "updates", lambda *_: robust)
    spec = budget.annotator("fixmatch", 100, "laptop", None)
    assert spec.updates == expected
    assert cost.operations(spec) < 1.1 * cost.operations(profiles.LAPTOP.annotator("cifar", "fixmatch"))
    assert budget.annotator("fixmatch", 100, "laptop", 7).updates == 7
    assert budget.annotator("self-training", 100, "laptop", None) == profiles.LAPTOP.annotator("cifar", "self-training")
