"""Several runs' scores on the questions that they share, each tested against the first."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.conditions import Condition, pool_seeds
from hvna.analysis.runs import Results
from hvna.analysis.statistics import SeedNoise, estimate, estimate_over_seeds, holm, paired_test
from hvna.analysis.summary import explained, has_interval
from hvna.io import InputError, some
from hvna.metrics import (
    ACCURACY,
    EXPLAINED,
    INFORMATION_GAIN,
    IOU,
    MAIN_METRICS,
    METRICS,
    MIN_IMAGES,
    Metric,
    metric_named,
)

_DRAWS = 100_000
BASELINE_ROWS = {
    "centre": "(centre baseline)",
    "others": "(gaze on other images)",
    "edges": "(edges)",
    "ceiling": "(ceiling)",
}
DIFFERENCE = ["difference", "difference_low", "difference_high", "p"]
_MOST = 0.9
# What decides how a map or an answer is scored. How a model's map is made may differ.
_SETTINGS = (
    *(("gaze", key) for key in ("format", "subset", "units", "origin", "screen", "shown")),
    *(("gaze", key) for key in ("blur", "blur_degrees", "pixels_per_degree")),
    ("holdout", "size"),
    ("holdout", "seed"),
    ("remap", "size"),
    ("resize", "size"),
    ("resize", "method"),
    ("accuracy", "rules"),
)


class NoSharedScoreError(InputError):
    def __init__(self, metrics: Sequence[Metric]) -> None:
        names = " or ".join(metric.name for metric in metrics)
        super().__init__(f"the runs share no question that has {names}.")


class Comparison:
    """Runs that were scored alike, on the questions that they share."""

    def __init__(self, runs: list[Results], labels: Mapping[str, str] | None = None) -> None:
        names = [run.name for run in runs]
        if len(set(names)) < max(2, len(runs)):
            twice = dict.fromkeys(name for name in names if names.count(name) > 1)
            cause = f", and {some(twice)} only once" * bool(twice)
            raise InputError(f"give two or more different runs to compare{cause}.")
        _refuse_other_settings(runs)
        self.runs, self.simulated = runs, any(run.info.simulated for run in runs)
        self.conditions = pool_seeds(runs, labels or {})
        self.scores = _on_shared_questions({run.name: run.scores for run in runs})
        self.shared = self.scores[runs[0].name].index
        answers = {run.name: run.answers for run in runs if run.answers is not None}
        self.answers = _on_shared_questions(answers) if len(answers) == len(runs) else self.scores
        self.has_gaze = all(run.info.gaze for run in runs)
        if self.shared.empty and (self.has_gaze or self.answers[runs[0].name].empty):
            raise InputError("the runs have no question in common. Compare runs of one study.")
        # These baselines' scores depend on the human data alone.
        for column, data in (("centre_jsd", "gaze"), ("word_length_jsd", "reading")):
            scores = _column(self.scores, column)
            if (scores.max(axis=1) - scores.min(axis=1) > 1e-5).any():
                raise InputError(
                    f"{some(scores.columns, 6)} were scored against different {data} for the same "
                    "questions. Score them against the same data."
                )

    @property
    def fitted_alike(self) -> bool:
        """A gain is over its own run's centre bias, so the runs must share most of their gaze."""
        return all(len(self.shared) >= _MOST * len(run.scores) for run in self.runs)

    @property
    def images_differ(self) -> bool:
        """With the gaze the same, only the images decide the edges' score."""
        scores = _column(self.scores, "edges_jsd")
        return bool((scores.max(axis=1) - scores.min(axis=1) > 1e-4).any())

    @property
    def median_viewers(self) -> float:
        return float(_column(self.scores, "viewers").median().max())

    def metrics_named(self, names: Sequence[str]) -> tuple[Metric, ...]:
        """From what a user typed."""
        stored = {str(column) for run in self.runs for column in run.scores.columns}
        known = [metric.name for metric in METRICS]
        known += sorted(name for name in stored if name.startswith((f"{IOU.name}_", "text_")))
        wanted = ["_".join(name.lower().split()) for name in names if name.strip()]
        if (unknown := set(wanted) - set(known)) or not wanted:
            cause = f"there is no {some(sorted(unknown))}" if wanted else "it names none"
            raise InputError(f"--metrics: {cause}. Use some of {', '.join(known)}.")
        return tuple(map(metric_named, dict.fromkeys(wanted)))

    def values(self, metric: Metric) -> tuple[pd.DataFrame, NDArray[Any]]:
        """A column for each run that has the metric, NaN unless each has the question's score;
        and each question's image."""
        tables = self.answers if metric == ACCURACY else self.scores
        # `hvna score` may not know the images, and then calls each question an image.
        images = min((table["image_id"] for table in tables.values()), key=pd.Series.nunique)
        if metric == EXPLAINED:
            gains = self.values(INFORMATION_GAIN)[0]
            values = pd.DataFrame(
                {run: self._explained(gains[run], self.scores[str(run)]) for run in gains},
                gains.index,
            )
        else:
            values = _column(self._having(metric, tables), metric.name, images.index)
        values = values.dropna(axis=1, how="all") * (100 if metric == ACCURACY else 1)
        return values.where(values.notna().all(axis=1), axis=0), images.to_numpy()

    def baseline(self, block: str, metric: Metric) -> "pd.Series[float]":
        """Each shared question's score under a baseline, from the first run that has it."""
        if metric == EXPLAINED:
            gain = self.baseline(block, INFORMATION_GAIN)
            if block == "ceiling" or gain.isna().all():
                return gain * np.nan
            return self._explained(gain, self.scores[str(gain.name)])
        found = _column(self._having(metric, self.scores), f"{block}_{metric.name}", self.shared)
        found = found.dropna(axis=1, how="all")
        return found.iloc[:, 0] if found.shape[1] else pd.Series(np.nan, self.shared)

    @staticmethod
    def _explained(gain: "pd.Series[float]", scores: pd.DataFrame) -> "pd.Series[float]":
        return explained(gain, scores[f"ceiling_{INFORMATION_GAIN.name}"], scores)

    def _having(self, metric: Metric, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return {run.name: tables[run.name] for run in self.runs if not predates(run, metric)}


def predates(run: Results, metric: Metric) -> bool:
    """In hvna 0.2.0, shuffled_auc took negatives from the question's own image."""
    is_new = metric.needs == "calibration" or metric.name == "shuffled_auc"
    return is_new and run.info.predates_information_gain


def _refuse_other_settings(runs: list[Results]) -> None:
    stored = [(run.name, run.info.stored()) for run in runs]
    for section, key in _SETTINGS:
        found = {name: one[section][key] for name, one in stored if key in one.get(section, {})}
        if len(set(map(str, found.values()))) > 1:
            values = ", ".join(f"{value} in {name}" for name, value in found.items())
            raise InputError(f"{section}.{key} differs: {values}. Score the runs with one setting.")


def _on_shared_questions(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    shared = reduce(pd.Index.intersection, (table.index for table in tables.values()))
    return {name: table.loc[shared] for name, table in tables.items()}


def _column(
    tables: dict[str, pd.DataFrame], name: str, index: "pd.Index[Any] | None" = None
) -> pd.DataFrame:
    index = next(iter(tables.values())).index if index is None else index
    return pd.DataFrame({run: t.get(name, np.nan) for run, t in tables.items()}, index, dtype=float)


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
        raise NoSharedScoreError(metrics)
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
