"""Runs that can be compared: their shared questions, and which of them are one condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError, some
from hvna.core.store import Notes
from hvna.metrics.catalogue import (
    ACCURACY,
    EXPLAINED,
    INFORMATION_GAIN,
    IOU,
    METRICS,
    Metric,
    metric_named,
)
from hvna.metrics.summary import MIN_VIEWERS, explained
from hvna.report.cautions import UNKNOWN_IMAGES, describe_leak, describe_pretraining, name_rules
from hvna.report.methods import has_information_gain
from hvna.report.runs import Results
from hvna.report.text_tables import listed

# What decides how a map or an answer is scored. How a model's map is made may differ.
_SETTINGS = (
    *(("gaze", key) for key in ("format", "subset", "blur", "screen", "shown")),
    ("holdout", "size"),
    ("holdout", "seed"),
    ("remap", "size"),
    ("resize", "size"),
    ("resize", "method"),
    ("accuracy", "rules"),
)


@dataclass(frozen=True)
class Condition:
    """One row of a table: a run, or several that differ only in their seed."""

    label: str
    runs: list[Results]  # in the order of their seeds

    @property
    def names(self) -> list[str]:
        return [run.name for run in self.runs]

    @property
    def seeds(self) -> list[int | None]:
        return list(map(seed_of, self.runs))

    def pairs_with(self, other: Self) -> bool:
        return self.seeds == other.seeds and None not in self.seeds

    def is_in(self, values: pd.DataFrame) -> bool:
        return set(self.names) <= set(values.columns)


def seed_of(run: Results) -> int | None:
    seed: int | None = run.notes.get("model", {}).get("seed")
    return seed


def settings_of(run: Results) -> dict[str, Any]:
    """All that made a run's maps, but for its seed, by keys such as `model.train.epochs`."""
    flat = flatten({key: run.notes.get(key, {}) for key in ("model", "extract", "remap")})
    # These follow from the settings, and older results lack them.
    derived = ("model.seed", "model.trained.", "model.finetuned.")
    return {key: value for key, value in flat.items() if not key.startswith(derived)}


def flatten(notes: Notes, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in notes.items():
        is_section = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ, each with both values."""
    return [
        f"{key} ({ours.get(key, 'unset')} and {theirs.get(key, 'unset')})"
        for key in {**ours, **theirs}
        if ours.get(key) != theirs.get(key)
    ]


def parse_labels(given: Sequence[str], runs: Sequence[str]) -> dict[str, str]:
    """From `RUN=TEXT`, where either side may hold an equals sign."""
    labels = {}
    for pair in given:
        run = max((run for run in runs if pair.startswith(f"{run}=")), key=len, default=None)
        if run is None or run in labels or not (text := pair[len(run) + 1 :].strip()):
            raise InputError(f"--label {pair}: give RUN=TEXT, once for any of {some(runs, 6)}.")
        labels[run] = text
    return labels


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
        self.conditions = _conditions(runs, labels or {})
        self.scores = _on_shared_questions({run.name: run.scores for run in runs})
        if self.scores[runs[0].name].empty:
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
            values = pd.DataFrame({run: self._explained(gains[run]) for run in gains}, gains.index)
        else:
            values = _column(self._having(metric, tables), metric.name, images.index)
        values = values.dropna(axis=1, how="all") * (100 if metric == ACCURACY else 1)
        return values.where(values.notna().all(axis=1), axis=0), images.to_numpy()

    def baseline(self, block: str, metric: Metric) -> "pd.Series[float]":
        """Each shared question's score under a baseline, from the first run that has it."""
        if metric == EXPLAINED:
            gain = self.baseline(block, INFORMATION_GAIN)
            return gain * np.nan if block == "ceiling" else self._explained(gain)
        index = self.values(metric)[0].index
        found = _column(self._having(metric, self.scores), f"{block}_{metric.name}", index)
        found = found.dropna(axis=1, how="all")
        return found.iloc[:, 0] if found.shape[1] else pd.Series(np.nan, index)

    def _explained(self, gain: "pd.Series[float]") -> "pd.Series[float]":
        if gain.isna().all():
            return gain
        questions = next(table for table in self.scores.values() if "viewers" in table)
        return explained(gain, self.baseline("ceiling", INFORMATION_GAIN), questions)

    def _having(self, metric: Metric, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        return {run.name: tables[run.name] for run in self.runs if not _predates(run, metric)}

    def lacking(self, metrics: Sequence[Metric]) -> list[str]:
        """Why some runs, or all, have no figure for some of these metrics."""
        lines = []
        if older := [run.name for run in self.runs if any(_predates(run, one) for one in metrics)]:
            first = next(run for run in self.runs if run.name in older)
            names = listed(metric.title for metric in metrics if _predates(first, metric))
            lines.append(
                f"{listed(older)} came from hvna 0.2.0, which did not measure {names} as it is "
                "defined now. Run or score again to get it; nothing else is affected."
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
        shared = len(self.scores[runs[0].name])
        if larger := [
            f"{len(run.scores):,} in {run.name}" for run in runs if len(run.scores) > shared
        ]:
            lines.append(
                f"Not all questions are shared ({listed(larger)}). Each run's information gain was "
                "fitted on all of its own."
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
        return f"it needs {MIN_VIEWERS} or more viewers a question, who predict each other"
    if metric.name.startswith("text_"):
        return "it needs word weights and recorded reading"
    return {
        "fixations": "it needs fixations, and maps that are not constant",
        "answers": "it needs graded answers",
        "calibration": "it needs gaze on three or more images"
        + " and their files" * (metric != INFORMATION_GAIN),
    }.get(metric.needs, "the maps are empty or constant")


def _conditions(runs: list[Results], labels: Mapping[str, str]) -> list[Condition]:
    """Runs are pooled if they differ only in their seed, or if they were given one label."""
    groups: list[list[Results]] = []
    for run in runs:
        if group := next((one for one in groups if _joins(run, one, labels)), None):
            group.append(run)
        else:
            groups.append([run])
    conditions = []
    for group in groups:
        label = next((labels[run.name] for run in group if run.name in labels), group[0].name)
        if len(group) > 1:
            has_label = any(run.name in labels for run in group)
            label = f"{label if has_label else _common_name(group)} ({len(group)} seeds)"
        conditions.append(Condition(label, sorted(group, key=lambda run: seed_of(run) or 0)))
    named = [condition.label for condition in conditions]
    if twice := {label for label in named if named.count(label) > 1}:
        raise InputError(f"two rows would be called {some(sorted(twice))}. Give each a --label.")
    return conditions


def _joins(run: Results, group: list[Results], labels: Mapping[str, str]) -> bool:
    ours, theirs = labels.get(run.name), {labels[one.name] for one in group if one.name in labels}
    differences = differing(settings_of(group[0]), settings_of(run))
    if has_information_gain(run.notes) != has_information_gain(group[0].notes):
        differences.append("the version of hvna that scored them")
    seed = seed_of(run)
    is_repeat = seed is not None and seed in map(seed_of, group)
    if ours is None or not theirs:
        return not differences and seed is not None and not is_repeat
    if ours in theirs and (differences or is_repeat):
        cause = f"differ in {some(differences)}" if differences else "have the same seed"
        raise InputError(
            f"{group[0].name} and {run.name} have one label, which pools them as seeds, but they "
            f"{cause}. Give them different labels."
        )
    return ours in theirs


def _common_name(group: list[Results]) -> str:
    """`san-1` and `san-2` are `san`."""
    stems = {run.name.removesuffix(str(seed_of(run))).rstrip("-_ ") for run in group}
    return stems.pop() if len(stems) == 1 and all(stems) else group[0].name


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
