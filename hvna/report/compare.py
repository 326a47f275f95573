"""Several runs in one table, each tested against the first."""

import tempfile
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.store import Notes, read_table
from hvna.metrics.statistics import MIN_IMAGES, estimate, holm, paired_test
from hvna.report.cautions import UNKNOWN_IMAGES, describe_leak
from hvna.report.text_tables import Format, as_csv, as_text
from hvna.report.verdict import interval, p_value

_DRAWS = 100_000
_METRICS = ("accuracy", "auc", "rho", "jsd", "text_rho")
# What decides how a map or an answer is scored. How a model's map is made may differ.
_SETTINGS = (
    *(("gaze", key) for key in ("format", "subset", "blur", "screen", "shown")),
    ("remap", "size"),
    ("resize", "size"),
    ("resize", "method"),
    ("accuracy", "rules"),
)


@dataclass(frozen=True)
class Run:
    name: str
    scores: pd.DataFrame  # by question id
    notes: Notes


def load_run(name: str) -> Run:
    """A folder of results, `workspace`, or a DVC experiment or git revision."""
    folder = Path("reports" if name == "workspace" else name)
    for path in (folder / "scores.parquet", folder / "reports/scores.parquet"):
        if path.is_file():
            return _read(name, path)
    from dvc.api import read  # slow to import

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "scores.parquet"
        try:
            path.write_bytes(read("reports/scores.parquet", rev=name, mode="rb"))
        except Exception as error:  # DVC and its git backends share no base class
            raise InputError(
                f"{name} is neither a folder with a scores.parquet nor an experiment or revision "
                "whose results are in DVC's cache. `dvc exp list --all-commits` lists experiments; "
                "for a revision, check it out once and run `dvc repro`."
            ) from error
        return _read(name, path)


def _read(name: str, path: Path) -> Run:
    table, notes = read_table(path, "scores")
    return Run(name, table.to_pandas().set_index("question_id"), notes)


def _shared_questions(runs: list[Run]) -> pd.Index:
    for section, key in _SETTINGS:
        found = {r.name: r.notes[section][key] for r in runs if key in r.notes.get(section, {})}
        if len(set(map(str, found.values()))) > 1:
            values = ", ".join(f"{value} in {name}" for name, value in found.items())
            raise InputError(f"{section}.{key} differs: {values}. Score the runs with one setting.")
    shared = reduce(pd.Index.intersection, (run.scores.index for run in runs))
    if shared.empty:
        raise InputError("the runs have no question in common. Compare runs of one study.")
    # These baselines' scores depend on the human data alone.
    for column, data in (("centre_jsd", "gaze"), ("word_length_jsd", "reading")):
        scores = pd.DataFrame({run.name: run.scores.get(column, np.nan) for run in runs}, shared)
        if (scores.max(axis=1) - scores.min(axis=1) > 1e-5).any():
            raise InputError(
                f"{some(scores.columns, 6)} were scored against different {data} for the same "
                "questions. Score them against the same data."
            )
    return shared


def compare(runs: list[Run]) -> pd.DataFrame:
    """A row per metric and run, on the questions that have that metric in every run."""
    shared = _shared_questions(runs)
    # `hvna score` may not know the images, and then calls each question an image.
    images = min((run.scores["image_id"][shared] for run in runs), key=pd.Series.nunique).to_numpy()
    tables = {}
    for metric in _METRICS:
        values = pd.DataFrame({run.name: run.scores.get(metric, np.nan) for run in runs}, shared)
        values = values.astype(float).where(values.notna().all(axis=1), axis=0)
        values *= 100 if metric == "accuracy" else 1
        if values.isna().all(axis=None):
            continue
        changes = values.iloc[:, 1:].sub(values.iloc[:, 0], axis=0)
        change = estimate(changes, images)[["mean", "low", "high"]].add_prefix("difference_")
        if (centre := runs[0].scores.get(f"centre_{metric}")) is not None:
            values["(centre baseline)"] = centre[shared].where(values.iloc[:, 0].notna())
        tables[metric] = estimate(values, images).join(
            change.assign(p=paired_test(changes, images, _DRAWS))
        )
    if not tables:
        raise InputError("no question has a score in every run. Check the runs' undefined maps.")
    table = pd.concat(tables, names=["metric", "run"]).reset_index()
    table = table.rename(columns={"difference_mean": "difference"})
    table["p"] = table["p"].where(table["images"] >= MIN_IMAGES)
    return table.assign(p_holm=holm(table["p"].to_numpy()))


def compare_runs(names: list[str], form: Format) -> str:
    if len(set(names)) < max(2, len(names)):
        raise InputError("give two or more different runs to compare.")
    runs = list(map(load_run, names))
    table, simulated = compare(runs), any(run.notes["gaze"].get("simulated") for run in runs)
    cautions = [f"{run.name}: {line}" for run in runs for line in describe_leak(run.notes["leak"])]
    if not any(run.notes.get("images_known", True) for run in runs):
        cautions.append(UNKNOWN_IMAGES)
    cautions += [
        f"No {metric}: no question has it in every run."
        for metric in _METRICS
        if metric not in set(table["metric"])
        and any(metric in run.scores and run.scores[metric].notna().any() for run in runs)
    ]
    if form == "csv":
        leaks = {run.name: bool(run.notes["leak"]) for run in runs}
        return as_csv(table.assign(leak=table["run"].map(leaks), simulated_gaze=simulated)).rstrip()
    scored = ", ".join(f"{len(run.scores):,} in {run.name}" for run in runs)
    rules = {run.notes.get("accuracy", {}).get("rules") for run in runs} - {None}
    notes = [
        f"Against {'simulated gaze' if simulated else 'human attention'}, on the questions with "
        f"gaze that the runs share (of {scored}).",
        f"Intervals (95%, each on its own) and paired tests ({_DRAWS:,} draws) are by image, and "
        f"need {MIN_IMAGES} images.",
        f"p has Holm's correction for {table['p'].count()} tests, which few images cannot pass.",
        *(f"Accuracy is under VQA's {name} rules." for name in rules),
    ]
    header = ["metric", "run", "questions", "mean", f"less {names[0]}", "corrected"]
    return as_text(header, list(map(_cells, table.to_dict("records"))), notes + cautions, form)


def _cells(row: dict[Any, Any]) -> list[str]:
    digits = 2 if row["metric"] == "accuracy" else 3
    mean = f"{row['mean']:.{digits}f} {interval(row, digits)}"
    cells = [row["metric"], row["run"], f"{row['questions']:,}", mean]
    if pd.isna(row["difference"]):
        return [*cells, "", ""]
    bounds = interval({"low": row["difference_low"], "high": row["difference_high"]}, digits)
    return [
        *cells,
        f"{row['difference']:+.{digits}f} {bounds}",
        "" if pd.isna(row["p_holm"]) else p_value(row["p_holm"]),
    ]
