"""What supervision did: conditions paired by seed, against no supervision and the controls."""

from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd

from hvna.analysis.compare import Comparison, NoSharedScoreError, difference_of, score_of
from hvna.analysis.conditions import Condition, differing, seed_of, settings_of
from hvna.analysis.runs import Results
from hvna.config import ADAPTER_WEIGHT, USUAL_WEIGHT
from hvna.io import InputError, some
from hvna.metrics import ACCURACY, FAITHFULNESS, MAIN_METRICS, QUESTION_GAIN, Metric

DEFAULT_METRICS = (*MAIN_METRICS, QUESTION_GAIN, FAITHFULNESS, ACCURACY)
_SUPERVISION = ("model.supervision.", "model.prior.")
_TARGET, _WEIGHT = "model.supervision.target", "model.supervision.weight"


class Kind(NamedTuple):
    """How a run was supervised."""

    method: str
    target: str = ""
    has_loss: bool = True

    def __str__(self) -> str:
        return ", ".join(filter(None, self[:2]))

    @property
    def control(self) -> str:
        """Its name as a control; empty if it is none."""
        if not self.has_loss:
            return "the weight 0 control"
        return "" if self.target in ("", "human") else f"the {self.target} control"


_NONE = Kind("none")


def _kind(run: Results) -> Kind:
    usual = ADAPTER_WEIGHT if _is_pretrained(run) else USUAL_WEIGHT
    model, parts, weight = run.info.model, [], usual
    assert model
    if supervised := model.supervised:
        weight = supervised.weight
        parts.append(supervised.mode + ("" if weight == usual else f" x{weight:g}"))
        parts += ["extended"] if supervised.extend else []
    if model.prior:
        parts.append(f"{model.prior.source} prior")
    target = model.supervision.target if model.supervision else ""
    return Kind(" + ".join(parts), target, weight > 0) if parts else _NONE


def _is_pretrained(run: Results) -> bool:
    return bool(run.info.model and run.info.model.family)


def _settings(run: Results) -> dict[str, Any]:
    """A control's maps may be empty where the human ones are not, so only the sum must agree."""
    settings = settings_of(run)
    counts = ("model.supervision.questions", "model.supervision.left_out.")
    offered = [settings.pop(key) for key in list(settings) if key.startswith(counts)]
    return settings | ({"model.supervision.questions": sum(offered)} if offered else {})


def _group(runs: list[Results]) -> dict[Kind, Condition]:
    """No supervision first, and the controls last."""
    if untrained := [run.name for run in runs if seed_of(run) is None and not _is_pretrained(run)]:
        raise InputError(f"hvna did not train the model of {some(untrained)}. Use `hvna compare`.")
    fixed = [
        {key: value for key, value in _settings(run).items() if not key.startswith(_SUPERVISION)}
        for run in runs
    ]
    for run, settings in zip(runs, fixed, strict=True):
        if differences := differing(fixed[0], settings):
            raise InputError(
                f"{runs[0].name} and {run.name} differ in {some(differences)}, and not in their "
                "supervision alone. Run every condition with the same settings"
                + (", such as extract.source=raw." if "extract.source" in str(differences) else ".")
            )
    by_kind: dict[Kind, dict[Any, Results]] = defaultdict(dict, {_NONE: {}})
    for run in runs:
        by_seed, seed = by_kind[_kind(run)], seed_of(run)
        for twin in by_seed.values():
            differences = differing(_settings(twin), _settings(run))
            if differences or seed == seed_of(twin):
                cause = f"but differ in {some(differences)}" if differences else "with one seed"
                raise InputError(f"{twin.name} and {run.name} are both '{_kind(run)}', {cause}.")
        by_seed[seed] = run
    # A pretrained model that is not supervised has no seed, and stands beside every one.
    seeds = sorted({seed for by_seed in by_kind.values() for seed in by_seed} - {None})
    for kind, by_seed in by_kind.items():
        if None not in by_seed and (missing := [seed for seed in seeds if seed not in by_seed]):
            raise InputError(
                f"the condition '{kind}' has no run with seed {some(missing)}. Add it."
            )
    if len(by_kind) == 1:
        raise InputError("no run was supervised. Add one with a supervision.mode or prior.source.")
    order = sorted(by_kind, key=lambda kind: (kind != _NONE, bool(kind.control)))
    return {
        kind: Condition(str(kind), [by_kind[kind][seed] for seed in sorted(by_kind[kind])])
        for kind in order
    }


def _controlled(conditions: dict[Kind, Condition]) -> list[tuple[Kind, Kind]]:
    """Each supervised condition with each of its controls. A control that fits none is refused."""
    supervised = [kind for kind in conditions if kind != _NONE and not kind.control]

    def mismatch(kind: Kind, control: Kind) -> list[str]:
        ours, theirs = (_settings(conditions[one].runs[0]) for one in (kind, control))
        allowed = (_TARGET,) if control.has_loss else (_TARGET, _WEIGHT)
        return differing(ours, theirs | {key: ours.get(key) for key in allowed})

    pairs = []
    for control in (kind for kind in conditions if kind.control and supervised):
        if not (fitting := [kind for kind in supervised if not mismatch(kind, control)]):
            nearest = min(supervised, key=lambda kind: len(mismatch(kind, control)))
            raise InputError(
                f"{conditions[control].names[0]} is no control for {conditions[nearest].names[0]}: "
                f"they differ in {some(mismatch(nearest, control))}. A control may differ only in "
                "supervision.target, or by supervision.weight=0. Run it again, or leave it out."
            )
        pairs += [(kind, control) for kind in fitting]
    return pairs


def effects(comparison: Comparison, metrics: tuple[Metric, ...] = DEFAULT_METRICS) -> pd.DataFrame:
    """A row per `condition`, what it is set `against` (or nothing) and metric."""
    conditions = _group(comparison.runs)
    if not comparison.has_gaze:
        raise InputError("not every run has gaze. Use `hvna compare`.")
    if not comparison.fitted_alike:
        raise InputError("the runs were scored on different questions. Run them on one study.")
    pairs = [(kind, _NONE) for kind in conditions if kind != _NONE] + _controlled(conditions)
    rows, seeds = [], max(len(condition.runs) for condition in conditions.values())
    for metric in metrics:
        values, images = comparison.values(metric)
        if values.shape[1] < len(comparison.runs) or values.isna().all(axis=None):
            continue
        counts = {"questions": values.iloc[:, 0].count(), "seeds": seeds}
        for kind, condition in conditions.items():
            found = score_of(values, images, metric, condition)
            numbers = {key: found[key] for key in ("mean", "low", "high")}
            rows.append(
                {"condition": kind, "against": "", "metric": metric.name} | numbers | counts
            )
        for kind, other in pairs:
            found = difference_of(values, images, metric, conditions[kind], conditions[other])
            numbers = dict(zip(("mean", "low", "high", "p"), found.values(), strict=True))
            rows.append(
                {"condition": kind, "against": other, "metric": metric.name} | numbers | counts
            )
    if not rows:
        raise NoSharedScoreError(metrics)
    return pd.DataFrame(rows)
