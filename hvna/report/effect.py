"""What supervision did: conditions paired by seed, against no supervision and the controls."""

from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.metrics.catalogue import ACCURACY, INFORMATION_GAIN, MAIN_METRICS, Metric, metric_named
from hvna.report.compare import difference_of, score_of
from hvna.report.comparison import Comparison
from hvna.report.conditions import Condition, differing, seed_of, settings_of
from hvna.report.methods import describe_blur, describe_model
from hvna.report.runs import Results
from hvna.report.text_tables import Format, Table, as_csv, counted, interval, listed
from hvna.report.verdict import TINY, dissent, standing

DEFAULT_METRICS = (*MAIN_METRICS, ACCURACY)
_USUAL_WEIGHT = 25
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
    model = run.notes["model"]
    supervision, parts, weight = model.get("supervision", {}), [], _USUAL_WEIGHT
    if supervision.get("mode", "none") != "none":
        weight = supervision["weight"]
        parts.append(supervision["mode"] + ("" if weight == _USUAL_WEIGHT else f" x{weight:g}"))
        parts += ["extended"] if supervision["extend"] else []
    if "prior" in model:
        parts.append(f"{model['prior']['source']} prior")
    return Kind(" + ".join(parts), supervision.get("target", ""), weight > 0) if parts else _NONE


def _settings(run: Results) -> dict[str, Any]:
    """A control's maps may be empty where the human ones are not, so only the sum must agree."""
    settings = settings_of(run)
    counts = ("model.supervision.questions", "model.supervision.left_out.")
    offered = [settings.pop(key) for key in list(settings) if key.startswith(counts)]
    return settings | ({"model.supervision.questions": sum(offered)} if offered else {})


def _group(runs: list[Results]) -> dict[Kind, Condition]:
    """No supervision first, and the controls last."""
    if untrained := [run.name for run in runs if seed_of(run) is None]:
        raise InputError(f"hvna did not train the model of {some(untrained)}. Use `hvna compare`.")
    fixed = [
        {key: value for key, value in _settings(run).items() if not key.startswith(_SUPERVISION)}
        for run in runs
    ]
    for run, settings in zip(runs, fixed, strict=True):
        if differences := differing(fixed[0], settings):
            raise InputError(
                f"{runs[0].name} and {run.name} differ in {some(differences)}, and not in their "
                "supervision alone. Run every condition with the same settings."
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
    seeds = sorted({seed for by_seed in by_kind.values() for seed in by_seed})
    for kind, by_seed in by_kind.items():
        if missing := [seed for seed in seeds if seed not in by_seed]:
            raise InputError(
                f"the condition '{kind}' has no run with seed {some(missing)}. Add it."
            )
    if len(by_kind) == 1:
        raise InputError("no run was supervised. Add one with a supervision.mode or prior.source.")
    order = sorted(by_kind, key=lambda kind: (kind != _NONE, bool(kind.control)))
    return {kind: Condition(str(kind), [by_kind[kind][seed] for seed in seeds]) for kind in order}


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
    """A row per condition (`arm`), what it is set `against` (or nothing) and metric."""
    conditions = _group(comparison.runs)
    if not comparison.fitted_alike:
        raise InputError("the runs were scored on different questions. Run them on one study.")
    pairs = [(kind, _NONE) for kind in conditions if kind != _NONE] + _controlled(conditions)
    rows = []
    for metric in metrics:
        values, images = comparison.values(metric)
        if values.shape[1] < len(comparison.runs) or values.isna().all(axis=None):
            continue
        counts = {"questions": values.iloc[:, 0].count(), "seeds": len(conditions[_NONE].runs)}
        for kind, condition in conditions.items():
            found = score_of(values, images, metric, condition)
            numbers = {key: found[key] for key in ("mean", "low", "high")}
            rows.append({"arm": kind, "against": "", "metric": metric.name} | numbers | counts)
        for kind, other in pairs:
            found = difference_of(values, images, metric, conditions[kind], conditions[other])
            numbers = dict(zip(("mean", "low", "high", "p"), found.values(), strict=True))
            rows.append({"arm": kind, "against": other, "metric": metric.name} | numbers | counts)
    if not rows:
        raise InputError(f"no score is in every run. {' '.join(comparison.lacking(metrics))}")
    return pd.DataFrame(rows)


def describe_effects(
    comparison: Comparison, form: Format, metrics: tuple[Metric, ...] = DEFAULT_METRICS
) -> str:
    # The sentences rest on these two, whatever the table shows.
    table = effects(comparison, tuple(dict.fromkeys((*metrics, INFORMATION_GAIN, ACCURACY))))
    shown = [metric for metric in metrics if metric.name in set(table["metric"])]
    notes = comparison.runs[0].notes
    if form == "csv":
        rows = table[table["metric"].isin([metric.name for metric in shown])]
        rows = rows.assign(arm=rows["arm"].map(str), against=rows["against"].map(str))
        rows = rows.assign(simulated_gaze=comparison.simulated, model=describe_model(notes))
        return as_csv(rows).rstrip()
    by_pair: dict[Any, dict[str, Any]] = defaultdict(dict)
    for row in table.to_dict("records"):
        by_pair[row["arm"], row["against"]][row["metric"]] = row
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
        f"Model: {describe_model(notes)}; blur: {describe_blur(notes['gaze'])}.",
        f"Against {comparison.gaze}, on {listed(counts)}. The 95% intervals cover {over}, and are "
        "not corrected for their number.",
        *comparison.lacking(list(dict.fromkeys((INFORMATION_GAIN, *metrics)))),
        *comparison.cautions(metrics),
        *_sentences(by_pair, comparison.gaze),
    ]
    return Table(["condition", "minus", *(one.heading for one in shown)], cells, lines).text(form)


def _number(row: dict[Any, Any], metric: Metric) -> str:
    digits, sign = metric.digits - 1, "+" if row["against"] else ""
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
        for kind, others in against.items()
    ]


def _changes(scores: dict[str, Any]) -> str:
    standings = {
        metric: standing(
            metric, *(scores[metric.name][key] for key in ("mean", "low", "high", "p"))
        )
        for metric in map(metric_named, scores)
    }
    parts = [] if INFORMATION_GAIN in standings else ["has no information gain to judge it by"]
    for metric in filter(standings.__contains__, (INFORMATION_GAIN, ACCURACY)):
        row, side = scores[metric.name], standings[metric]
        verb = {1: "raised", -1: "lowered", 0: "did not clearly change"}[side]
        is_tiny = side and metric == INFORMATION_GAIN and abs(row["mean"]) < TINY
        amount = " by a tiny amount" if is_tiny else ""
        parts.append(f"{verb} {metric.title}{amount} ({_number(row, metric)})")
    though = f", though it is {text}" if (text := dissent(standings)) else ""
    return " and ".join(parts) + though
