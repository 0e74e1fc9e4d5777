"""What `rct label`, `rct train` and `rct evaluate` do."""

from pathlib import Path
from typing import Any

import torch

from rctlib import catalogue, data, evaluate
from rctlib.own import folders, gather, labelfile, pipeline, saved
from rctlib.stats import Accuracy
from rctlib.support import hardware, seeds, values


def _layout(folder: Path) -> tuple[folders.Images, folders.Images]:
    labelled, pool = folders.layout(folder)
    print(
        f"{len(labelled):,} labelled images in {len(labelled.classes)} classes, and {len(pool):,} unlabelled.",
        flush=True,
    )
    return labelled, pool


def _say(labelling: pipeline.Labelling) -> None:
    outside = " (uses outside data)" * (labelling.annotator == "pretrained")
    print(f"Annotator: {labelling.annotator}{outside}. Accuracy on held-out labels: {labelling.accuracy.describe()}")


def label(folder: Path, out: Path, force: bool, **options: Any) -> None:
    """Write a pseudo-label for every unlabelled image."""
    saved.claim(out, force, folder=False)
    labelled, pool = _layout(folder)
    result = pipeline.label(labelled, pool, **options)
    labels = (labelled.classes[i] for i in result.labels.tolist())
    labelfile.write(out, zip(pool.names, labels, result.confidence.tolist(), strict=True))
    _say(result)
    print(f"Wrote {out}")


def train(folder: Path, out: Path, labels: Path | None, **options: Any) -> None:
    """Train on a folder, with an annotator's labels or with those of a CSV file."""
    labelled, pool = _layout(folder)
    if labels:
        given = labelfile.read(labels, pool.names, labelled.classes)
        print(f"{labels} labels {len(given):,} of them; {len(pool) - len(given):,} are left out.", flush=True)
        pool, options["pool_labels"] = folders.Images(folder, [pool.paths[i] for i in given]), list(given.values())
    result = pipeline.train(labelled, pool, out=out, **options)
    if result.labelling:
        _say(result.labelling)
    clean, robust = (
        Accuracy(**{k: v for k, v in result.description[key].items() if k != "interval"}) for key in ("clean", "robust")
    )
    _scores(clean, robust, result.description["eps"])
    if result.description["collapsed"]:
        print("The model has collapsed to one class. Train with a smaller --eps or more --updates.")
    print(f"Wrote {out}; open {out / 'report.html'}")


def _scores(clean: Accuracy, robust: Accuracy, eps: float) -> None:
    print(f"Clean accuracy: {clean.describe()}\nRobust accuracy at {eps * 255:.3g}/255: {robust.describe()}")


def evaluate_saved(path: Path, source: str, *, eps: str | None, attack: str, images: int) -> None:
    """Score a saved model on a folder of classes or on a named data set's test images. Classes match by name."""
    description, model = saved.describe(path), saved.load(path).to(hardware.default_device())
    radius, classes = values.radius("eps", description["eps"] if eps is None else eps), description["classes"]
    values.attack("attack", attack)
    labelled: Any
    if Path(source).is_dir():
        labelled = folders.by_class(Path(source))
        names = labelled.classes
    elif source in catalogue.DATA:
        labelled, names = data.load(source)[2:], catalogue.class_names(source)
        if set(classes) < set(names):  # a model of some of its classes is scored on those
            known = torch.tensor([name in classes for name in names])[labelled[1]]
            labelled = tuple(tensor[known] for tensor in labelled)
    else:
        raise FileNotFoundError(f"{source} is neither a folder nor one of {', '.join(catalogue.DATA)}")
    x, y = gather.read_labelled(labelled, tuple(description["size"]))
    if unknown := [names[i] for i in y.unique().tolist() if names[i] not in classes]:
        raise ValueError(f"the model does not know {', '.join(unknown)}. Its classes are: {', '.join(classes)}")
    y = torch.tensor([classes.index(name) if name in classes else -1 for name in names])[y]
    some = seeds.permutation(len(x), "evaluate")[:images]
    _scores(
        evaluate.accuracy(model, x, y),
        evaluate.robust_accuracy(model, x[some], y[some], eps=radius, attack=attack),
        radius,
    )
