"""Measure a trained model on held-out images, and write the one-page report."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image
from torch import Tensor, nn

from rctlib import evaluate
from rctlib.own.gather import Gathered
from rctlib.stats import Accuracy


def figure(accuracy: Accuracy) -> dict[str, Any]:
    """An accuracy for JSON, with how it was measured."""
    return {
        "value": float(accuracy),
        "images": accuracy.images,
        "interval": list(accuracy.interval),
        "attack": accuracy.attack,
    }


def measure(model: nn.Module, x: Tensor, y: Tensor, eps: float, classes: list[str]) -> dict[str, Any]:
    """Clean and strong robust accuracy: overall, against ε and for each class."""
    robust = evaluate.robust_images_by_radius(model, x, y, eps=[min(1, eps * k) for k in (0, 0.5, 1, 2)])
    by_class = []
    for label, name in enumerate(classes):
        clean, standing = (int(robust[radius][y == label].sum()) for radius in (0, eps))
        by_class.append({"class": name, "images": int((y == label).sum()), "clean": clean, "robust": standing})
    return {
        "clean": figure(evaluate.share(robust[0])),
        "robust": figure(evaluate.share(robust[eps], "strong")),
        "curve": [{"eps": radius, **figure(evaluate.share(verdicts, "strong"))} for radius, verdicts in robust.items()],
        "by_class": by_class,
        "collapsed": evaluate.collapsed(evaluate.predict(model, x).argmax(1), y),
    }


def least_certain(images: Gathered, probabilities: Tensor, classes: list[str], count: int = 24) -> list[dict[str, Any]]:
    """The pool images whose pseudo-labels are least certain, as PNG in base 64."""
    confidence, labels = probabilities[images.order].max(1)
    doubts = []
    for row in confidence.argsort(stable=True)[:count].tolist():
        Image.fromarray(images.x[len(images.y) + row].permute(1, 2, 0).numpy()).save(buffer := io.BytesIO(), "PNG")
        png = base64.b64encode(buffer.getvalue()).decode()
        name = images.names[int(images.order[row])] if images.names else f"image {int(images.order[row])}"
        doubts.append({"png": png, "name": name, "label": classes[labels[row]], "confidence": float(confidence[row])})
    return doubts


def render(description: dict[str, Any], doubts: list[dict[str, Any]]) -> str:
    """The report: one file of HTML that asks for nothing outside itself."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = "{:.1%}".format
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(description, doubts=doubts)
