"""Several runs in one table for a paper, each tested against the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError
from hvna.metrics.catalogue import (
    ACCURACY,
    EXPLAINED,
    INFORMATION_GAIN,
    MAIN_METRICS,
    MIN_IMAGES,
    Metric,
)
from hvna.metrics.statistics import SeedNoise, estimate, estimate_over_seeds, holm, paired_test
from hvna.metrics.summary import BLIND, MIN_VIEWERS
from hvna.report.comparison import Comparison, Condition
from hvna.report.methods import describe_run
from hvna.report.text_tables import (
    Format,
    as_csv,
    as_text,
    counted,
    interval,
    listed,
    p_value,
)

_DRAWS = 100_000
_BASELINES = {"centre": "(centre baseline)", "edges": "(edges)", "ceiling": "(ceiling)"}
_DIFFERENCE = ["difference", "difference_low", "difference_high", "p"]


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def text(self, form: Format) -> str:
        return as_text(self.header, self.rows, self.notes, form)


def score_of(
    values: pd.DataFrame, images: NDArray[Any], metric: Metric, condition: Condition
) -> dict[str, float]:
    """The `mean` over its runs, with an interval that covers their seeds."""
    by_seed = values[condition.names]
    found = estimate_over_seeds(
        by_seed.mean(axis=1), [SeedNoise.of(by_seed, images)], images, metric
    )
    return {key: found[key] for key in ("mean", "low", "high", "questions", "images")}


def difference_of(
    values: pd.DataFrame, images: NDArray[Any], metric: Metric, ours: Condition, theirs: Condition
) -> dict[str, float]:
    """`ours` minus `theirs`, with its interval and `p`. Runs that share their seeds are paired."""
    first, second = values[ours.names], values[theirs.names]
    parts = [first - second.to_numpy()] if ours.pairs_with(theirs) else [first, second]
    differences, noises = (
        first.mean(axis=1) - second.mean(axis=1),
        [SeedNoise.of(one, images) for one in parts],
    )
    found = estimate_over_seeds(differences, noises, images, metric.of_differences())
    p = max(paired_test(differences.to_frame(), images, _DRAWS)[0], found["p_seeds"])
    # A share of the ceiling differs exactly when the gain does, so it is not tested again.
    is_tested = found["images"] >= MIN_IMAGES and metric.name != EXPLAINED.name
    numbers = found["mean"], found["low"], found["high"], p if is_tested else np.nan
    return dict(zip(_DIFFERENCE, numbers, strict=True))


def _against_first(
    values: pd.DataFrame, images: NDArray[Any], metric: Metric, conditions: list[Condition]
) -> pd.DataFrame:
    """A row for each condition that has the metric."""
    rows, first = {}, conditions[0]
    for condition in conditions:
        if condition.is_in(values):
            rows[condition.label] = score_of(values, images, metric, condition)
            if condition is not first and first.is_in(values):
                rows[condition.label] |= difference_of(values, images, metric, condition, first)
            rows[condition.label]["seeds"] = len(condition.runs)
    columns = ["mean", "low", "high", "questions", "images", *_DIFFERENCE, "seeds"]
    return pd.DataFrame.from_dict(rows, "index").reindex(columns=columns)


def compare(comparison: Comparison, metrics: Sequence[Metric] = MAIN_METRICS) -> pd.DataFrame:
    """A row per metric and condition, then the baselines, on the questions that the runs share."""
    tables = {}
    for metric in metrics:
        values, images = comparison.values(metric)
        if values.isna().all(axis=None):
            continue
        rows = [_against_first(values, images, metric, comparison.conditions)]
        for block, label in _BASELINES.items():
            baseline = comparison.baseline(block, metric).where(values.iloc[:, 0].notna())
            if baseline.notna().any():
                rows.append(estimate(baseline.to_frame(label), images, metric))
                if block in BLIND and metric.needs == "calibration":
                    rows[-1][["low", "high"]] = np.nan
        tables[metric.name] = pd.concat(rows)
    if not tables:
        raise InputError(
            f"the runs share no question that has {listed(metric.name for metric in metrics)}. "
            + " ".join(comparison.lacking(metrics))
        )
    table = pd.concat(tables, names=["metric", "run"]).reset_index()
    return _with_counts(table.assign(p_holm=holm(table["p"].to_numpy())))


def _with_counts(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(("questions", "images", "seeds"), "Int64"))


def compare_by_type(comparison: Comparison) -> pd.DataFrame:
    """Accuracy: a row per type and run. Each way of typing questions is corrected on its own."""
    values, images = comparison.values(ACCURACY)
    types = next(iter(comparison.answers.values())).filter(regex="^per_.*_type$")
    if types.empty or values.shape[1] < len(comparison.runs) or values.isna().all(axis=None):
        raise InputError(
            "--by-type needs graded answers with types in every run, which is answers.parquet "
            "from a study with VQA's annotations, GQA's questions or a type column."
        )
    tables = {}
    for column in types.dropna(axis=1, how="all"):
        parts = {
            name: _against_first(values.iloc[at], images[at], ACCURACY, comparison.conditions)
            for name, at in values.groupby(types[column]).indices.items()
        }
        table = pd.concat(parts, names=["type", "run"]).sort_index(level=0, sort_remaining=False)
        tables[str(column).removeprefix("per_")] = table.assign(p_holm=holm(table["p"].to_numpy()))
    return _with_counts(pd.concat(tables, names=["by"]).reset_index())


def describe_comparison(
    comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric], form: Format
) -> str:
    if form != "csv":
        return tabulate(comparison, table, metrics).text(form)
    leaks = {one.label: any(run.notes["leak"] for run in one.runs) for one in comparison.conditions}
    marked = table.assign(leak=table["run"].map(leaks), simulated_gaze=comparison.simulated)
    return as_csv(marked).rstrip()


def tabulate(comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric]) -> Table:
    """Of either `compare` or `compare_by_type`."""
    return _by_type(comparison, table) if "by" in table else _by_metric(comparison, table, metrics)


def _by_metric(comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric]) -> Table:
    """A column per metric. Each interval and p stands under its number, to fit a page."""
    shown = [metric for metric in metrics if metric.name in set(table["metric"])]
    found = {(row["run"], row["metric"]): row for row in table.to_dict("records")}
    first, *others = (condition.label for condition in comparison.conditions)

    def lines(label: str, run: str, cell: Any) -> Iterator[list[str]]:
        cells = [cell(found.get((run, metric.name)), metric.digits) for metric in shown]
        for place, line in enumerate(zip(*cells, strict=True)):
            if set(line) - {"", "-"} or (place == 0 and run == label not in _BASELINES.values()):
                yield [label if place == 0 else "", *line]

    rows = [
        line for run in (first, *others, *_BASELINES.values()) for line in lines(run, run, _score)
    ]
    rows += [line for run in others for line in lines(f"{run} minus {first}", run, _difference)]
    counts = table[table["seeds"].notna()].groupby("metric", sort=False)["questions"].max()
    usual = counts.mode().max()
    exceptions = [f"{count:,} for {name}" for name, count in counts.items() if count != usual]
    notes = [
        f"Against {comparison.gaze}, on the {counted(usual, 'question')} that the runs share"
        + (f" ({listed(exceptions)})." if exceptions else "."),
        *(f"{one.label}: {describe_run(one.runs[0].notes)}" for one in comparison.conditions),
        *_reading_notes(comparison, shown, table),
        *_statistics_notes(comparison, f"the {counted(table['p'].count(), 'test')} shown", table),
        *comparison.lacking(metrics),
        *comparison.cautions(metrics),
    ]
    return Table(["", *(metric.heading for metric in shown)], rows, notes)


def _by_type(comparison: Comparison, table: pd.DataFrame) -> Table:
    tests = table.groupby("by")["p"].count().items()
    notes = [
        "Accuracy in percent, on the graded questions that the runs share.",
        *_statistics_notes(comparison, listed(f"the {n} tests by {by}" for by, n in tests), table),
        *comparison.cautions([ACCURACY]),
    ]
    rows = []
    for row in table.to_dict("records"):
        *difference, p = _difference(row, ACCURACY.digits)
        cells = [row["by"], row["type"], row["run"], f"{row['questions']:,}"]
        score = " ".join(_score(row, ACCURACY.digits))
        rows.append([*cells, score, " ".join(difference) if pd.notna(row["difference"]) else "", p])
    first = comparison.conditions[0].label
    return Table(
        ["by", "type", "run", "questions", "mean", f"minus {first}", "corrected"], rows, notes
    )


def _score(row: Any, digits: int) -> list[str]:
    return ["-", ""] if row is None else [f"{row['mean']:z.{digits}f}", interval(row, digits)]


def _difference(row: Any, digits: int) -> list[str]:
    if row is None or pd.isna(row["difference"]):
        return ["-", "", ""]
    return [
        f"{row['difference']:+z.{digits}f}",
        interval({"low": row["difference_low"], "high": row["difference_high"]}, digits),
        "" if pd.isna(row["p_holm"]) else p_value(row["p_holm"]),
    ]


def _reading_notes(comparison: Comparison, shown: list[Metric], table: pd.DataFrame) -> list[str]:
    lower = [metric.name for metric in shown if not metric.higher_is_better]
    notes = [f"Higher is better{f', except for {listed(lower)}' if lower else ''}."]
    if _BASELINES["ceiling"] in set(table["run"]):
        notes.append("The ceiling is the other viewers' gaze, as a prediction of each viewer's.")
        if comparison.median_viewers < MIN_VIEWERS:
            notes[-1] += f" With fewer than {MIN_VIEWERS} viewers a question it is far too low."
    if INFORMATION_GAIN in shown:
        notes += [
            f"{one.label} does not clearly predict gaze better than its own maps of other images."
            for one in comparison.conditions
            if all(
                run.notes.get("verdict", {}).get("predicts_gaze") == "no sign" for run in one.runs
            )
        ]
    return notes


def _statistics_notes(comparison: Comparison, family: str, table: pd.DataFrame) -> list[str]:
    pooled = [one for one in comparison.conditions if len(one.runs) > 1]
    seeds = f", and over the seeds of {listed(one.label for one in pooled)}" if pooled else ""
    notes = [f"Intervals (95%, each on its own) and paired tests are over images{seeds}."]
    if table["p"].count():
        notes.append(f"p has Holm's correction for {family}.")
    if table["images"].min() < MIN_IMAGES:
        notes.append(f"Intervals and tests need {MIN_IMAGES} images.")
    if single := [
        one.label for one in comparison.conditions if one.seeds != [None] and len(one.runs) == 1
    ]:
        notes.append(f"With one seed, the intervals of {listed(single)} do not cover training.")
    return notes
