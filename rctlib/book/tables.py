"""Runs as a tidy table: one row a run, with its place in the figure and its metrics."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd

from rctlib import catalogue
from rctlib.runs.spec import Evaluation, Spec, from_json
from rctlib.runs.store import Store

FINISHED = ["ok", "collapsed"]
COLUMNS = ["data", "method", "seed", "scale", "profile", "later", "accuracy", "seconds", "status", "run"]


def subject(run: Spec) -> Spec:
    """The run that trained the network: an evaluation's model, or else the run itself."""
    return run.model if isinstance(run, Evaluation) else run


@cache
def reseeded(run: Spec, seed: int) -> Spec:
    """The same run from another seed. An evaluation's own seed only starts its attack, and stays."""

    def change(content: dict[str, Any]) -> dict[str, Any]:
        changed = {name: change(value) if isinstance(value, dict) else value for name, value in content.items()}
        return changed if content.get("kind") in ("evaluation", None) else changed | {"seed": seed}

    return from_json(change(run.to_json()))


def metrics(store: Store, run: Spec) -> dict[str, Any]:
    """A run's metrics; none unless it finished without collapsing."""
    if (record := store.record(run)) is None or record["status"] != "ok":
        return {}
    final = {"total_variation": curve[-1]} if (curve := record["curves"].get("total_variation")) else {}
    return final | {name: value for name, value in record["metrics"].items() if name != "interval"}


def images(run: Spec, metric: str) -> tuple[int, bool]:
    """How many images a metric is a mean over, and whether every seed has the same ones."""
    entry, settings = catalogue.DATA[run.data], run.to_json()
    if run.kind == "annotator" and metric == "accuracy":
        return settings["pool"], False
    if run.kind == "mining" and metric.startswith(("train_", "wrong_")):
        return settings["images"], False
    tuning = getattr(subject(run), "tuning", False)
    scored = settings["images"] if run.kind == "evaluation" else entry.validation if tuning else entry.test
    return min(scored, 1000) if metric == "total_variation" else scored, not tuning


def row(store: Store, run: Spec, place: dict[str, Any], failed: bool = False) -> dict[str, Any]:
    """The columns that every table has, then the grid's own `place` and the metrics."""
    model, record = subject(run), store.record(run) or {"status": "failed" if failed else "missing"}
    columns: dict[str, Any] = {"data": catalogue.DATA[run.data].title, "method": model.name}
    columns |= {name: getattr(model, name) for name in ("pool", "epochs", "seed") if hasattr(model, name)}
    if model.kind == "robust":
        columns["test"] = run.name if run.kind == "evaluation" else "standard"
    measured = {"accuracy": float("nan"), **metrics(store, run), "seconds": record.get("seconds", float("nan"))}
    return columns | place | measured | {"status": record["status"], "run": run.id}


def select(rows: pd.DataFrame, **where: Any) -> pd.DataFrame:
    """The rows with these values in these columns. A list stands for any of its values."""
    keep = pd.Series(True, rows.index)
    for column, value in where.items():
        keep &= rows[column].isin(value if isinstance(value, list) else [value]) if len(rows) else keep
    return rows[keep].copy()


def mean(rows: pd.DataFrame, metric: str = "accuracy", **where: Any) -> float:
    """A metric's mean over the selected rows; NaN if none of them has been run."""
    return float(select(rows, **where)[metric].mean()) if metric in rows else float("nan")


def complete(rows: pd.DataFrame, by: Sequence[str] = (), profiles: int = 2) -> pd.DataFrame:
    """The finished runs of each scale whose first seed has no hole, at the largest few `profiles`.

    With `by`, each group of those columns is complete or not on its own. If nothing is, the first
    scale is returned with its holes. What is left out is noted for the figure's caption.
    """
    done, parts = rows.status.isin(FINISHED), list[pd.DataFrame]()
    for _, group in rows.groupby(list(by), sort=False) if by else [((), rows)]:
        whole, seen = [], set[str]()
        for _, part in group.groupby("scale", sort=False):
            new = set(part.run[done[part.index]]) - seen  # a larger profile may only repeat a smaller one's runs
            if new and done[part.index[part.seed == part.seed.min()]].all():
                whole.append(part[done[part.index]])
                seen |= new
        largest = list(dict.fromkeys(part.profile.iloc[0] for part in whole))[-profiles:]
        parts += [part for part in whole if part.profile.iloc[0] in largest]
    shown = pd.concat(parts).sort_index() if parts else rows[rows.scale == next(iter(rows.scale), None)].copy()
    left = rows[~done & rows.profile.isin([*shown.profile, *rows.profile[:1]])].drop_duplicates("run")
    shown.attrs["missing"] = left.status.value_counts().to_dict()
    return shown
