"""`python -m benchmarks.labels` measures the pretrained annotator of `rct label` against true labels.

The rows are stored in results/labels.json, and the manual's table is rewritten from them.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from benchmarks.photos import markdown, publish
from rctlib import catalogue, data
from rctlib.annotators import features
from rctlib.own import folders, probe, sample, scores, trust
from rctlib.runs.executor import commit
from rctlib.support import files, hardware, images, seeds

DRAWS = 10  # of the labelled images
THUMBNAILS = 1500


def collections() -> Iterator[tuple[str, Any, Tensor, Tensor]]:
    """A name, images, their classes, and images of something else."""
    (x, y, *_), (digits, numbers, *_) = data.load("cifar10"), data.load("svhn-sample")
    clothes = folders.layout(files.data_folder() / "clothing")[0]
    yield "Clothing", [images.pixels(path) for path in clothes.paths], torch.tensor(clothes.labels), x[:100]
    yield "CIFAR-10", x[:THUMBNAILS], y[:THUMBNAILS], digits[:100]
    yield "SVHN sample", digits[:THUMBNAILS], numbers[:THUMBNAILS], x[:100]


def label(z: Tensor, y: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Probabilities for the rows that are not `known`, which of them are foreign, and the cross-validated guesses."""
    foreign = trust.foreign(z[known], y[known], z[~known])
    probabilities, guesses = probe.fit(torch.cat([z[known], z[~known]]), y[known], 10, ~foreign, 0)
    return probabilities, foreign, guesses


def share(verdicts: Tensor) -> float:
    """The share that is true."""
    return verdicts.float().mean().item()


def more_labels(z: Tensor, y: Tensor, known: Tensor, draw: int) -> dict[str, float]:
    """Accuracy on a third of the pool, which is never offered, after two rounds of 50 more labels."""
    offered, found = seeds.permutation(len(y), draw, "offered") % 3 > 0, {}
    for way in ("suggested", "random"):
        now = known.clone()
        for more in (0, 50, 100):
            (probabilities, foreign, _), rows = label(z, y, now), (~now).nonzero()[:, 0]
            found[f"{way} {more}"] = share((probabilities.argmax(1) == y[rows])[~offered[rows]])
            if way == "suggested":
                now[rows[trust.worth_labelling(probabilities, z[rows], offered[rows] & ~foreign)]] = True
            else:
                now[rows[offered[rows]][seeds.permutation(int(offered[rows].sum()), draw, more)[:50]]] = True
    return found


def measure(z: Tensor, y: Tensor, strangers: Tensor, draw: int) -> dict[str, float]:
    """Every figure, for one draw of 20 labelled images of each class. In draw k, class k is the one withheld."""
    known = scores.ranks(y, draw) < sample.LABELLED
    (probabilities, foreign, guesses), truth = label(z, y, known), y[~known]
    confidence, right = probabilities.amax(1)[~foreign], probabilities.argmax(1) == truth
    actual, estimate = scores.balanced(right, truth), scores.balanced(guesses == y[known], y[known])
    most = scores.ranks(y, draw) % 5 > 0
    found = {"right": share(right), "balanced": float(actual), "estimate": float(estimate)}
    found["covered"] = float(estimate.interval[0] <= actual <= estimate.interval[1])
    found["ceiling"] = share(label(z, y, most)[0].argmax(1) == y[~most])
    for level in (0.5, 0.7, 0.9):
        near = (confidence - level).abs() < 0.05
        found |= {f"near {level}": int(near.sum()), f"right at {level}": int(right[~foreign][near].sum())}
    others = known & (y != draw)
    found["strangers"] = share(trust.foreign(z[known], y[known], torch.cat([z[~known], strangers]))[len(truth) :])
    found["withheld"] = share(trust.foreign(z[others], y[others], z[~others])[y[~others] == draw])
    found["false alarms"] = share(foreign)
    return found | more_labels(z, y, known, draw)


def table(stored: pd.DataFrame) -> str:
    """The means over the draws, in Markdown."""
    runs = stored.groupby("data", sort=False)
    mean, total = runs.mean(numeric_only=True), runs.sum(numeric_only=True)
    shown = mean.map("{:.1%}".format)

    def spread(column: str) -> Any:
        return shown[column] + runs[column].min().map(" ({:.0%}".format) + runs[column].max().map(" to {:.0%})".format)

    def gain(more: int) -> Any:
        gaps = (100 * (stored[f"suggested {more}"] - stored[f"random {more}"])).groupby(stored.data)
        gap = gaps.mean().map(" ({:+.1f}".format) + gaps.sem().map(" ± {:.1f})".format)
        return shown[f"suggested {more}"] + ", " + shown[f"random {more}"] + gap

    def at(level: float) -> Any:
        near = total[f"near {level}"]
        return (total[f"right at {level}"] / near).map("{:.0%}".format) + near.map(" of {:,.0f}".format)

    rows = {
        "Images": mean["images"].map("{:,.0f}".format),
        "Pool labelled right": spread("right"),
        "The same, with four fifths of all images labelled": shown["ceiling"],
        "Mean over the classes, and its estimate": shown["balanced"] + ", " + shown["estimate"],
        "Draws in which the estimate's interval held it": total["covered"].map(f"{{:.0f}} of {DRAWS}".format),
        **{f"Right, of labels within 0.05 of confidence {level}": at(level) for level in (0.5, 0.7, 0.9)},
        "Left out: 100 images of another data set": shown["strangers"],
        "Left out: a class that nobody labelled": spread("withheld"),
        "Left out by mistake": shown["false alarms"],
        "Right, before more labels": shown["random 0"],
        **{f"After {more} more: suggested, random (gain in points)": gain(more) for more in (50, 100)},
    }
    return markdown(["", *mean.index], [[name, *row[mean.index]] for name, row in rows.items()])


def main() -> None:
    """Measure each collection."""
    rows, made = [], {"commit": commit(), "hardware": hardware.describe()}
    for name, x, y, strangers in collections():
        z, others = (part.float() for part in features.extract([x, strangers], catalogue.BACKBONE, seeds.CPU))
        rows += [{"data": name, "images": len(y), "draw": k, **measure(z, y, others, k), **made} for k in range(DRAWS)]
    publish("labels", rows, table(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
