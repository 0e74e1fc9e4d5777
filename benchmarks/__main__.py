"""`python -m benchmarks [JOB ...]` runs the jobs, stores their rows, and rewrites the book's tables."""

import json
import sys
from importlib import metadata
from pathlib import Path

from benchmarks import agreement, profile, scaling, speed
from benchmarks.speed import FP32, OURS, TUNED, Row
from rctlib.runs.executor import commit
from rctlib.support import files, hardware, values

JOBS = {
    job.__name__: job
    for job in (
        speed.training,
        speed.evaluation,
        speed.cotraining,
        speed.mining,
        speed.commands,
        scaling.scaling,
        profile.profile,
        agreement.precision,
        agreement.attacks,
    )
}


def _rate(result: Row) -> str:
    return (
        f"{result['rate']:,.{int(result['rate'] < 100)}f} ±{(result['high'] - result['low']) / result['rate'] / 2:.0%}"
    )


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows]) + "\n"


def tables(stored: dict[str, Row]) -> str:
    """The stored rows in Markdown."""
    rows = [row for name in JOBS if name in stored for row in stored[name]["rows"]]
    ratios, details = [], []
    for row in (row for row in rows if "rates" in row):
        rates = row["rates"]
        ours = rates[OURS]["rate"]
        best = max((name for name in rates if name not in (OURS, TUNED, FP32)), key=lambda name: rates[name]["rate"])
        ratio = ours / rates[best]["rate"]
        tuned = f"{ours / rates[TUNED]['rate']:.2f}×" if TUNED in rates else ""
        fp32 = f"{rates[FP32]['rate'] / rates[best]['rate']:.2f}×" if FP32 in rates else ""
        ratios.append(
            [
                row["job"],
                f"**{ratio:.2f}×** {best}",
                tuned,
                fp32,
                f"{row['ceiling']:.0%}" if "ceiling" in row else "",
            ]
        )
        details += [[row["job"], name, _rate(result), f"{result['start_up']:.1f} s"] for name, result in rates.items()]
    checks = [[row["job"], row["value"]] for row in rows if "value" in row]
    first = stored[next(name for name in JOBS if name in stored)]
    machine, versions = first["hardware"], ", ".join(f"{name} {version}" for name, version in first["versions"].items())
    threads = f", {machine['threads']} threads" * (machine["device"] == "cpu")
    ceiling = f" The ceiling is {first['ceiling'] / 1e9:,.0f} GFLOP/s." if "ceiling" in first else ""
    return (
        f"{machine['name']}{threads}, {machine['precision']}; {versions}.{ceiling}\n\n"
        + _table(
            ["Job", "Against the fastest peer", "Against the tuned peer", "Without bf16", "Of the ceiling"],
            ratios,
        )
        + _table(["Check", "Measured"], checks) * bool(checks)
        + ":::{dropdown} Every contender's rate\n"
        + _table(["Job", "Contender", "Images a second", "Start-up"], details)
        + ":::\n"
    )


def main() -> None:
    """Run the jobs named on the command line, or all of them."""
    path = Path(__file__).parent / "results" / f"{speed.DEVICE.type}.json"
    page = files.PROJECT / "book" / "manual" / f"measured-{speed.DEVICE.type}.txt"
    versions = {
        name: metadata.version(name) for name in ("torch", "adversarial-robustness-toolbox", "torchattacks", "foolbox")
    }
    for name in [values.choice("job", name, JOBS) for name in sys.argv[1:]] or JOBS:
        job: Row = {"hardware": hardware.describe(), "versions": versions, "commit": commit(), "rows": []}
        if name == "training":
            job["ceiling"] = speed.ceiling()
        for row in JOBS[name]():  # each row is stored at once, so a job that is cut short keeps them
            job["rows"].append(row)
            print(row["job"], row.get("value") or {k: _rate(v) for k, v in row["rates"].items()}, flush=True)
            stored = (json.loads(path.read_bytes()) if path.exists() else {}) | {name: job}
            files.write(path, json.dumps(stored, indent=1, ensure_ascii=False).encode())
            files.write(page, tables(stored).encode())


if __name__ == "__main__":
    main()
