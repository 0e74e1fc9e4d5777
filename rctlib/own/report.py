"""Measure a trained model on held-out images, and write the one-page report."""

from collections import Counter
from pathlib import Path
from typing import Any

import jinja2
import torch
from torch import Tensor, nn

from rctlib import attacks, evaluate
from rctlib.own import scores
from rctlib.own.gather import HELD_OUT, Gathered
from rctlib.own.labelling import Labelling
from rctlib.support import images as pictures
from rctlib.support import seeds, tensors

SHOWN = 6  # attacked images
DOUBTS = 24


def _by_radius(model: nn.Module, x: Tensor, y: Tensor, right: Tensor, eps: float) -> tuple[dict[float, Tensor], str]:
    """The strong attack's verdicts at 0, ½, 1 and 2 times `eps`, and its name. Only images in doubt are attacked."""

    def withstand(doubtful: Tensor, radius: float) -> Tensor:
        verdicts = doubtful.clone()
        if doubtful.any():
            verdicts[doubtful] = evaluate.robust_images(model, x[doubtful], y[doubtful], eps=radius)
        return verdicts

    found = evaluate.verdicts(model, x, y, eps=eps)
    robust = found.robust
    half = robust | withstand(right & ~robust, eps / 2)
    return {0: right, eps / 2: half, eps: robust, 2 * eps: withstand(robust, 2 * eps)}, found.attack


def measure(model: nn.Module, plain: nn.Module, images: Gathered, eps: float) -> dict[str, Any]:
    """Clean and strong robust accuracy: overall, against ε, for each class, and for the plainly trained model."""
    some, names = scores.sample(images.y_held, HELD_OUT, "report"), images.classes
    x, y = images.held[some], images.y_held[some]
    known = len(torch.cat([images.y, y]).unique())

    def figure(verdicts: Tensor, attack: str = "none") -> dict[str, Any]:
        return scores.figure(scores.balanced(verdicts, y, attack, classes=known))

    guesses = evaluate.predict(model, x).argmax(1)
    (robust, attack), only = _by_radius(model, x, y, guesses == y, eps), scores.only_class(guesses, y, known)
    undefended = evaluate.verdicts(plain, x, y, eps=eps)
    columns = {"labelled": images.y, "images": y, "clean": y[robust[0]], "robust": y[robust[eps]]}
    counts = {title: labels.bincount(minlength=len(names)).tolist() for title, labels in columns.items()}
    mistakes = Counter(zip(y[guesses != y].tolist(), guesses[guesses != y].tolist(), strict=True))
    return {
        "clean": figure(robust[0]),
        "robust": figure(robust[eps], attack),
        "curve": [{"eps": radius, **figure(verdicts, attack)} for radius, verdicts in robust.items()],
        "plain": {
            "clean": figure(evaluate.predict(plain, x).argmax(1) == y),
            "robust": figure(undefended.robust, undefended.attack),
        },
        "by_class": [{"class": name} | {title: n[k] for title, n in counts.items()} for k, name in enumerate(names)],
        "confusions": [
            {"class": names[k], "taken_for": names[other], "count": count, "images": counts["images"][k]}
            for (k, other), count in sorted(mistakes.items(), key=lambda m: -m[1] / (counts["images"][m[0][0]] + 5))[:8]
        ],
        "collapsed": only is not None,
        "only_class": None if only is None else names[only],
    }


def headline(description: dict[str, Any]) -> str:
    """What the intervals allow one to say of the model, in a sentence."""
    clean, robust, plain = description["clean"], description["robust"], description["plain"]["robust"]
    if description["collapsed"]:
        only = description["only_class"]
        return f"Do not use this model: it has collapsed to one class, and calls nearly every image {only}."
    if clean["interval"][0] <= clean["chance"]:
        return "This model has not been shown to do better than guessing."
    if robust["interval"][0] <= clean["chance"]:
        return "This model tells your classes apart, but under attack it has not been shown to do better than guessing."
    if robust["interval"][0] <= plain["interval"][1]:
        return (
            "This model beats guessing, even under attack, but is not clearly more robust than a plainly trained one."
        )
    return "This model beats guessing, even under attack, and is clearly more robust than a plainly trained one."


def advice(description: dict[str, Any]) -> list[str]:
    """What is likely to help, the most pressing first."""
    d, rows = description, [row for row in description["by_class"] if row["labelled"]]
    (low, high), clean, plain = d["clean"]["interval"], d["clean"], d["plain"]["clean"]
    few = [row["class"] for row in rows if row["labelled"] < 10]
    worst = min((row for row in rows if row["images"]), key=lambda row: row["clean"] / row["images"])
    labels, trained_on = d["label_accuracy"], d["images"]["labelled"] + d["images"]["pool"]
    options = {
        f"Label more images of {', '.join(few[:5])}{' and others' * (len(few) > 5)}: under ten were trained on.": few,
        "Try a smaller ε, or more updates: robustness is costing much of the accuracy.": clean["value"]
        - clean["chance"]
        < 0.6 * (plain["interval"][0] - clean["chance"]),
        "Correct the pool's labels, or try another annotator: they were too poor to use.": d["training"][
            "pool_did_harm"
        ],
        "Add a test/ folder, or label more images: so few are held out that the figures are rough.": high - low > 0.2,
        "Correct the pool's doubtful labels, or label more images: over a tenth of them are likely wrong.": labels
        and labels["value"] < 0.9,
        f"Add images of {worst['class']}, the weakest class.": worst["clean"] < 0.75 * clean["value"] * worst["images"],
        "Add images, even unlabelled ones: robust training needs many more than plain training.": trained_on < 20_000,
        "Train for more updates.": trained_on >= 20_000,
    }
    return [text for text, applies in options.items() if applies][:3]


def _attacked(model: nn.Module, plain: nn.Module, images: Gathered, eps: float) -> list[dict[str, Any]]:
    """Held-out images drawn at random, as they are and as PGD changes them against each model."""
    some = scores.sample(images.y_held, SHOWN, "shown")[:SHOWN]
    x, y = tensors.pixels(images.held[some]), images.y_held[some]
    rows: list[dict[str, Any]] = [{"truth": images.classes[k], "views": []} for k in y.tolist()]
    for network, radius in ((model, 0), (model, eps), (plain, eps)):
        with seeds.seeded("shown"):
            seen = attacks.pgd(network, x, y, eps=radius, steps=20, step_size=radius / 4).cpu() if radius else x
        for row, image, guess in zip(rows, seen, evaluate.predict(network, seen).argmax(1).tolist(), strict=True):
            row["views"].append({"source": pictures.address(pictures.read(image)), "label": images.classes[guess]})
    return rows


def _doubts(images: Gathered, labelling: Labelling) -> list[dict[str, Any]]:
    """The pool images whose pseudo-labels are least certain, from their originals."""
    doubts, confidence = [], labelling.confidence[images.order]
    for row in confidence.argsort(stable=True)[:DOUBTS].tolist():
        (image := images.original(len(images.y) + row)).thumbnail((160, 160))
        i = int(images.order[row])
        name, label = images.names[i] if images.names else f"image {i}", images.classes[labelling.labels[i]]
        source = pictures.address(image, "jpeg" if max(image.size) > 64 else "png")
        doubts.append({"source": source, "name": name, "label": label, "confidence": float(confidence[row])})
    return doubts


def render(
    description: dict[str, Any], model: nn.Module, plain: nn.Module, images: Gathered, labelling: Labelling | None
) -> str:
    """The report: one file of HTML that asks for nothing outside itself."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": "{:.0%}".format, "count": "{:,}".format}
    return environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8")).render(
        description,
        headline=headline(description),
        advice=advice(description),
        attacked=_attacked(model, plain, images, description["eps"]),
        doubts=_doubts(images, labelling) if labelling else [],
    )
