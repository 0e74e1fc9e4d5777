"""What `rct label`, `rct train`, `rct evaluate` and `rct predict` do."""

from pathlib import Path
from typing import Any

import torch

from rctlib import catalogue, data, evaluate
from rctlib.own import folders, gather, labelfile, pipeline, report, saved, scores, sources, using
from rctlib.own.framing import Framing
from rctlib.own.scores import Balanced
from rctlib.support import files, hardware, values


def label(folder: Path, out: Path, **options: Any) -> None:
    """Write a pseudo-label for every unlabelled image."""
    labelling = pipeline.label(folder, out=out, **options)
    print(labelling.describe())
    if first := [labelling.names[i] for i in labelling.ask[:5].tolist()]:
        print("Most worth labelling next; move each into its class's folder and run again:", *first, sep="\n  ")
    print(f"Wrote {out}. Its column note ranks {len(labelling.ask)} such images.")


def _scores(clean: Balanced, robust: Balanced, eps: float) -> None:
    print(f"Clean accuracy: {clean.describe()}\nRobust accuracy at {eps * 255:.3g}/255: {robust.describe()}")
    print("Every class counts the same in both.")


def train(folder: Path, out: Path, labels: Path | None, **options: Any) -> None:
    """Train on a folder, with an annotator's labels or with those of a CSV file."""
    result = pipeline.train(folder, out=out, pool_labels=labels, **options)
    if result.labelling:
        print(result.labelling.describe())
    found = result.description
    _scores(Balanced.of(found["clean"]), Balanced.of(found["robust"]), found["eps"])
    print(report.headline(found), report.advice(found)[0])
    print(f"Wrote {out}; open {out / 'report.html'}")


def _test_images(source: str, classes: list[str]) -> sources.Items:
    if Path(source).is_dir():
        labelled, _ = folders.layout(Path(source))
        return sources.items(labelled.test or labelled)
    if source not in catalogue.DATA:
        raise FileNotFoundError(f"{source} is neither a folder nor one of {', '.join(catalogue.DATA)}")
    (x, y), names = data.load(source)[2:], catalogue.class_names(source)
    some = set(classes) < set(names)  # a model of some of its classes is scored on those
    labels = [names[k] for k in y.tolist()]
    return sources.items((x, labels)).take(i for i, name in enumerate(labels) if not some or name in classes)


def evaluate_saved(path: Path, source: str, *, eps: float | None, attack: str, images: int) -> None:
    """Score a saved model on a folder of classes or on a named data set's test images. Classes match by name."""
    description, model = saved.describe(path), saved.load(path).to(hardware.default_device())
    radius, classes = description["eps"] if eps is None else eps, description["classes"]
    values.attack("attack", attack)
    x, y = gather.read_known(_test_images(source, classes), Framing.of(description), classes)
    guesses, some = evaluate.predict(model, x).argmax(1), scores.sample(y, images, "evaluate")
    found = evaluate.verdicts(model, x[some], y[some], eps=radius, attack=attack)
    _scores(scores.balanced(guesses == y, y), scores.balanced(found.robust, y[some], found.attack), radius)
    if absent := [name for name, n in zip(classes, torch.bincount(y, minlength=len(classes)), strict=True) if not n]:
        print(f"These classes have no image there, and are not scored: {', '.join(absent)}")
    if (only := scores.only_class(guesses, y)) is not None:
        print(f"The model has collapsed to one class: it calls nearly every image {classes[only]}.")


def predict(model: Path, images: Path, out: Path, force: bool) -> None:
    """Write a saved model's label for every image."""
    with files.claim(out, force):
        table = using.predict(model, images)
        saved.deliver(out, lambda path: labelfile.write(path, table.itertuples(index=False, name=None)))
    print(f"Labelled {len(table):,} images. Wrote {out}")
