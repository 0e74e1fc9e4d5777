"""A claim names its runs. This measures it at each scale, and picks the scale on which it stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from rctlib.book import intervals, tables
from rctlib.book.fairness import Check, Objection
from rctlib.book.intervals import CONTRADICTED, REPRODUCED, SEEDS, UNDECIDED, Estimate
from rctlib.runs import outcomes, profiles
from rctlib.runs.spec import Spec
from rctlib.runs.store import Store

NEEDS_SCALE, NOT_RUN, OTHER_SETTINGS = "needs full scale", "not run", "other settings"
Side = dict[int, list[Spec]]  # by seed; a side of several runs is their mean


@dataclass(frozen=True, eq=False)
class Claim:
    """A statement about the `rows` of a table of runs. Make one with `higher`, `level` or `value`."""

    id: str
    source: str
    text: str
    kind: str
    rows: pd.DataFrame
    sides: dict[str, tuple[Any, Any]]
    metric: str = "accuracy"
    needs: Sequence[Check] = ()  # from `fairness`
    paper: float | None = None  # the source's own figure, in the unit of the claim's row
    pooled: bool = False  # take the spread over seeds from all the rows, not the two sides alone
    by_size: bool = False  # the largest scale speaks, even with fewer seeds than a smaller one
    bounds: tuple[float, float] = (0, 1)
    full: Sequence[str] = ("paper",)  # the profiles that have the source's own scale
    unit: str = "points"
    figure: int = 1  # which of its chapter's figures shows it


def _claim(id: str, source: str, text: str, kind: str, runs: pd.DataFrame, **where: Any) -> Claim:
    options = {name: where.pop(name) for name in list(where) if name in Claim.__dataclass_fields__}
    sides = {name: where.pop(name) for name in list(where) if isinstance(where[name], tuple)}
    return Claim(id, source, text, kind, tables.select(runs, **where), sides, **options)


def higher(id: str, source: str, text: str, runs: pd.DataFrame, **where: Any) -> Claim:
    """An ordering. `method=(a, b)` says that a is above b; other keywords select rows, or set a `Claim`'s fields."""
    return _claim(id, source, text, "ordering", runs, **where)


def level(id: str, source: str, text: str, runs: pd.DataFrame, **where: Any) -> Claim:
    """A likeness: the two sides, given as in `higher`, differ by less than δ."""
    return _claim(id, source, text, "likeness", runs, **where)


def value(id: str, source: str, text: str, runs: pd.DataFrame, **where: Any) -> Claim:
    """A value: the metric lies within `bounds`. Its `unit` is `"%"` or `"times"`."""
    return _claim(id, source, text, "value", runs, **{"unit": "%", "by_size": True} | where)


@dataclass(frozen=True)
class Result:
    """A claim at one scale. `means` has one entry for each side."""

    scale: str
    estimate: Estimate
    means: list[float]
    runs: list[Spec]
    verdict: str = UNDECIDED
    notes: list[str] = field(default_factory=list)
    objections: list[Objection] = field(default_factory=list)


@dataclass
class Judge:
    """Measures claims on a store. With `extend`, it also finds seeds that a table does not list."""

    store: Store
    specs: dict[str, Spec]
    extend: bool

    def side(self, rows: pd.DataFrame) -> Side:
        """The runs of `rows`, by seed."""
        side: Side = {}
        for seed, run in zip(rows.seed, rows.run, strict=True):
            side.setdefault(seed, []).append(self.specs[run])
        if self.extend and 0 in side:
            return {seed: [tables.reseeded(run, seed) for run in side[0]] for seed in range(2 * SEEDS)}
        return side

    def sides(self, claim: Claim, rows: pd.DataFrame) -> list[Side]:
        """A comparison's two sides at one scale."""
        return [self.side(tables.select(rows, **{k: pair[i] for k, pair in claim.sides.items()})) for i in (0, 1)]

    def scores(self, side: Side, metric: str) -> dict[int, float]:
        """A side's metric, for each seed that has it."""
        found = {s: [tables.metrics(self.store, run).get(metric) for run in runs] for s, runs in side.items()}
        return {seed: fmean(each) for seed, each in found.items() if None not in each}  # type: ignore[arg-type]

    def image_noise(self, a: Side, b: Side, seeds: list[int], metric: str) -> float | None:
        """The paired variance, if every run kept its outcome on each image."""
        each = [
            [[(outcomes.load(self.store, run) or {}).get(metric) for run in side[seed]] for seed in seeds]
            for side in (a, b)
        ]
        sizes = {None if one is None else len(one) for side in each for runs in side for one in runs}
        if None in sizes or len(sizes) > 1:
            return None
        first, second = (np.array(side, float).mean(1) for side in each)
        return intervals.paired(first - second, tables.images(a[seeds[0]][0], metric)[1])

    def compare(self, claim: Claim, rows: pd.DataFrame, most: int = SEEDS) -> Result | None:
        """The difference between the two sides, on the first `most` seeds that both have."""
        sides, metric = self.sides(claim, rows), claim.metric
        a, b = (self.scores(side, metric) for side in sides)
        if not (seeds := sorted(a.keys() & b.keys())[:most]):
            return None
        means, notes = [fmean(side[seed] for seed in seeds) for side in (a, b)], []
        if (noise := self.image_noise(sides[0], sides[1], seeds, metric)) is None:
            counts = [tables.images(side[seeds[0]][0], metric)[0] for side in sides]
            noise, notes = intervals.unpaired(*zip(means, counts, strict=True)), ["images unpaired"]
        spread = None
        if len(seeds) >= SEEDS:
            parts = (part for _, part in rows.groupby(list(claim.sides))) if claim.pooled else ()
            cells = (self.scores(self.side(part), metric) for part in parts)
            whole = [[cell[seed] for seed in seeds] for cell in cells if cell.keys() >= set(seeds)]
            spread = intervals.spread([a[seed] - b[seed] for seed in seeds], whole)
        pairs = [pair for seed in seeds for pair in zip(sides[0][seed], sides[1][seed], strict=True)]
        objections = [objection for check in claim.needs if (objection := check(pairs, self.store))]
        estimate = Estimate(means[0] - means[1], len(seeds), noise, spread)
        runs = [run for pair in pairs for run in pair]
        return Result(rows.scale.iloc[0], estimate, means, runs, notes=notes, objections=objections)

    def measure(self, claim: Claim, rows: pd.DataFrame) -> Result | None:
        """A value's mean over the seeds that have it."""
        if not len(rows := rows[rows[claim.metric].notna()] if claim.metric in rows else rows[:0]):
            return None
        by_seed, runs = rows.groupby("seed")[claim.metric].mean(), [self.specs[run] for run in rows.run]
        mean, count = float(by_seed.mean()), tables.images(runs[0], claim.metric)[0]
        noise = intervals.unpaired((mean, count)) if claim.unit == "%" else 0
        spread = intervals.spread(by_seed) if len(by_seed) >= SEEDS else None
        objections = [o for check in claim.needs if (o := check([(run, run) for run in runs], self.store))]
        estimate = Estimate(mean, len(by_seed), noise, spread)
        return Result(rows.scale.iloc[0], estimate, [mean], runs, objections=objections)

    def at_scale(self, claim: Claim, rows: pd.DataFrame, smaller: list[Result]) -> Result | None:
        """The claim's result and verdict at one scale, given those at the `smaller` ones."""
        if (result := (self.measure if claim.kind == "value" else self.compare)(claim, rows)) is None:
            return None
        if result.estimate.spread is None:
            lender = next((other for other in reversed(smaller) if other.estimate.seeds >= SEEDS), None)
            note = f"spread borrowed from {lender.scale}" if lender else "too few seeds for an interval"
            estimate = replace(result.estimate, spread=lender.estimate.spread if lender else None)
            result = replace(result, estimate=estimate, notes=[*result.notes, note])
        if claim.kind == "value":
            (least, most), (low, high) = claim.bounds, result.estimate.interval()
            verdict = CONTRADICTED if high < least or low > most else UNDECIDED
            verdict = REPRODUCED if least <= result.estimate.mean <= most else verdict
            verdict = verdict if rows.profile.iloc[0] in claim.full else NEEDS_SCALE
        else:
            if result.estimate.verdict(claim.kind) == UNDECIDED and result.estimate.seeds == SEEDS:
                longer = self.compare(claim, rows, 2 * SEEDS)
                result = longer if longer and longer.estimate.seeds == 2 * SEEDS else result
            verdict = result.estimate.verdict(claim.kind)
        barred = any(verdict in o.verdicts or claim.kind == "likeness" for o in result.objections)
        return replace(result, verdict=UNDECIDED if barred else verdict)

    def results(self, claim: Claim) -> list[Result]:
        """The claim at each scale that has been run, the one that speaks for it first.

        That is the fairest; among those, one with three seeds; among those, the largest. No verdict has a say.
        """
        found: list[Result] = []
        for _, rows in claim.rows.groupby("scale", sort=False):
            result = self.at_scale(claim, rows, found) if (rows.status == "ok").any() else None
            if result and all(result.runs != other.runs for other in found):  # two scales may be the same runs
                found.append(result)

        def merit(result: Result) -> tuple[bool, int, bool]:
            enough = claim.by_size or result.estimate.seeds >= SEEDS
            return result.verdict != NEEDS_SCALE, -len(result.objections), enough

        return sorted(found, key=merit)[::-1]

    def wanted(self, claim: Claim, profile: profiles.Profile, standing: str) -> list[Spec]:
        """What the claim asks of a profile: its seeds at the profile's last scale, and at the `standing` one,
        and three more where those leave it undecided."""
        own, runs = claim.rows[claim.rows.profile == profile.name], list[Spec]()
        for scale in dict.fromkeys([standing, *own.scale.unique()[-1:]]):
            rows = own[own.scale == scale]
            if claim.kind == "value" or not len(rows):
                runs += [self.specs[run] for run in rows.run]
                continue
            first = self.compare(claim, rows)
            if first and {REPRODUCED, CONTRADICTED} <= {v for o in first.objections for v in o.verdicts}:
                continue  # no seed could decide it
            again = first and first.estimate.seeds == SEEDS and first.estimate.verdict(claim.kind) == UNDECIDED
            sides = self.sides(claim, rows)
            runs += [
                run for s in (range(2 * SEEDS) if again else profile.seeds) for side in sides for run in side.get(s, ())
            ]
        return runs

    def gaps(
        self,
        runs: pd.DataFrame,
        of: str,
        against: Any,
        by: Sequence[str],
        metrics: Sequence[str] = ("accuracy",),
        pooled: bool = False,
    ) -> pd.DataFrame:
        """Each value of the column `of` minus the value `against`, in points, at each scale and in each group `by`."""
        table = []
        for metric, (place, rows) in product(metrics, list(runs.groupby(list(by), sort=False))):
            for name in rows[of][rows[of] != against].unique():
                claim = Claim("", "", "", "ordering", rows, {of: (name, against)}, metric, pooled=pooled)
                for result in self.results(claim):
                    numbers = 100 * np.array([result.estimate.mean, *result.estimate.interval()])
                    known = np.where(np.isfinite(numbers), numbers, np.nan).round(3)
                    table.append([result.scale, *place, name, metric, result.estimate.seeds, *known])
        order = list(runs.scale.unique())
        table.sort(key=lambda row: order.index(row[0]))
        columns: dict[str, type] = dict.fromkeys(["scale", *by, of, "metric"], str)
        columns |= {"seeds": int, "estimate": float, "low": float, "high": float}
        return pd.DataFrame(table, columns=list(columns)).astype(columns)
