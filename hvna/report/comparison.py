"""Runs that were scored alike, and their scores on the questions that they share."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError, some
from hvna.metrics.catalogue import (
    ACCURACY,
    EXPLAINED,
    INFORMATION_GAIN,
    IOU,
    METRICS,
    MIN_IMAGES,
    Metric,
    metric_named,
)
from hvna.metrics.summary import MIN_VIEWERS, explained
from hvna.report.cautions import UNKNOWN_IMAGES, describe_leak, describe_pretraining, name_rules
from hvna.report.conditions import pool_seeds
from hvna.report.methods import has_information_gain
from hvna.report.runs import Results
from hvna.report.text_tables import listed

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


class Comparison:
    """Runs that were scored alike, on the questions that they share."""

    def __init__(self, runs: list[Results], labels: Mapping[str, str] | None = None) -> None:
        names = [run.name for run in runs]
        if len(set(names)) < max(2, len(runs)):
            twice = dict.fromkeys(name for name in names if names.count(name) > 1)
            cause = f", and {some(twice)} only once" * bool(twice)
            raise InputError(f"give two or more different runs to compare{cause}.")
        _refuse_other_settings(runs)
        self.runs, self.simulated = runs, any(run.notes["gaze"].get("simulated") for run in runs)
        self.conditions = pool_seeds(runs, labels or {})
        self.scores = _on_shared_questions({run.name: run.scores for run in runs})
        self.shared = self.scores[runs[0].name].index
        if self.shared.empty:
            raise InputError("the runs have no question in common. Compare runs of one study.")
        answers = {run.name: run.answers for run in runs if run.answers is not None}
        self.answers = _on_shared_questions(answers) if len(answers) == len(runs) else self.scores
        # These baselines' scores depend on the human data alone.
        for column, data in (("centre_jsd", "gaze"), ("word_length_jsd", "reading")):
            scores = _column(self.scores, column)
            if (scores.max(axis=1) - scores.min(axis=1) > 1e-5).any():
                raise InputError(
                    f"{some(scores.columns, 6)} were scored against different {data} for the same "
                    "questions. Score them against the same data."
                )

    @property
    def gaze(self) -> str:
        return "simulated gaze" if self.simulated else "human attention"

    @property
    def fitted_alike(self) -> bool:
        """A gain is over its own run's centre bias, so the runs must share most of their gaze."""
        return all(len(self.shared) >= _MOST * len(run.scores) for run in self.runs)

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
        return {run.name: tables[run.name] for run in self.runs if not _predates(run, metric)}

    def lacking(self, metrics: Sequence[Metric]) -> list[str]:
        """Why some runs, or all, have no figure for some of these metrics."""
        lines = []
        if older := [run.name for run in self.runs if any(_predates(run, one) for one in metrics)]:
            first = next(run for run in self.runs if run.name in older)
            names = listed(metric.title for metric in metrics if _predates(first, metric))
            lines.append(
                f"{listed(older)} came from hvna 0.2.0, which did not measure {names} as this "
                "version does. Run or score again for that; the other figures stand."
            )
        for metric in metrics:
            values = self.values(metric)[0]
            without = [
                run.name
                for run in self.runs
                if not _predates(run, metric)
                and (run.name not in values or values[run.name].isna().all())
            ]
            if without:
                whose = "" if len(without) == len(self.runs) else f" for {listed(without)}"
                lines.append(f"No {metric.title}{whose}: {_needs(metric)}.")
        return lines

    def cautions(self, metrics: Sequence[Metric]) -> list[str]:
        runs, lines = self.runs, list[str]()
        if ACCURACY in metrics and self.values(ACCURACY)[0].notna().any(axis=None):
            rules = {run.notes.get("accuracy", {}).get("rules") for run in runs} - {None}
            lines += [f"Accuracy is under {name_rules(name)}." for name in rules]
            models = (run.notes.get("model", {}) for run in runs)
            lines += dict.fromkeys(line for model in models for line in describe_pretraining(model))
        shared = len(self.shared)
        if larger := [
            f"{len(run.scores):,} in {run.name}" for run in runs if len(run.scores) > shared
        ]:
            lines.append(
                f"Not all questions are shared ({listed(larger)}). Each run's information gain was "
                "fitted on all of its own, and the baselines' are the first run's."
            )
        lines += [
            f"{run.name}: {line}" for run in runs for line in describe_leak(run.notes["leak"])
        ]
        if not any(run.notes.get("images_known", True) for run in runs):
            lines.append(UNKNOWN_IMAGES)
        return lines


def _predates(run: Results, metric: Metric) -> bool:
    """In hvna 0.2.0, shuffled_auc took negatives from the question's own image."""
    is_new = metric.needs == "calibration" or metric.name == "shuffled_auc"
    return is_new and not has_information_gain(run.notes)


def _needs(metric: Metric) -> str:
    if metric == EXPLAINED:
        return f"it needs {MIN_IMAGES} images, with {MIN_VIEWERS} viewers a question who agree"
    if metric.name.startswith("text_"):
        return "it needs word weights and recorded reading"
    return {
        "fixations": "it needs fixations, and maps that are not constant",
        "answers": "it needs graded answers",
        "calibration": "it needs gaze on three or more images"
        + " and their files" * (metric != INFORMATION_GAIN),
    }.get(metric.needs, "the maps are empty or constant")


def _refuse_other_settings(runs: list[Results]) -> None:
    for section, key in _SETTINGS:
        found = {r.name: r.notes[section][key] for r in runs if key in r.notes.get(section, {})}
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
