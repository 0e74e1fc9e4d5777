"""Join a notebook's grid of runs with the store: train or plan what is missing, and tabulate the rest."""

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure

from rctlib import catalogue
from rctlib.book import figures, verdicts
from rctlib.runs import cost, profiles, worker
from rctlib.runs.profiles import Profile
from rctlib.runs.spec import Evaluation, Spec
from rctlib.runs.store import Store
from rctlib.support import cores, values

Cell = dict[str, Any]


def cell(run: Spec, priority: float, **where: Any) -> Cell:
    """One run and its place in a figure. Workers take lower priorities first, and first seeds before others."""
    seed = (run.model if isinstance(run, Evaluation) else run).seed  # an evaluation's own seeds only its attack
    return {"run": run, "priority": priority + 100 * bool(seed), "seed": seed, **where}


def train_now(wanted: Callable[[], list[Spec]], store: Store) -> None:
    """Train what is missing in this process. A data set that cannot be had stops it before any training."""
    if not (missing := store.missing(wanted())):
        return
    from rctlib import data

    for name in dict.fromkeys(spec.data for spec in missing):
        data.load(name)
    worker.drain(wanted, store)


@dataclass(frozen=True)
class View:
    """A grid at one profile. `table` has a row for each cell: its place, `status`, metrics and `curves`."""

    profile: Profile
    table: pd.DataFrame

    @classmethod
    def of(cls, profile: Profile, cells: Iterable[Cell], store: Store) -> "View":
        """Look every cell up. Only a run whose status is `ok` has metrics and curves."""
        rows, failures = [], store.failures()
        for entry in cells:
            failed = any(run.id in failures for run in worker.lineage(entry["run"]))
            record = store.record(entry["run"]) or {"status": "failed" if failed else "missing"}
            shown = record if record["status"] == "ok" else {"metrics": {}, "curves": {}}
            row = {"accuracy": float("nan"), "images": float("nan"), **shown["metrics"], **entry}
            rows.append(
                row | {"status": record["status"], "curves": shown["curves"], "hardware": record.get("hardware")}
            )
        return cls(profile, pd.DataFrame(rows))

    @property
    def finished(self) -> "pd.Series[bool]":
        """Which cells have a record."""
        return self.table.status.isin(["ok", "collapsed"])

    def where(self, only: str | None) -> "View":
        """The cells that match a query."""
        return View(self.profile, self.table.query(only)) if only else self

    def complete(self, part: str | None) -> "View":
        """The groups of cells, by the column `part`, that have no hole. Without a `part`, all cells are one group."""
        groups = self.table[part] if part else [0] * len(self.table)
        return View(self.profile, self.table[self.finished.groupby(groups).transform("all")])

    def caption(self) -> str:
        """The profile, data, hardware and seeds behind a figure, and what is missing."""
        runs = self.table.drop_duplicates("run")
        done = runs[self.finished[runs.index]]
        data = " and ".join(dict.fromkeys(catalogue.DATA[run.data].title for run in runs.run))
        machines = ", ".join(sorted({hardware["name"] for hardware in done.hardware}))
        seeds = sorted(set(done.seed))
        parts = [f"Profile {self.profile.name}", data]
        if seeds:
            some = " (fewer for some points)" * (done.seed.value_counts().nunique() > 1)
            parts += [machines, f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}{some}"]
        counts = runs.status.value_counts()
        parts.append(f"{counts.get('ok', 0)} of {len(runs)} runs")
        parts += [f"{counts[status]} {status}" for status in ("missing", "collapsed", "failed") if status in counts]
        warning = " This is a test of the code, not a result." if self.profile.name == "smoke" else ""
        return " · ".join(parts) + "." + warning


class Study:
    """A notebook's runs. `grid(profile)` yields their cells.

    With `train`, missing runs are trained now; without it, they are left for `rct work`. The profile
    `"auto"` does neither: it shows the largest complete profile, and any larger one that has begun.
    """

    def __init__(self, grid: Callable[[Profile], Iterable[Cell]], profile: object, train: object) -> None:
        cores.share()
        self.store, self.train = Store(), values.flag("train", train) and profile != "auto"
        if values.choice("profile", profile, [*profiles.PROFILES, "auto"]) == "auto":
            views = [View.of(p, grid(p), self.store) for p in (profiles.LAPTOP, profiles.GPU, profiles.PAPER)]
            # A larger profile has begun once it has a run of its own: the 2-D toys are the same at every scale.
            begun = views[:1]
            for view in views[1:]:
                if set(view.table.run[view.finished]).difference(*(smaller.table.run for smaller in begun)):
                    begun.append(view)
            self.views = begun[max((i for i, view in enumerate(begun) if view.finished.all()), default=0) :]
            return
        p = profiles.get(profile)
        if self.train:
            self._train(lambda: [c["run"] for c in sorted(grid(p), key=lambda c: c["priority"])], p)
        else:
            for place, entry in enumerate(grid(p)):
                if self.store.record(entry["run"]) is None:  # ties keep the grid's order: a model, then its attacks
                    self.store.plan(entry["run"], p.name, entry["priority"] + place / 1e6)
        self.views = [View.of(p, grid(p), self.store)]

    def _train(self, wanted: Callable[[], list[Spec]], profile: Profile) -> None:
        if (missing := self.store.missing(wanted())) and profile.name != "smoke":
            from rctlib.support import hardware, progress

            estimate = cost.Clock(self.store, hardware.default_device().type).total(missing)
            progress.say(f"Training {len(missing)} runs, {estimate}. Interrupted, they resume; train=False skips them.")
        train_now(wanted, self.store)

    @property
    def profile(self) -> Profile:
        """The main profile."""
        return self.views[0].profile

    @property
    def table(self) -> pd.DataFrame:
        """The main profile's cells."""
        return self.views[0].table

    def caption(self, only: str | None = None) -> str:
        """The main profile's caption."""
        return self.views[0].where(only).caption()

    def compute(self, run: Spec) -> dict[str, list[float]]:
        """A quick run's curves, for an explorer. Under a live kernel, the run is trained if it is missing."""
        if not figures.static():
            train_now(lambda: [run], self.store)
        record = self.store.record(run)
        return dict(record["curves"]) if record and record["status"] == "ok" else {}

    def show(
        self,
        draw: Callable[[pd.DataFrame], Figure],
        alt: str,
        *,
        only: str | None = None,
        part: str | None = None,
        headline: bool = False,
    ) -> None:
        """Draw the cells that match `only`, with a caption. A `headline` figure also opens the book.

        The main profile is drawn with its holes. A larger one follows if it is complete, or as far
        as it has complete parts: groups of cells with the same value in the column `part`.
        """
        main, *larger = (view.where(only) for view in self.views)
        for view in (main, *(view.complete(part) for view in larger)):
            if len(view.table):
                figures.show(draw(view.table), alt, view.caption(), headline=headline)

    def judge(self, claims: Callable[[pd.DataFrame], Iterable[verdicts.Claim]], *, front_page: bool = True) -> None:
        """Show a verdict on each claim, at each scale. Those about the two texts also go on the `front_page`."""
        judged = (claim.judged(view.profile.name) for view in self.views for claim in claims(view.table))
        rows = [row for scales in verdicts.by_claim(judged) for row in scales]
        display(HTML(verdicts.html_table(rows)), metadata={"rct_claims": rows if front_page else []})

    def rerun(self, notebook: str) -> None:
        """Show the command that reruns the notebook, and what that costs from nothing."""
        name = self.profile.name
        runs = list({run.id: run for top in self.table.run for run in worker.lineage(top)}.values())
        clock, missing = cost.Clock(self.store, cost.device_for(name)), self.store.missing(self.table.run)
        time = cost.duration(sum(map(clock.seconds, missing)))
        left = f"The {len(missing)} still missing take {time}." if missing else "All are stored."
        text = f"From nothing, its {len(runs)} runs take {clock.total(runs)}. {left}"
        display(HTML(f"<pre>rct run {html.escape(notebook)} -p profile {name}</pre><p>{text}</p>"))
