"""Time and peak memory of `rct train` on a small and a large folder, and of a `laptop` run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.speed import Row
from rctlib import data
from rctlib.runs.profiles import LAPTOP
from rctlib.runs.store import Store


def _cost(store: Path, *words: object) -> str:
    """The CPU time and peak memory of one `rct` command on one thread."""
    environment = os.environ | {"RCT_RUNS": str(store), "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(
        [sys.executable, "-m", "rctlib", *map(str, words)], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"rct {words[0]} failed")
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def scaling() -> Iterator[Row]:
    """The large folder links to each of CIFAR-10's images ten times. `smoke` keeps the training itself short."""
    x, _, x_test, y_test = data.load("cifar10")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        named = [(f"labeled/{y_test[i]}/{i}.png", x_test[i]) for i in range(1000)]
        for name, image in named + [(f"unlabeled/0/{i}.png", image) for i, image in enumerate(x)]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.permute(1, 2, 0).numpy()).save(root / name, compress_level=1)
        for copies in (1, 10):
            for copy in range(1, copies):
                (folder := root / "unlabeled" / str(copy)).mkdir()
                for path in (root / "unlabeled" / "0").iterdir():
                    (folder / path.name).hardlink_to(path)
            value = _cost(
                root / "runs",
                "train",
                root,
                "--out",
                root / f"model{copies}",
                "--annotator",
                "fixmatch",
                "--profile",
                "smoke",
            )
            yield {
                "job": f"`rct train --profile smoke` on {copies * len(x):,} files of 32 pixels",
                "value": value,
            }
        Store(root / "runs").plan(LAPTOP.annotator("cifar", "deep-co-training", updates=20), "laptop", 0)
        value = _cost(root / "runs", "work")
        yield {
            "job": "`rct work` on `laptop` deep co-training, cut to 20 updates",
            "value": value,
        }
