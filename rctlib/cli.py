"""The `rct` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import itertools
import math
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rctlib import machine, values

STARTED = time.time()
app = typer.Typer(
    help="Reproduce robust co-training and hard mining, or train a robust model on your own images. "
    "RCT_DATA names the data folder and RCT_RUNS your store of runs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command()
def book(
    out: Annotated[Path, Option(help="Folder for the HTML.")] = Path("_build/html"),
    profile: Annotated[str, Option(help="auto shows the largest complete one; smoke trains on tiny data.")] = "auto",
) -> None:
    """Run every notebook on the stored runs, and build the HTML."""
    from rctlib.book import build
    from rctlib.runs import profiles

    print(f"Open {build.build(out, values.choice('profile', profile, ['auto', *profiles.PROFILES]))}")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    notebook: Annotated[str, Argument(help="A notebook's name or file, followed by any number of: -p NAME VALUE")],
    out: Annotated[Path | None, Option(help="The executed notebook; by default a new file named after it.")] = None,
) -> None:
    """Run one notebook through papermill, training what is missing."""
    import yaml

    from rctlib.book import notebooks

    words, parameters = context.args, dict[str, Any]()
    if len(words) % 3 or set(words[::3]) - {"-p", "--parameters"}:
        raise ValueError(f"parameters are given as -p NAME VALUE; got: {' '.join(words)}")
    for name, text in zip(words[1::3], words[2::3], strict=True):
        try:  # numbers stay text, which YAML would misread ("010", "1e-3"); the notebook parses them
            parameters[name] = None if text in ("None", "null") else yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            raise ValueError(f"the value of {name} cannot be read: {text}") from None
    source = notebooks.locate(notebook)
    names = (Path(f"{source.stem}{f'-{n}' * (n > 1)}.ipynb") for n in itertools.count(1))
    out = out or next(name for name in names if not name.exists())
    if out.resolve() == source.resolve() or out.suffix != ".ipynb":
        raise ValueError(f"--out must be an .ipynb file other than the notebook itself; got {out}")
    began = time.time()
    notebooks.execute(source, out, parameters)
    print(f"Wrote {out}")
    _fail_on_failures(began)


def _fail_on_failures(since: float) -> None:
    from rctlib.runs.store import Store

    if failures := [f"{id}: {f['cause']}" for id, f in Store().failures().items() if f["time"] >= since]:
        raise ValueError("these runs failed, and are marked so in the figure:\n" + "\n".join(failures))


@app.command()
def plan(profile: Annotated[str, Option(help="smoke, laptop, gpu or paper.")] = "laptop") -> None:
    """List the missing runs, most valuable first, and leave them for `rct work`."""
    from rctlib.book import notebooks
    from rctlib.runs import cost, listing, profiles
    from rctlib.runs.store import Store

    profiles.get(profile)
    notebooks.plan(profile)
    store = Store()
    todo, clock = store.missing(store.planned(profile)), cost.Clock(store, cost.device_for(profile))
    for spec in todo:
        print(f"{spec.id:24} {cost.duration(clock.seconds(spec)):>8}  {listing.describe(spec.to_json())}")
    print(f"{len(todo)} runs, {clock.total(todo)}. Start them with: rct work" if todo else "Nothing is missing.")


def seconds(budget: str) -> float:
    """Seconds from a time such as `90s`, `9m` or `1h30m`."""
    if not re.fullmatch(r"(\d+(\.\d+)?[smh])+", budget):
        raise ValueError(f"budget must be a time with its unit, such as 90s, 9m or 1h30m; got {budget!r}")
    return sum(float(n) * {"s": 1, "m": 60, "h": 3600}[unit] for n, unit in re.findall(r"([\d.]+)([smh])", budget))


Jobs = Annotated[int | None, Option(min=1, help="Runs at a time: one for each core, or one with a GPU.")]


@app.command()
def work(
    budget: Annotated[str | None, Option(help="Stop within this time, such as 9m; the next call goes on.")] = None,
    profile: Annotated[str | None, Option(help="Only the runs planned for this profile.")] = None,
    jobs: Jobs = None,
    threads: Annotated[int, Option(min=1, help="CPU threads for each run.")] = 1,
    scheduler: Annotated[str | None, Option(help="Address of a Dask scheduler to run them on.")] = None,
) -> None:
    """Train the planned runs."""
    from rctlib.runs import cluster, cost, profiles, worker
    from rctlib.runs.store import Store

    deadline, store = STARTED + seconds(budget) if budget else math.inf, Store()
    if not (todo := store.missing(store.planned(profile and profiles.get(profile).name))):
        print("Nothing is planned. `rct plan` finds the missing runs.")
        return
    print(f"{len(todo)} runs, {cost.Clock(store, machine.device()).total(todo)}.", flush=True)
    if scheduler:
        well = cluster.work(store, scheduler, profile, deadline=deadline)
    else:
        well = worker.work(store, profile, deadline=deadline, jobs=jobs, threads=threads)
    print(f"{len(store.missing(store.planned(profile)))} runs are left.")
    if not well:
        raise ValueError("some runs failed; `rct results` lists their causes")


@app.command()
def verify(
    ids: Annotated[list[str] | None, Argument(help="The runs to check; without any, some at random.")] = None,
    runs: Annotated[int, Option(min=1, help="How many to pick.")] = 3,
    seed: Annotated[int, Option(min=0, help="Seeds the pick.")] = 0,
    jobs: Jobs = None,
) -> None:
    """Train stored runs again from nothing, and compare the numbers."""
    from rctlib.runs import cost, listing, verify, worker
    from rctlib.runs.store import Store

    store, device = Store(), machine.device()
    specs = verify.named(store, ids) if ids else verify.at_random(store, runs, seed, device)
    for spec in specs:
        print(f"{spec.id:24} {listing.describe(spec.to_json())}")
    todo = (empty := verify.empty_store(store, specs)).missing(specs)
    print(f"With those that they need, {len(todo)} runs, {cost.Clock(store, device).total(todo)}.", flush=True)
    worker.work(empty, jobs=jobs)
    if left := empty.missing(specs):
        raise ValueError(f"{len(left)} runs are left; the same command goes on")
    if not verify.report(store, empty, specs):
        raise ValueError("some runs do not match their records")


@app.command()
def results(csv: Annotated[bool, Option("--csv", help="Every column, as CSV.")] = False) -> None:
    """Show the stored runs as a table."""
    from rctlib.runs import listing
    from rctlib.runs.store import Store

    (listing.write_csv if csv else listing.write_text)(listing.rows(Store()), sys.stdout)


Folder = Annotated[Path, Argument(metavar="DIR", help="Holds labeled/CLASS/… and unlabeled/….")]
AnnotatorName = Annotated[str | None, Option(help="pretrained if that extra is installed, otherwise fixmatch.")]
Backbone = Annotated[str | None, Option(help="The pretrained annotator's model: a Hugging Face name or a folder.")]
Size = Annotated[int, Option(min=12, help="Images are resized to this many pixels a side.")]
Flip = Annotated[bool, Option(help="Mirror images in training. Turn it off for text and digits.")]
Scale = Annotated[str, Option(help="Network size and schedule: smoke, laptop, gpu or paper.")]
LabelUpdates = Annotated[int | None, Option(min=1, help="The annotator's updates, in place of the profile's.")]
Eps = Annotated[str, Option(help="The L∞ radius, for pixels in [0, 1].")]
Force = Annotated[bool, Option("--force", help="Replace --out if it exists.")]
Seed = Annotated[int, Option(min=0, help="Seeds the split and the training.")]


@app.command()
def label(
    folder: Folder,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("labels.csv"),
    annotator: AnnotatorName = None,
    backbone: Backbone = None,
    size: Size = 32,
    flip: Flip = True,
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
    size: Size = 32,
    flip: Flip = True,
    profile: Scale = "laptop",
    label_updates: LabelUpdates = None,
    updates: Annotated[int | None, Option(min=1, help="Robust updates, in place of the profile's.")] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Label your own images, train a robust model on them, and report on it."""
    options: dict[str, Any] = locals() | {"eps": values.radius("eps", eps)}
    from rctlib.own import commands

    commands.train(**options)


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="A folder that `rct train` wrote.")],
    data: Annotated[str, Argument(help="A folder of classes, or cifar10, svhn or svhn-sample.")],
    eps: Annotated[str | None, Option(help="The L∞ radius; by default the one trained for.")] = None,
    attack: Annotated[str, Option(help="strong, autoattack, or pgd-20 and the like.")] = "strong",
    images: Annotated[int, Option(min=1, help="Attack at most this many, drawn at random.")] = 1000,
) -> None:
    """Measure the clean and robust accuracy of a saved model."""
    from rctlib.own import commands

    commands.evaluate_saved(model, data, eps=eps, attack=attack, images=images)


def main() -> None:
    """Run the command. A fault in the input ends it with one line and status 1."""
    machine.share_cores()
    try:
        app(prog_name="rct")
    except (ValueError, OSError, ImportError, ArithmeticError) as error:
        sys.exit(f"rct: {error}")
