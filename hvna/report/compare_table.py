"""A comparison of runs as a table for a paper, with its verdict and notes."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from hvna.metrics.catalogue import (
    ACCURACY,
    INFORMATION_GAIN,
    MIN_IMAGES,
    Metric,
)
from hvna.metrics.summary import MIN_VIEWERS
from hvna.report.compare import BASELINE_ROWS, DIFFERENCE
from hvna.report.comparison import Comparison
from hvna.report.methods import describe_run
from hvna.report.text_tables import (
    Format,
    Table,
    as_csv,
    counted,
    interval,
    listed,
    p_value,
)
from hvna.report.verdict import TINY, dissent, standing


def describe_comparison(
    comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric], form: Format
) -> str:
    if form != "csv":
        return tabulate(comparison, table, metrics).text(form)
    leaks = {one.label: any(run.notes["leak"] for run in one.runs) for one in comparison.conditions}
    marked = table.assign(leak=table["run"].map(leaks), simulated_gaze=comparison.simulated)
    return as_csv(marked).rstrip()


def verdict(comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric]) -> str:
    """Which conditions predict gaze better than the first, by information gain."""
    parts: list[str] = []
    gains = table[(table["metric"] == INFORMATION_GAIN.name) & table["p"].notna()]
    for row in gains.to_dict("records"):
        side = _standing(row, INFORMATION_GAIN)
        words = {1: "better", -1: "worse", 0: "not clearly better or worse"}[side]
        if not side and (row["difference_low"] > 0 or row["difference_high"] < 0):
            words += f" once p is corrected for {counted(table['p'].count(), 'test')}"
        words += " by a tiny amount" if side and abs(row["difference"]) < TINY else ""
        bits, bounds, _ = _difference(row, INFORMATION_GAIN.digits)
        size = f"{bits} bits {bounds}".strip()
        parts.append(f"{row['run']} predicts {'it' if parts else comparison.gaze} {words} ({size})")
    if parts:
        return f"Compared with {comparison.conditions[0].label}, {'; '.join(parts)}."
    if len(comparison.conditions) == 1:
        return "The runs differ only in their seed. To test one against another, label each."
    if INFORMATION_GAIN not in metrics:
        cause = "--metrics leaves it out"
    elif not comparison.fitted_alike:
        cause = "the runs' gains were fitted on different questions. Score them on the same ones"
    elif table["images"].max() < MIN_IMAGES:
        cause = f"a test needs {MIN_IMAGES} images"
    else:
        cause = "not every run has it"
    return f"There is no verdict: that rests on information gain, and {cause}."


def _standing(row: Any, metric: Metric) -> int:
    return standing(metric, *(row[key] for key in (*DIFFERENCE[:3], "p_holm")))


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
            if set(line) - {"", "-"} or (place == 0 and run == label not in BASELINE_ROWS.values()):
                yield [label if place == 0 else "", *line]

    rows = [
        line
        for run in (first, *others, *BASELINE_ROWS.values())
        for line in lines(run, run, _score)
    ]
    rows += [line for run in others for line in lines(f"{run} minus {first}", run, _difference)]
    dissents = {
        run: dissent(
            {
                one: _standing(found[run, one.name], one)
                for one in shown
                if pd.notna(found.get((run, one.name), {}).get("p"))
            }
        )
        for run in others
    }
    counts = table[table["seeds"].notna()].groupby("metric", sort=False)["questions"].max()
    usual = counts.mode().max()
    exceptions = [f"{count:,} for {name}" for name, count in counts.items() if count != usual]
    notes = [
        verdict(comparison, table, metrics),
        *(f"In disagreement with that, {run} is {text}." for run, text in dissents.items() if text),
        f"Against {comparison.gaze}, on the {counted(usual, 'question')} that the runs share"
        + (f" ({listed(exceptions)})." if exceptions else "."),
        *(f"{one.label}. {describe_run(one.runs[0].notes)}" for one in comparison.conditions),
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
    if BASELINE_ROWS["ceiling"] in set(table["run"]):
        notes.append("The ceiling is the other viewers' gaze, as a prediction of each viewer's.")
        if comparison.median_viewers < MIN_VIEWERS:
            notes[-1] += f" With fewer than {MIN_VIEWERS} viewers a question it is far too low."
    if INFORMATION_GAIN in shown:
        notes += [
            f"{one.label} does not clearly predict gaze beyond where people usually look."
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
