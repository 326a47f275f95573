"""What supervision did, as a table and in words."""

from collections import defaultdict
from typing import Any

import pandas as pd

from hvna.analysis.compare import Comparison
from hvna.analysis.effect import DEFAULT_METRICS, Kind, effects
from hvna.metrics import (
    ACCURACY,
    FAITHFULNESS,
    INFORMATION_GAIN,
    QUESTION_GAIN,
    Metric,
    metric_named,
)
from hvna.report.compare import comparison_cautions, describe_lacking, explaining_lack
from hvna.report.methods import describe_blur, describe_model, name_gaze
from hvna.report.text_tables import Format, Table, as_csv, counted, interval, listed
from hvna.report.verdict import TINY, dissent, standing

_IN_SENTENCES = (INFORMATION_GAIN, QUESTION_GAIN, FAITHFULNESS, ACCURACY)


def describe_effects(
    comparison: Comparison, form: Format, metrics: tuple[Metric, ...] = DEFAULT_METRICS
) -> str:
    # The sentences rest on these, whatever the table shows.
    needed = tuple(dict.fromkeys((*metrics, *_IN_SENTENCES)))
    with explaining_lack(comparison, needed):
        table = effects(comparison, needed)
    shown = [metric for metric in metrics if metric.name in set(table["metric"])]
    run = comparison.runs[0].info
    assert run.gaze
    if form == "csv":
        rows = table[table["metric"].isin([metric.name for metric in shown])]
        rows = rows.assign(condition=rows["condition"].map(str), against=rows["against"].map(str))
        rows = rows.rename(columns={"condition": "arm"})  # as released
        rows = rows.assign(simulated_gaze=comparison.simulated, model=describe_model(run))
        return as_csv(rows).rstrip()
    by_pair: dict[Any, dict[str, Any]] = defaultdict(dict)
    for row in table.to_dict("records"):
        by_pair[row["condition"], row["against"]][row["metric"]] = row
    cells = [
        [str(kind), str(other), *(_number(scores[one.name], one) for one in shown)]
        for (kind, other), scores in by_pair.items()
    ]
    seeds = table["seeds"][0]
    over = f"images and {seeds} paired seeds" if seeds > 1 else "images, and not the training seed"
    by_count: Any = table.groupby("questions", sort=False)["metric"].unique()
    counts = [
        counted(count, "question") + (f" for {listed(names)}" if place else "")
        for place, (count, names) in enumerate(by_count.to_dict().items())
    ]
    lines = [
        f"Model: {describe_model(run)}; blur: {describe_blur(run.gaze)}.",
        f"Against {name_gaze(comparison.simulated)}, on {listed(counts)}. The 95% intervals "
        f"cover {over}, and are not corrected for their number.",
        *describe_lacking(comparison, list(dict.fromkeys((INFORMATION_GAIN, *metrics)))),
        *comparison_cautions(comparison, metrics),
        *_sentences(by_pair, name_gaze(comparison.simulated)),
    ]
    return Table(["condition", "minus", *(one.heading for one in shown)], cells, lines).text(form)


def _number(row: dict[Any, Any], metric: Metric) -> str:
    digits, sign = metric.digits - (metric != QUESTION_GAIN), "+" if row["against"] else ""
    return f"{row['mean']:{sign}z.{digits}f} {interval(row, digits)}".strip()


def _sentences(by_pair: dict[Any, dict[str, Any]], gaze: str) -> list[str]:
    """One for each supervised condition."""
    against: dict[Kind, dict[str, Any]] = defaultdict(dict)
    for (kind, other), scores in by_pair.items():
        if other and not kind.control:
            against[kind][other.control or "no supervision"] = scores
    return [
        f"{kind.method}{f' with {gaze}' if kind.target else ''}: "
        + "; ".join(f"against {name}, it {_changes(scores)}" for name, scores in others.items())
        + ("." if len(others) > 1 else ". It has no control, so any maps might have done as much.")
        + _what_it_learnt(others)
        for kind, others in against.items()
    ]


def _what_it_learnt(against: dict[str, Any]) -> str:
    """A gain may come from learning where people look on such images, whatever is asked."""
    scores = against["no supervision"]
    if not (_standing(scores, INFORMATION_GAIN) > 0 and QUESTION_GAIN.name in scores):
        return ""
    row, control = scores[QUESTION_GAIN.name], against.get("the other_question control")
    change = f"question gain {_number(row, QUESTION_GAIN)} against no supervision"
    follows = _standing(scores, QUESTION_GAIN) > 0 and row["mean"] >= TINY
    if follows and (control is None or _standing(control, INFORMATION_GAIN) > 0):
        return f" Its maps also follow the question more than they did ({change})."
    return (
        " It learnt where people look on such images, but there is no clear sign that it learnt "
        f"what the question asks for ({change})."
    )


def _standing(scores: dict[str, Any], metric: Metric) -> int:
    row = scores.get(metric.name)
    return standing(metric, row["mean"], row["low"], row["high"], row["p"]) if row else 0


def _changes(scores: dict[str, Any]) -> str:
    standings = {metric: _standing(scores, metric) for metric in map(metric_named, scores)}
    parts = [] if INFORMATION_GAIN in standings else ["has no information gain to judge it by"]
    for metric in filter(standings.__contains__, (INFORMATION_GAIN, FAITHFULNESS, ACCURACY)):
        row, side = scores[metric.name], standings[metric]
        verb = {1: "raised", -1: "lowered", 0: "did not clearly change"}[side]
        if pd.isna(row["p"]):
            verb = "had too few images to test a change in"
        is_tiny = side and metric == INFORMATION_GAIN and abs(row["mean"]) < TINY
        amount = " by a tiny amount" if is_tiny else ""
        parts.append(f"{verb} {metric.title}{amount} ({_number(row, metric)})")
    though = f", though it is {text}" if (text := dissent(standings)) else ""
    return listed(parts) + though
