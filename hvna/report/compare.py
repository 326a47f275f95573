"""Several runs' scores beside the baselines, each tested against the first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError
from hvna.metrics.catalogue import (
    ACCURACY,
    EXPLAINED,
    MAIN_METRICS,
    MIN_IMAGES,
    Metric,
)
from hvna.metrics.statistics import SeedNoise, estimate, estimate_over_seeds, holm, paired_test
from hvna.metrics.summary import has_interval
from hvna.report.comparison import Comparison
from hvna.report.conditions import Condition
from hvna.report.text_tables import listed

_DRAWS = 100_000
BASELINE_ROWS = {"centre": "(centre baseline)", "edges": "(edges)", "ceiling": "(ceiling)"}
DIFFERENCE = ["difference", "difference_low", "difference_high", "p"]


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
    differences = first.mean(axis=1) - second.mean(axis=1)
    noises = [SeedNoise.of(one, images) for one in parts]
    found = estimate_over_seeds(differences, noises, images, metric.of_differences())
    p = max(paired_test(differences.to_frame(), images, _DRAWS)[0], found["p_seeds"])
    numbers = [found["mean"], found["low"], found["high"], p]
    # A share of the ceiling is the gain on another scale, so it is not tested a second time.
    if found["images"] < MIN_IMAGES or metric == EXPLAINED:
        numbers[1:] = [np.nan] * 3
    return dict(zip(DIFFERENCE, numbers, strict=True))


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
    columns = ["mean", "low", "high", "questions", "images", *DIFFERENCE, "seeds"]
    return pd.DataFrame.from_dict(rows, "index").reindex(columns=columns)


def compare(comparison: Comparison, metrics: Sequence[Metric] = MAIN_METRICS) -> pd.DataFrame:
    """A row per metric and condition, then the baselines, on the questions that the runs share."""
    tables = {}
    for metric in metrics:
        values, images = comparison.values(metric)
        if values.isna().all(axis=None):
            continue
        rows = [_against_first(values, images, metric, comparison.conditions)]
        if metric.needs == "calibration" and not comparison.fitted_alike:
            rows[0][DIFFERENCE] = np.nan
        for block, label in BASELINE_ROWS.items():
            baseline = comparison.baseline(block, metric).where(values.iloc[:, 0].notna())
            if baseline.notna().any():
                rows.append(estimate(baseline.to_frame(label), images, metric))
                if not has_interval(block, metric.name):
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
