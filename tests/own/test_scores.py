import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from rctlib.own import checks, scores, variety


@pytest.mark.parametrize(
    ("counts", "accuracies"),
    [([20, 1], [0.95, 0.5]), ([100] * 9 + [1], [1] * 9 + [0.5]), ([1] * 100, [0.9] * 100), ([4] * 10, [0.7] * 10)],
)
def test_the_interval_covers_the_true_balanced_accuracy(counts, accuracies):
    y, truth = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)), np.mean(accuracies)
    found = [scores.balanced(torch.rand(len(y)) < torch.tensor(accuracies)[y], y) for _ in range(300)]
    assert np.mean([score.interval[0] <= truth <= score.interval[1] for score in found]) > 0.93
    assert np.mean(found) == pytest.approx(truth, abs=0.05)


def test_a_model_that_finds_the_rare_class_has_not_collapsed():
    y = (torch.arange(100) >= 98).long()
    assert scores.only_class(y, y) is None and scores.only_class(0 * y, y) == 0


def arrows(n):
    """Arrows on noise. Class 0 points right, and class 1 left."""
    random, x = np.random.RandomState(0), []
    for i in range(n):
        image = Image.fromarray(random.randint(90, size=(32, 32, 3), dtype=np.uint8))
        (across, down), half = random.randint(10, 22, 2).tolist(), random.randint(5, 10)
        tip, pen = across + half, ImageDraw.Draw(image)
        pen.line([across - half, down, tip, down, tip - 5, down - 5, tip, down, tip - 5, down + 5], "white", 2)
        x.append(np.array(image)[:, :: -1 if i % 2 else 1])
    return torch.from_numpy(np.stack(x)).permute(0, 3, 1, 2), torch.arange(n) % 2


def test_mirroring_is_off_for_left_and_right_and_on_for_up_and_down():
    x, y = arrows(32)
    assert not checks.mirroring_is_safe(x, y)
    assert checks.mirroring_is_safe(x.transpose(2, 3), y)


@pytest.mark.parametrize("flip", [False, True])
def test_warping_mirrors_only_when_asked(flip):
    x = torch.full((200, 1, 36, 28), 0.5).index_fill(3, torch.arange(9), 1)
    left, right = ((half - 0.5).abs().sum((1, 2, 3)) for half in variety.choose(x, flip, 100)(x).chunk(2, 3))
    assert (left < right).float().mean() == pytest.approx(0.5 * flip, abs=0.1)


def test_labels_that_are_poorer_than_a_trial_classifier_count_as_harmful(smoke):
    given = smoke.x_train[:120], torch.eye(4)[smoke.y_train[:120]], 60, torch.arange(60, 120)
    assert checks.pool_does_harm(*given, accuracy=0.5) and not checks.pool_does_harm(*given, accuracy=0.95)
