"""The files in reports/, and the text that a run ends with."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hvna.analysis.choosing import pick_head
from hvna.analysis.evaluation import Scores
from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import RunMaps
from hvna.analysis.scoring import PAIRED
from hvna.analysis.summary import break_down, summarise, summarise_removal
from hvna.io import InputError, write_json, write_text
from hvna.metrics import (
    ACCURACY,
    AREA_SHARE,
    BEYOND_EDGES,
    FAITHFULNESS,
    INFORMATION_GAIN,
    IOU,
    MAIN_METRICS,
    PER_QUESTION,
    POINTING,
    QUESTION_GAIN,
    Metric,
)
from hvna.report.cautions import (
    NO_GAZE,
    UNKNOWN_IMAGES,
    describe_blind_spots,
    describe_cut_off,
    describe_leak,
    describe_overall,
    describe_pretraining,
    describe_reading,
)
from hvna.report.methods import describe_counts, describe_run, name_gaze
from hvna.report.score_table import describe_areas, describe_removal, describe_sweep, describe_table
from hvna.report.text_tables import as_csv
from hvna.report.verdict import Finding, disagreement, findings, headline, plain_answer
from hvna.store import write_table

# metrics.json has the first list of metrics for these blocks, and the second for the rest.
_FULL_BLOCKS = ("image", "edges", "centre", "swapped", "text")
_ALL = [metric.name for metric in (*MAIN_METRICS, BEYOND_EDGES, IOU)]
_FEW = [INFORMATION_GAIN.name, "rho"]
_WHEREVER = [AREA_SHARE.name, POINTING.name, ACCURACY.name]
_UNBOUNDED_ENDS = -2.0, 6.0  # of a histogram; fixed, so that two runs' bins line up
_NESTED = {"viewer": "per_viewer", "alike": "alike"}
_DECIMALS = 6


def write_results(
    folder: Path,
    scores: Scores,
    left_out: dict[str, int],
    run: RunInfo,
    accuracy: dict[str, Any] | None = None,
    probes: pd.DataFrame | None = None,
) -> str:
    """Returns the verdict's text. `run` records how the scores were made.

    A folder opens as a run once it has scores.parquet, so write any other files before this call.
    """
    images, simulated = scores.questions["image_id"].to_numpy(), run.simulated
    if not scores.count("image"):
        raise InputError(
            f"none of the {len(images):,} questions can be scored: for each, the machine's or the "
            "human map is empty. Check the maps."
        )
    summary = summarise(scores)
    verdict = findings(summary, scores.counts)
    run = _completed(run, accuracy).updated(
        counts=scores.counts.stored(),
        calibration=scores.calibration.stored(),
        verdict={key: one.answer for key, one in verdict.items() if key != "explained"},
    )
    tables = {"summary": summary, "breakdowns": break_down(scores), **_probe_tables(probes, images)}
    metrics = _about(run) | ({"simulated_gaze": True} if simulated else {})
    metrics |= {"fitted_readout": True} if run.is_fitted else {}
    metrics |= {"verdict": run.verdict, **_of_answers(run, accuracy), **_headlines(scores, summary)}
    metrics |= _of_data(run, left_out | scores.left_out)

    lines = _describe(metrics, tables, verdict, accuracy or {}, run)
    if not run.images_known:
        lines.append(UNKNOWN_IMAGES)
    text = "\n".join(lines).rstrip()
    columns = ["_".join(column).removeprefix("image_") for column in scores.blocks.columns]
    per_question = scores.questions.join(scores.blocks.set_axis(columns, axis=1))
    if (column := ("swapped_question", PAIRED)) in scores.blocks:
        per_question[QUESTION_GAIN.name] = scores.blocks[column]
    if probes is not None and "random" in probes:
        per_question[FAITHFULNESS.name] = probes["model"] - probes["random"]
    labels = {"simulated_gaze": simulated} | ({"fitted_readout": True} if run.is_fitted else {})
    per_question = per_question.assign(**labels)
    texts = {"verdict.txt": text + "\n"}
    texts["distributions.csv"] = as_csv(_distributions(scores).assign(**labels))
    for name, table in tables.items():
        rows = table.reset_index() if len(table) else table
        texts[f"{name}.csv"] = as_csv(rows.assign(**labels))
    _write(folder, texts, run, metrics, per_question)
    return text


def write_accuracy_alone(
    folder: Path,
    scored: pd.DataFrame,
    left_out: dict[str, int],
    run: RunInfo,
    accuracy: dict[str, Any],
) -> str:
    """The same files for a study with no gaze, whose table of `scored` questions is empty."""
    run = _completed(run, accuracy)
    metrics = _about(run) | _of_answers(run, accuracy) | _of_data(run, left_out)
    lines = [describe_overall(accuracy), describe_run(run), NO_GAZE]
    lines += describe_pretraining(run.model) + describe_cut_off(run)
    lines += describe_reading(None, left_out) + describe_leak(metrics.get("leak", {}))
    text = "\n".join(lines)
    tables = ("distributions", "summary", "breakdowns", "sweep", "faithfulness")
    texts = {f"{name}.csv": "simulated_gaze\n" for name in tables}
    RunMaps.empty().save(folder / "maps.npz")
    _write(folder, texts | {"verdict.txt": text + "\n"}, run, metrics, scored)
    return text


def _completed(run: RunInfo, accuracy: dict[str, Any] | None) -> RunInfo:
    software = {name: version(name) for name in ("hvna", "numpy", "scipy")}
    run = run.updated(versions=software | run.versions)
    if not accuracy:
        return run
    return run.updated(accuracy={"rules": accuracy["rules"]} if "rules" in accuracy else {})


def _about(run: RunInfo) -> dict[str, Any]:
    """Named to be the first row of `dvc metrics diff`, which will compare any two studies."""
    if run.study is None:
        return {}
    return {"about": {"study": run.study + " (SIMULATED gaze)" * run.simulated}}


def _of_answers(run: RunInfo, accuracy: dict[str, Any] | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    if accuracy:
        kept = ("overall", "question_only", "questions", "rules")
        metrics["accuracy"] = {key: accuracy[key] for key in kept if key in accuracy}
    if run.answers_cut_off:
        metrics["answers_cut_off"] = run.answers_cut_off
    return metrics


def _of_data(run: RunInfo, left_out: dict[str, int]) -> dict[str, Any]:
    """The blocks `supervision`, `leak` and `left_out`, where they have anything to say."""
    metrics: dict[str, Any] = {}
    leak, left_out = dict[str, int](), dict(left_out)
    if model := run.model:
        leak = (model.overlap or {}) | {"published_weights_trained_on_val": bool(model.checkpoint)}
        if supervision := model.supervision:
            metrics["supervision"] = supervision.model_dump(include={"mode", "target", "questions"})
            left_out |= {f"teaching_{key}": count for key, count in supervision.left_out.items()}
        if model.prior:
            left_out["empty_priors"] = model.prior.empty
    for block, counts in (("leak", leak), ("left_out", left_out)):
        if any(counts.values()):
            metrics[block] = {name: count for name, count in counts.items() if count}
    return metrics


def _write(
    folder: Path, texts: dict[str, str], run: RunInfo, metrics: dict[str, Any], scores: pd.DataFrame
) -> None:
    for name, content in texts.items():
        write_text(folder / name, content)
    write_json(folder / "run.json", run.stored())
    write_json(folder / "metrics.json", metrics)
    leak = metrics.get("leak", {})
    write_table(folder / "scores.parquet", "scores", scores, **run.stored(), leak=leak)


def _distributions(scores: Scores) -> pd.DataFrame:
    """For DVC's plots: each metric's 20 bins, and the percent of questions in each."""
    columns = {}
    for metric in PER_QUESTION:
        ends = _histogram_ends(metric)
        edges = np.linspace(*ends, 21)
        columns[metric.name] = ((edges[1:] + edges[:-1]) / 2).round(4)
        for block, name in (("image", "model"), ("centre", "centre")):
            values = scores.blocks.get((block, metric.name), pd.Series()).dropna().clip(*ends)
            shares = 100 * np.histogram(values, edges)[0] / max(1, len(values))
            columns[f"{name}_{metric.name}"] = shares.round(2)
    return pd.DataFrame(columns)


def _histogram_ends(metric: Metric) -> tuple[float, float]:
    low, high = np.where(np.isfinite(metric.range), metric.range, _UNBOUNDED_ENDS).round(1)
    return low, high


def _probe_tables(probes: pd.DataFrame | None, images: Any) -> dict[str, pd.DataFrame]:
    if probes is None:
        return {}
    tables = dict.fromkeys(("sweep", "faithfulness"), pd.DataFrame())
    if len((heads := probes.filter(like=", head ")).columns):
        tables["sweep"] = pick_head(heads.rename_axis(columns="head"), images)
    if "random" in probes:
        tables["faithfulness"] = summarise_removal(probes[["model", "people", "random"]], images)
    return tables


def _headlines(scores: Scores, summary: pd.DataFrame) -> dict[str, Any]:
    """The part of the summary that is short enough for `dvc metrics diff`."""
    metrics: dict[str, Any] = {}
    for block, metric, mean in summary["mean"].reset_index().itertuples(index=False):
        if metric in (_ALL if block in _FULL_BLOCKS else _FEW) or metric in _WHEREVER:
            group, _, member = block.partition("_")
            parent = metrics.setdefault(_NESTED[group], {}) if group in _NESTED else metrics
            name = member if group in _NESTED else block
            parent.setdefault(name, {})[metric] = round(mean, _DECIMALS) + 0.0
    for block in filter(metrics.__contains__, _FULL_BLOCKS):
        metrics[block]["questions"] = scores.count(block)
    image = metrics["image"]
    image["undefined"] = len(scores.questions) - image["questions"]
    for metric in PER_QUESTION:
        if ("image", metric.name) not in scores.blocks or metric is INFORMATION_GAIN:
            continue
        if constant := image["questions"] - int(scores.blocks["image", metric.name].count()):
            image[f"undefined_{metric.name}"] = constant
    if "unseen_gaze" in scores.questions:
        image["unseen_gaze"] = round(scores.questions["unseen_gaze"].mean(), _DECIMALS)
    if "repeats_neutral" in scores.questions:
        image["repeats_neutral"] = int(scores.questions["repeats_neutral"].sum())
    if scores.sink:
        metrics["sink"] = scores.sink
    return metrics


def _describe(
    metrics: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    verdict: dict[str, Finding],
    accuracy: dict[str, Any],
    run: RunInfo,
) -> list[str]:
    summary, counts = tables["summary"], run.counts
    assert counts
    scored = describe_counts(counts)
    lines = [f"Attention against {name_gaze(run.simulated)}, {scored}:"]
    lines += [*describe_table(summary, run.is_fitted), ""]
    lines += [plain_answer(summary, run), headline(summary, run), describe_run(run)]
    lines += [run.note, ""] if run.note else [""]
    lines += [*map(str, verdict.values()), *disagreement(summary, verdict["predicts_gaze"]), ""]
    if "sweep" in tables:
        lines += describe_sweep(tables["sweep"]) + describe_removal(tables["faithfulness"])
    lines += describe_areas(summary, run.is_fitted) + describe_blind_spots(metrics)
    if accuracy:
        lines += [describe_overall(accuracy), *describe_pretraining(run.model)]
    lines += describe_cut_off(run) + describe_reading(run.gaze, metrics.get("left_out", {}))
    return lines + _describe_undefined(metrics) + describe_leak(metrics.get("leak", {}))


def _describe_undefined(metrics: dict[str, Any]) -> list[str]:
    lines, image = [], metrics["image"]
    if image["undefined"]:
        lines.append(
            f"Undefined, since the model's or the human map is empty: {image['undefined']:,}."
        )
    for metric in PER_QUESTION:
        if count := image.get(f"undefined_{metric.name}"):
            lines.append(f"Undefined for {metric.name}, since a map is constant: {count:,}.")
    return lines
