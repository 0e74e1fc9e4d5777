"""`python -m benchmarks.photos [CASE ...] [--seeds 0 1 2]` runs `own.train` with its defaults on real folders.

Each run is stored in results/photos.json, and the manual's table is rewritten from that file.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from rctlib import catalogue, data, own
from rctlib.runs.executor import commit
from rctlib.support import files, hardware, images

RESULTS = Path(__file__).parent / "results"
TESTED = 400  # images of a named data set
Truth = dict[str, str]  # the class of each file of the pool


def clothing(root: Path) -> Truth:
    """The folder to practise on."""
    own.practice(root)
    return {path.name: path.parent.name for path in (files.data_folder() / "clothing" / "train").glob("*/*")}


def all_labelled(root: Path) -> Truth:
    """The same photographs with all their labels, which is the most that an annotator could give."""
    truth = clothing(root)
    for path in list((root / "unlabeled").iterdir()):
        path.rename(root / "labeled" / truth[path.name] / path.name)
    (root / "unlabeled").rmdir()
    return {}


def named(name: str, classes: range, labelled: int, pool: int, root: Path) -> Truth:
    """The first images of some classes of a named data set."""
    (x, y, x_test, y_test), names = data.load(name), catalogue.class_names(name)
    rows = [i for i, k in enumerate(y.tolist()) if k in classes][: labelled + pool]
    chosen = [(f"labeled/{names[y[i]]}" if n < labelled else "unlabeled", i, x) for n, i in enumerate(rows)]
    for k in classes:
        chosen += [(f"test/{names[k]}", i, x_test) for i in (y_test == k).nonzero()[: TESTED // len(classes), 0]]
    for place, i, pixels in chosen:
        (root / place).mkdir(parents=True, exist_ok=True)
        images.read(pixels[i]).save(root / place / f"{int(i)}.png")
    return {f"{i}.png": names[y[i]] for i in rows}


CASES: dict[str, tuple[str, Callable[[Path], Truth]]] = {
    "clothing": ("Clothing, 200 + 2,868", clothing),
    "clothing-fixmatch": ("The same, FixMatch", clothing),
    "clothing-labelled": ("Clothing, 3,068", all_labelled),
    "cifar": ("CIFAR-10, 300 + 1,200", partial(named, "cifar10", range(10), 300, 1200)),
    "cifar-alone": ("CIFAR-10, 300", partial(named, "cifar10", range(10), 300, 0)),
    "two": ("Horses and ships, 170 + 30", partial(named, "cifar10", range(7, 9), 170, 30)),
    "two-alone": ("Horses and ships, 170", partial(named, "cifar10", range(7, 9), 170, 0)),
    "digits": ("SVHN sample, 500 + 1,000", partial(named, "svhn-sample", range(10), 500, 1000)),
    "digits-fixmatch": ("The same, FixMatch", partial(named, "svhn-sample", range(10), 500, 1000)),
}


def run(case: str, seed: int) -> dict[str, Any]:
    """One training, whose model stays in `photos/` in the store."""
    out, features = files.runs_folder() / "photos" / f"{case}-{seed}", files.runs_folder() / "features"
    annotator = "fixmatch" if case.endswith("-fixmatch") else "pretrained"
    row = {"case": case, "seed": seed, "commit": commit(), "hardware": hardware.describe()}
    row["cold"] = annotator == "fixmatch" or not features.exists()
    with tempfile.TemporaryDirectory() as scratch:
        truth, before = CASES[case][1](root := Path(scratch) / "photos"), time.process_time()
        result = own.train(root, out=out, annotator=annotator, seed=seed, force=True)
        row["core_seconds"] = round(time.process_time() - before)
    if found := result.labelling:
        guesses = zip(found.names, found.labels.tolist(), strict=True)
        row["pool_right"] = fmean(truth[Path(name).name] == found.classes[k] for name, k in guesses)
    return row | {"model": result.description}


def markdown(titles: list[str], lines: list[list[str]]) -> str:
    """A table."""
    return "".join(f"| {' | '.join(line)} |\n" for line in [titles, ["---"] * len(titles), *lines])


def publish(name: str, rows: list[dict[str, Any]], page: str) -> None:
    """Store the rows, one to a line, and write the manual's piece."""
    files.write(RESULTS / f"{name}.json", "[\n{}\n]\n".format(",\n".join(map(json.dumps, rows))).encode())
    files.write(files.PROJECT / "book" / "manual" / f"measured-{name}.txt", page.encode())
    print(page)


def table(rows: list[dict[str, Any]]) -> str:
    """Each run's figures, in Markdown."""

    def cells(row: dict[str, Any]) -> list[str]:
        model, counts = row["model"], pd.DataFrame(row["model"]["by_class"]).sum(numeric_only=True)
        fate = ", left out" * model["training"]["pool_did_harm"]
        pool = f"{row['pool_right']:.1%}{fate}" if "pool_right" in row else ""
        scores = [f"{model[key]['value']:.1%} ({counts[key] / counts['images']:.1%})" for key in ("clean", "robust")]
        plain = ", ".join(f"{model['plain'][key]['value']:.0%}" for key in ("clean", "robust"))
        minutes = f"{row['core_seconds'] / 60:.1f}" + "*" * (bool(pool) and not row["cold"])
        minutes += f" ({row['hardware']['precision']}, {model['training']['updates']:,} updates)"
        return [CASES[row["case"]][0], str(row["seed"]), pool, *scores, plain, minutes]

    titles = ["Labelled + pool", "Seed", "Pool right", "Clean", "Strong attack", "Plainly trained", "Core-minutes"]
    lines = [cells(row) for row in sorted(rows, key=lambda row: list(CASES).index(row["case"]))]
    machine = "; ".join(sorted({"{name}, threads: {threads}".format(**row["hardware"]) for row in rows}))
    return f"{markdown(titles, lines)}\n{machine}. \\* Features may have come from the store.\n"


def main() -> None:
    """Run the cases named on the command line, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    for case in options.cases or CASES:
        for seed in options.seeds:
            row, path = run(case, seed), RESULTS / "photos.json"
            stored = json.loads(path.read_bytes()) if path.exists() else []
            rows = [*(old for old in stored if (old["case"], old["seed"]) != (case, seed)), row]
            publish("photos", rows, table(rows))


if __name__ == "__main__":
    main()
