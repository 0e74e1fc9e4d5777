"""The commands that work on a user's own images."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rctlib.support import values

app = typer.Typer()
Folder = Annotated[
    Path, Argument(metavar="DIR", help="Holds CLASS/, labeled/CLASS/ or train/CLASS/, and any unlabeled/.")
]
AnnotatorName = Annotated[str | None, Option(help="pretrained if that extra is installed, otherwise fixmatch.")]
Backbone = Annotated[str | None, Option(help="The pretrained annotator's model: a Hugging Face name or a folder.")]
Size = Annotated[int | None, Option(min=12, help="The pixels a side; by default about 32, in the images' shape.")]
Flip = Annotated[bool | None, Option(help="Mirror images in training; by default, if the labels show it is safe.")]
Scale = Annotated[str, Option(help="Network size and schedule: smoke, laptop, gpu or paper.")]
LabelUpdates = Annotated[int | None, Option(min=1, help="The annotator's updates, in place of the default.")]
Eps = Annotated[str, Option(help="The L∞ radius, for pixels in [0, 1].")]
Force = Annotated[bool, Option("--force", help="Replace --out if it exists.")]
Seed = Annotated[int, Option(min=0, help="Seeds the split and the training.")]
Model = Annotated[Path, Argument(help="A folder that `rct train` wrote.")]


@app.command()
def label(
    folder: Folder,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("labels.csv"),
    annotator: AnnotatorName = None,
    backbone: Backbone = None,
    size: Size = None,
    flip: Flip = None,
    profile: Scale = "laptop",
    label_updates: LabelUpdates = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Pseudo-label your own images."""
    options = dict(locals())
    from rctlib.own import commands

    commands.label(**options)


@app.command()
def train(
    folder: Folder,
    out: Annotated[Path, Option(help="Folder for the weights, their description and the report.")],
    labels: Annotated[Path | None, Option(help="A labels.csv to use in place of an annotator.")] = None,
    eps: Eps = "8/255",
    annotator: AnnotatorName = None,
    backbone: Backbone = None,
    size: Size = None,
    flip: Flip = None,
    profile: Scale = "laptop",
    label_updates: LabelUpdates = None,
    updates: Annotated[int | None, Option(min=1, help="The effort; by default it suits the data and machine.")] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Label your own images, train a robust model on them, and report on it."""
    options: dict[str, Any] = locals() | {"eps": values.radius("eps", eps)}
    from rctlib.own import commands

    commands.train(**options)


@app.command()
def evaluate(
    model: Model,
    data: Annotated[str, Argument(help="A folder of classes, or cifar10, svhn or svhn-sample.")],
    eps: Annotated[str | None, Option(help="The L∞ radius; by default the one trained for.")] = None,
    attack: Annotated[str, Option(help="strong, autoattack, or pgd-20 and the like.")] = "strong",
    images: Annotated[int, Option(min=1, help="Attack at most this many, drawn at random.")] = 1000,
) -> None:
    """Measure the clean and robust accuracy of a saved model."""
    radius = None if eps is None else values.radius("eps", eps)
    from rctlib.own import commands

    commands.evaluate_saved(model, data, eps=radius, attack=attack, images=images)


@app.command()
def predict(
    model: Model,
    images: Annotated[Path, Argument(help="An image, or a folder of them at any depth.")],
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("predictions.csv"),
    force: Force = False,
) -> None:
    """Label new images with a saved model."""
    from rctlib.own import commands

    commands.predict(model, images, out, force)


@app.command()
def export(
    model: Model,
    out: Annotated[Path, Option(help="The ONNX file to write.")] = Path("model.onnx"),
    force: Force = False,
) -> None:
    """Write a saved model as ONNX. It needs the onnx extra."""
    from rctlib import own

    own.export(model, out, force=force)
    print(f"Wrote {out}")
