"""A comparison of runs as a table for a paper, with its verdict and notes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from hvna.analysis.compare import (
    BASELINE_ROWS,
    DIFFERENCE,
    Comparison,
    NoSharedScoreError,
    predates,
)
from hvna.analysis.summary import MIN_VIEWERS
from hvna.io import InputError
from hvna.metrics import (
    ACCURACY,
    EXPLAINED,
    INFORMATION_GAIN,
    MIN_IMAGES,
    QUESTION_GAIN,
    Metric,
    metric_named,
)
from hvna.report.cautions import (
    UNKNOWN_IMAGES,
    describe_fitted,
    describe_leak,
    describe_pretraining,
    name_rules,
)
from hvna.report.methods import describe_run, name_gaze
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


@contextmanager
def explaining_lack(comparison: Comparison, metrics: Sequence[Metric]) -> Iterator[None]:
    try:
        yield
    except NoSharedScoreError as error:
        raise InputError(" ".join([str(error), *describe_lacking(comparison, metrics)])) from error


def describe_comparison(
    comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric], form: Format
) -> str:
    if form != "csv":
        return tabulate(comparison, table, metrics).text(form)
    leaks = {one.label: any(run.info.leak for run in one.runs) for one in comparison.conditions}
    marked = table.assign(leak=table["run"].map(leaks), simulated_gaze=comparison.simulated)
    return as_csv(marked).rstrip()


def verdict(comparison: Comparison, table: pd.DataFrame, metrics: Sequence[Metric]) -> str:
    """Which conditions predict gaze better than the first, by information gain."""
    parts, gaze = list[str](), name_gaze(comparison.simulated)
    gains = table[(table["metric"] == INFORMATION_GAIN.name) & table["p"].notna()]
    for row in gains.to_dict("records"):
        side = _standing(row, INFORMATION_GAIN)
        words = {1: "better", -1: "worse", 0: "not clearly better or worse"}[side]
        if not side and (row["difference_low"] > 0 or row["difference_high"] < 0):
            words += f" once p is corrected for {counted(table['p'].count(), 'test')}"
        words += " by a tiny amount" if side and abs(row["difference"]) < TINY else ""
        bits, bounds, _ = describe_difference(row, INFORMATION_GAIN.digits)
        size = f"{bits} bits {bounds}".strip()
        if not side and (measures := _one_sided(table, row["run"], row["difference"])):
            whose = "its" if row["difference"] > 0 else f"{comparison.conditions[0].label}'s"
            size += f"; {whose} means are better on all {measures} measures, but that lead in bits "
            size += "could be chance"
        parts.append(f"{row['run']} predicts {'it' if parts else gaze} {words} ({size})")
    if parts:
        return f"Compared with {comparison.conditions[0].label}, {'; '.join(parts)}."
    if len(comparison.conditions) == 1:
        return "The runs differ only in their seed. To test one against another, label each."
    if not comparison.has_gaze:
        cause = "not every run has gaze"
    elif INFORMATION_GAIN not in metrics:
        cause = "--metrics leaves it out"
    elif not comparison.fitted_alike:
        cause = "the runs' gains were fitted on different questions. Score them on the same ones"
    elif table["images"].max() < MIN_IMAGES:
        cause = f"a test needs {MIN_IMAGES} images"
    else:
        cause = "not every run has it"
    return f"There is no verdict: that rests on information gain, and {cause}."


def _one_sided(table: pd.DataFrame, run: str, gain: float) -> int:
    """The number of the run's differences, if there are several and all lean as its `gain` does."""
    rows = table[(table["run"] == run) & table["difference"].notna()]
    signs = [1 if metric_named(name).higher_is_better else -1 for name in rows["metric"]]
    return len(rows) if len(rows) > 1 and (gain * rows["difference"] * signs > 0).all() else 0


def judge(row: Any, metric: Metric) -> str:
    """What a difference amounts to. Empty if it was not tested."""
    if row is None or pd.isna(row["p_holm"]):
        return ""
    return {1: "better", -1: "worse", 0: "not clear"}[_standing(row, metric)]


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
        for line in lines(run, run, describe_score)
    ]
    rows += [
        line for run in others for line in lines(f"{run} minus {first}", run, describe_difference)
    ]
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
    against = f"Against {name_gaze(comparison.simulated)}, on" if comparison.has_gaze else "On"
    notes = [
        verdict(comparison, table, metrics),
        *(f"In disagreement with that, {run} is {text}." for run, text in dissents.items() if text),
        f"{against} the {counted(usual, 'question')} that the runs share"
        + (f" ({listed(exceptions)})." if exceptions else "."),
        *(f"{one.label}. {describe_run(one.runs[0].info)}" for one in comparison.conditions),
        *_reading_notes(comparison, shown, table),
        *_statistics_notes(comparison, f"the {counted(table['p'].count(), 'test')} shown", table),
        *describe_lacking(comparison, metrics),
        *comparison_cautions(comparison, metrics),
    ]
    return Table(["", *(metric.heading for metric in shown)], rows, notes)


def _by_type(comparison: Comparison, table: pd.DataFrame) -> Table:
    tests = table.groupby("by")["p"].count().items()
    notes = [
        "Accuracy in percent, on the graded questions that the runs share.",
        *_statistics_notes(comparison, listed(f"the {n} tests by {by}" for by, n in tests), table),
        *comparison_cautions(comparison, [ACCURACY]),
    ]
    rows = []
    for row in table.to_dict("records"):
        *difference, p = describe_difference(row, ACCURACY.digits)
        cells = [row["by"], row["type"], row["run"], f"{row['questions']:,}"]
        score = " ".join(describe_score(row, ACCURACY.digits))
        rows.append([*cells, score, " ".join(difference) if pd.notna(row["difference"]) else "", p])
    first = comparison.conditions[0].label
    return Table(
        ["by", "type", "run", "questions", "mean", f"minus {first}", "corrected"], rows, notes
    )


def describe_score(row: Any, digits: int) -> list[str]:
    return ["-", ""] if row is None else [f"{row['mean']:z.{digits}f}", interval(row, digits)]


def describe_difference(row: Any, digits: int) -> list[str]:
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
            if all(run.info.verdict.get("predicts_gaze") == "no sign" for run in one.runs)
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


def describe_lacking(comparison: Comparison, metrics: Sequence[Metric]) -> list[str]:
    """Why some runs, or all, have no figure for some of these metrics."""
    lines = []
    if older := [run.name for run in comparison.runs if any(predates(run, one) for one in metrics)]:
        first = next(run for run in comparison.runs if run.name in older)
        names = listed(metric.title for metric in metrics if predates(first, metric))
        lines.append(
            f"{listed(older)} came from hvna 0.2.0, which did not measure {names} as this "
            "version does. Run or score again for that; the other figures stand."
        )
    for metric in metrics:
        values = comparison.values(metric)[0]
        without = [
            run.name
            for run in comparison.runs
            if not predates(run, metric)
            and (run.name not in values or values[run.name].isna().all())
        ]
        if without:
            whose = "" if len(without) == len(comparison.runs) else f" for {listed(without)}"
            lines.append(f"No {metric.title}{whose}: {_needs(metric)}.")
    return lines


def comparison_cautions(comparison: Comparison, metrics: Sequence[Metric]) -> list[str]:
    runs, lines = comparison.runs, list[str]()
    if ACCURACY in metrics and comparison.values(ACCURACY)[0].notna().any(axis=None):
        rules = {run.info.accuracy.rules for run in runs if run.info.accuracy}
        lines += [f"Accuracy is under {name_rules(name)}." for name in rules if name]
        models = (run.info.model for run in runs)
        lines += dict.fromkeys(line for model in models for line in describe_pretraining(model))
    shared = len(comparison.shared)
    if larger := [f"{len(run.scores):,} in {run.name}" for run in runs if len(run.scores) > shared]:
        lines.append(
            f"Not all questions are shared ({listed(larger)}). Each run's information gain was "
            "fitted on all of its own, and the baselines' are the first run's."
        )
    for run in (run for run in runs if run.info.is_fitted):
        swaps = [f"{block}_{INFORMATION_GAIN.name}" for block in ("swapped_question", "swapped")]
        lines.append(f"{run.name}: {describe_fitted(*run.scores.reindex(columns=swaps).mean())}")
    if comparison.images_differ:
        lines.append("The runs' images are not the same; the edges' scores are the first run's.")
    lines += [f"{run.name}: {line}" for run in runs for line in describe_leak(run.info.leak)]
    if not any(run.info.images_known for run in runs):
        lines.append(UNKNOWN_IMAGES)
    return lines


def _needs(metric: Metric) -> str:
    if metric == EXPLAINED:
        return f"it needs {MIN_IMAGES} images, with {MIN_VIEWERS} viewers a question who agree"
    if metric == QUESTION_GAIN:
        return "it needs several questions on an image, scored by hvna 0.6.0 or later"
    if metric.name.startswith("text_"):
        return "it needs word weights and recorded reading"
    return {
        "fixations": "it needs fixations, and maps that are not constant",
        "answers": "it needs graded answers",
        "areas": "it needs areas of interest",
        "probes": "it needs probe.faithfulness=true",
        "calibration": "it needs gaze on three or more images"
        + " and their files" * (metric != INFORMATION_GAIN),
    }.get(metric.needs, "the maps are empty or constant")
