"""Stored runs as a table."""

import csv
from typing import Any, TextIO

from rctlib.runs.store import Record, Store
from rctlib.support import spreadsheet

SHOWN = (
    "id",
    "data",
    "method",
    "network",
    "labels",
    "pool",
    "seed",
    "attack",
    "accuracy",
    "images",
    "seconds",
    "status",
)


def _settings(spec: Record) -> dict[str, Any]:
    """A spec as one row. An evaluation shows its model's settings too."""
    if spec["kind"] == "evaluation":
        own = {"attack": spec["attack"], "attack_eps": spec["eps"], "attack_step_size": spec["step_size"]}
        return _settings(spec["model"]) | own | {"kind": "evaluation"}
    if spec["kind"] == "annotator":
        return spec | {"network": "probe"} if spec["method"] == "pretrained" else {"network": "none"} | spec
    noise = f"{spec['label_accuracy']:.0%} right" if spec.get("label_accuracy", 1) < 1 else "true"
    labels = spec["labels"]["method"] if spec.get("labels") else noise
    row = {"method": spec.get("sampling"), "train_images": spec.get("images")} | spec
    return row | {"labels": labels}


def describe(spec: Record) -> str:
    """What a run is, in a line."""
    row = _settings(spec)
    named = (f"{key} {row[key]}" for key in ("attack", "labels", "pool", "epochs", "seed") if key in row)
    return ", ".join([row["data"], row["method"], row.get("network", "AOL MLP"), *named])


def rows(store: Store) -> list[dict[str, Any]]:
    """One row for each finished or failed run: its settings, its metrics and its status."""
    table = []
    for record in [*store.records(), *store.failures().values()]:
        row = {"id": record["id"], **_settings(record["spec"]), **record.get("metrics", {})}
        if "interval" in row:
            row["interval_low"], row["interval_high"] = row.pop("interval")
        if "uses" in row:
            row["uses"] = "; ".join(f"{use['kind']} {use['name']} {use['id']}" for use in row["uses"])
        machine = record.get("hardware", {})
        row |= {"hardware" if key == "name" else key: value for key, value in machine.items()}
        table.append(row | {key: record[key] for key in ("status", "seconds", "cause") if key in record})
    return table


def write_csv(table: list[dict[str, Any]], out: TextIO) -> None:
    """Every column."""
    columns = dict.fromkeys(SHOWN)
    for row in table:
        columns |= row
    writer = csv.DictWriter(out, list(columns), lineterminator="\n")
    writer.writeheader()
    for row in table:
        text = {key: value for key, value in row.items() if isinstance(value, str) and key != "labels"}
        writer.writerow(row | {key: spreadsheet.guard(value) for key, value in text.items()})


def write_text(table: list[dict[str, Any]], out: TextIO) -> None:
    """The main columns, aligned."""

    def text(row: dict[str, Any]) -> list[str]:
        shown = dict(row)
        if "accuracy" in row:
            interval = f" [{row['interval_low']:.1%}, {row['interval_high']:.1%}]" if "interval_low" in row else ""
            shown["accuracy"] = f"{row['accuracy']:.1%}{interval}" if row["status"] == "ok" else ""
        if "attack" in row:
            shown["attack"] = f"{row['attack']} at {row['attack_eps']:.3g}"
        if "cause" in row:
            shown["status"] = f"failed: {row['cause']}"
        return [str(shown.get(column, "")) for column in SHOWN]

    lines = [list(SHOWN), *map(text, table)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(SHOWN))]
    out.writelines("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
