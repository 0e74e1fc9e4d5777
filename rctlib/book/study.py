"""What a figure notebook calls: its grid becomes a table, its figures get captions, its claims get verdicts."""

import html
import itertools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display

from rctlib.book import figures, parameters, tables, verdicts
from rctlib.book.claims import OTHER_SETTINGS, Claim, Judge
from rctlib.runs import cost, planning, profiles, worker
from rctlib.runs.profiles import Profile
from rctlib.runs.spec import Spec
from rctlib.runs.store import Store, lineage
from rctlib.support import additions, cores, values

Grid = Callable[[Profile], Iterable[Spec | tuple[Spec, dict[str, Any]]]]
HEADLINE, CLAIM, FIGURE, LATER = range(4)  # the order in which missing runs are trained
QUIET = "_rct_quiet"  # in a notebook's scope: it is read for its runs and claims, and shows and queues nothing


def train_now(wanted: list[Spec], store: Store, *, announce: bool = False) -> None:
    """Train what is missing in this process. A data set that cannot be had stops it before any training."""
    if not (missing := store.missing(wanted)):
        return
    from rctlib import data
    from rctlib.support import progress

    if announce:
        estimate = cost.Clock(store).total(missing)
        progress.say(f"Training {len(missing)} runs, {estimate}. Interrupted, they resume; train=False skips them.")
    for name in dict.fromkeys(spec.data for spec in missing):
        data.load(name)
    worker.drain(lambda: wanted, store)


class Study:
    """A notebook's runs and claims.

    `scope` is the notebook's `globals()`, in which `profile`, `train`, `seeds` and the `named` parameters are parsed.
    `named` gives the value that the claims name for each, or its type where that value is `None`. Under any
    other values the study is the reader's own: it has measurements, but no verdicts and none of our findings.
    """

    def __init__(self, name: str, scope: dict[str, Any], /, **named: Any) -> None:
        cores.share()
        profile = values.choice("profile", scope["profile"], [*profiles.PROFILES, "auto"])
        self.name, self.store, self.auto, self.quiet = name, Store(), profile == "auto", QUIET in scope
        self.profile = profiles.get("laptop" if self.auto else profile)
        self.train = values.flag("train", scope["train"]) and not self.auto
        self.changed = parameters.read(scope, {"seeds": list[int], **named})
        self.as_claimed = not self.changed and profile != "smoke"
        self.specs: dict[str, Spec] = {}
        self.tables: list[pd.DataFrame] = []
        self.wanted: list[tuple[int, Spec]] = []
        self.claims: list[verdicts.Row] = []
        self._judge, self._figures = Judge(self.store, self.specs, extend=self.as_claimed), itertools.count(1)

    def runs(self, grid: Grid, *metrics: str) -> pd.DataFrame:
        """One row for each run that `grid(profile)` yields, alone or with a dict of further columns.

        The profile's missing runs are trained now, or without `train` left for `rct work`. As claimed, the
        table also has the other profiles, and the long runs marked `later`, which only `rct plan` queues.
        A `schedule` column tells apart a profile's scales; list them from the shortest to the longest.
        The `metrics` have their columns even before any run has them.
        """
        cells = []
        for p in (profiles.LAPTOP, profiles.GPU, profiles.PAPER) if self.as_claimed else (self.profile,):
            for entry in grid(p):
                run, place = entry if isinstance(entry, tuple) else (entry, {})
                scale = ", ".join(filter(None, [p.name, place.get("schedule")]))
                if self.as_claimed or not place.get("later"):
                    cells.append((run, {"scale": scale, **place, "profile": p.name, "later": bool(place.get("later"))}))
        own = [(LATER if c["later"] else FIGURE, run) for run, c in cells if c["profile"] == self.profile.name]
        self.specs |= {run.id: run for run, _ in cells}
        self.wanted += own
        now = [run for rank, run in own if rank == FIGURE]
        if self.train:
            train_now(now, self.store, announce=self.profile.name != "smoke")
        elif not (self.auto or self.quiet):
            planning.queue(self.store, {run: place for place, run in enumerate(now)}, self.profile.name)
        failures = self.store.failures()
        rows = [
            tables.row(self.store, run, place, any(one.id in failures for one in lineage(run))) for run, place in cells
        ]
        columns = dict.fromkeys([*(name for row in rows for name in row), *tables.COLUMNS, *metrics])
        self.tables.append(pd.DataFrame(rows, columns=list(columns)))
        return self.tables[-1]

    def curves(self, rows: pd.DataFrame, *names: str) -> pd.DataFrame:
        """The rows again, once for each point of the stored curves `names`. A run without them keeps one empty row."""
        stored = [self.stored(self.specs[run]) for run in rows.run]
        points: dict[str, Any] = {name: [curves.get(name, []) for curves in stored] for name in names}
        return rows.assign(**points).explode(list(names), ignore_index=True).astype(dict.fromkeys(names, float))

    def stored(self, run: Spec) -> dict[str, list[float]]:
        """A run's curves; none if it is missing or collapsed."""
        record = self.store.record(run)
        return dict(record["curves"]) if record and record["status"] == "ok" else {}

    def compute(self, run: Spec) -> dict[str, list[float]]:
        """A quick run's curves, for an explorer. Under a live kernel, the run is trained if it is missing."""
        if not figures.static():
            train_now([run], self.store)
        return self.stored(run)

    def gaps(self, rows: pd.DataFrame, of: str, against: Any, by: Sequence[str], **options: Any) -> pd.DataFrame:
        """Each value of the column `of` minus the value `against`, with its interval; see `claims.Judge.gaps`."""
        return self._judge.gaps(rows, of, against, by, **options)

    def caption(self, rows: pd.DataFrame) -> str:
        """The data, seeds, scales and hardware behind some rows, and what is not among them."""
        done, scales = rows[rows.status.isin(tables.FINISHED)].drop_duplicates("run"), []
        for scale, runs in done.groupby("scale", sort=False):
            seeds = runs.seed.value_counts()
            scales.append(f"{'up to ' * (seeds.nunique() > 1)}{len(seeds)} seed{'s' * (len(seeds) > 1)} at {scale}")
        hardware = {(self.store.record(self.specs[run]) or {})["hardware"]["name"] for run in done.run}
        parts = [" and ".join(done.data.unique()), "; ".join(scales), ", ".join(sorted(hardware))]
        left = Counter(rows.attrs.get("missing", {})) + Counter(done.status)
        words = {"collapsed": "collapsed", "failed": "failed", "missing": "not yet trained"}
        parts += [f"{n} run{'s' * (n > 1)} {word}" for status, word in words.items() if (n := left[status])]
        parts += [f"changed: {parameters.options(self.changed)}"] * bool(self.changed)
        parts += ["a test of the code, not a result"] * (self.profile.name == "smoke")
        return " · ".join(filter(None, parts)) + "."

    def show(self, figure: Any, rows: pd.DataFrame, alt: str, data: pd.DataFrame | None = None) -> None:
        """Show a Matplotlib or seaborn figure of `rows`, with their provenance. Its CSV holds `data`, or the rows."""
        text, data = self.caption(rows), rows if data is None else data
        if "seeds" in data and (most := data.seeds.max()) > rows.seed.nunique():  # `gaps` finds seeds beyond the rows
            text += f" Some intervals rest on {most} seeds; the CSV gives each one’s count."
        figures.show(figure, alt, text, self.name, next(self._figures), data)

    def judge(self, *claims: Claim) -> dict[str, verdicts.Row]:
        """Show each claim with its verdict, and return their rows by id."""
        rows = []
        for claim in claims:
            results = self._judge.results(claim) if self.profile.name != "smoke" else []
            row = verdicts.row(claim, results if self.as_claimed else results[:1])
            own = self.as_claimed and row["runs"]
            row |= {"chapter": self.name, "rerun": f"rct verify {' '.join(own)}" if own else self._command()}
            rows.append(row | {"verdict": OTHER_SETTINGS} if results and not self.as_claimed else row)
            if self.as_claimed:
                rank = HEADLINE if row["headline"] else CLAIM
                self.wanted += [(rank, run) for run in self._judge.wanted(claim, self.profile, row["scale"])]
        self.claims += rows
        if not self.quiet and (shown := [row for row in rows if row["seeds"] or not self.changed]):
            display(HTML(verdicts.html_table(shown)))
        return {row["id"]: row for row in rows}

    def finding(self, holds: object, text: str) -> None:
        """State what our runs show, in Markdown, if it `holds`. If it does not, the book fails to build.

        A finding with a number that reads `nan` lacks some of its runs, and is left out.
        """
        if not self.as_claimed or re.search(r"\bnan\b", text):
            return
        if self.auto and not holds:
            raise ValueError(f"the stored runs no longer show this finding of {self.name}: {text}")
        if holds and not self.quiet:
            display(Markdown(text))

    def _command(self) -> str:
        files = "".join(f" --with {shlex.quote(file)}" for file in additions.named())
        return f"rct run {self.name}{files} {parameters.options({'profile': self.profile.name, **self.changed})}"

    def rerun(self) -> None:
        """Show the command that repeats this notebook, and what that costs from nothing."""
        name, tops = self.profile.name, [run for rank, run in self.wanted if rank == FIGURE]
        runs = list({run.id: run for top in tops for run in lineage(top)}.values())
        clock, missing = cost.Clock(self.store, "cuda" if name in ("gpu", "paper") else None), self.store.missing(tops)
        later = [run for run in self.store.missing(run for _, run in self.wanted) if run not in missing]
        now, then = (cost.duration(sum(map(clock.seconds, specs))) for specs in (missing, later))
        text = f"From nothing, its {len(runs)} runs take {clock.total(runs)}. "
        text += f"The {len(missing)} still missing take {now}." if missing else "All are stored."
        if later:
            text += f" <code>rct plan --profile {name}</code> queues {len(later)} more, which take {then}."
        text += " Add <code>-p NAME VALUE</code> for any parameter of the first cell."
        display(HTML(f"<pre>{html.escape(self._command())}</pre><p>{text}</p>"))
