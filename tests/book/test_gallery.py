"""Cards of images, and the drawings."""

import base64
import io
import re

import numpy as np
import pytest
import torch
from PIL import Image

from rctlib import attacks, evaluate
from rctlib.book import gallery


def shown(page):
    found = re.findall(r'base64,([^"]+)"', page.data)
    return np.stack([np.atleast_3d(Image.open(io.BytesIO(base64.b64decode(png)))) for png in found]).transpose(
        0, 3, 1, 2
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_a_card_holds_the_very_pixels_and_its_captions_as_text(channels):
    x = torch.randint(256, (2, channels, 5, 7), dtype=torch.uint8)
    for images in (x, x / 255):
        card = gallery.card("<i>", images, ['<script>"', "dog\ncat"], torch.tensor([False, True]))
        assert (shown(card) == x.numpy()).all()
        assert "<script>" not in card.data and "<i>" not in card.data
        assert re.findall("✗\xa0(\\w+)", card.data) == ["dog"]


@pytest.mark.parametrize("eps", [0, 0.25])
def test_an_attack_is_crossed_where_the_model_is_wrong(eps, robust_model, smoke):
    x, y = smoke.x_test[:4], smoke.y_test[:4]
    x_adv = attacks.pgd(robust_model, x, y, eps=eps, seed=0)
    card = gallery.attack("", robust_model, x, x_adv, y, "abcd")
    wrong = sum(int((evaluate.predict(robust_model, z).argmax(1) != y).sum()) for z in (x, x_adv))
    assert card.data.count("✗") == wrong and (wrong > 0) == (eps > 0)
    clean, change, attacked = (shown(card)[i::3] / 255 for i in range(3))
    assert np.allclose(attacked - clean, (change - 0.5) * 2 * eps, atol=2 / 255)


@pytest.mark.parametrize("name", ["cotraining", "queue"])
def test_a_drawing_has_two_cards_with_alt_text(name):
    assert len(re.findall(r'<img [^>]*alt="[^"]+"', gallery.diagram(name).data)) == 2
