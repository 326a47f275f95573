"""Which runs are one condition, and how two runs' settings differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from hvna.analysis.runs import Results
from hvna.io import InputError, some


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
    return run.info.model.seed if run.info.model else None


def settings_of(run: Results) -> dict[str, Any]:
    """All that made a run's maps, but for its seed, by keys such as `model.train.epochs`."""
    stored = run.info.stored()
    flat = flatten({key: stored.get(key, {}) for key in ("model", "extract", "remap")})
    # These follow from the settings, and older results lack them.
    derived = ("model.seed", "model.trained.", "model.finetuned.")
    return {key: value for key, value in flat.items() if not key.startswith(derived)}


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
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


def pool_seeds(runs: list[Results], labels: Mapping[str, str]) -> list[Condition]:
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
        label += " (fitted)" * group[0].info.is_fitted
        conditions.append(Condition(label, sorted(group, key=lambda run: seed_of(run) or 0)))
    named = [condition.label for condition in conditions]
    if twice := {label for label in named if named.count(label) > 1}:
        raise InputError(f"two rows would be called {some(sorted(twice))}. Give each a --label.")
    return conditions


def _joins(run: Results, group: list[Results], labels: Mapping[str, str]) -> bool:
    ours, theirs = labels.get(run.name), {labels[one.name] for one in group if one.name in labels}
    differences = differing(settings_of(group[0]), settings_of(run))
    if run.info.predates_information_gain != group[0].info.predates_information_gain:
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
