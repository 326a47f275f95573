"""Several runs' page, with their maps side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hvna.analysis.compare import BASELINE_ROWS, Comparison
from hvna.analysis.conditions import differing, settings_of
from hvna.io import InputError, some, write_text
from hvna.metrics import ACCURACY, Metric
from hvna.report import figures
from hvna.report.compare import describe_difference, describe_score, judge, tabulate, verdict
from hvna.report.drawing import styled
from hvna.report.methods import methods, name_gaze
from hvna.report.page.gallery import Gallery, answer_of, by_agreement, ranking_metric
from hvna.report.page.writing import Page
from hvna.report.publishing import publishing
from hvna.report.text_tables import counted


def write_compare_page(
    comparison: Comparison,
    tables: list[pd.DataFrame],
    metrics: Sequence[Metric],
    folder: Path,
    images: Path | None,
) -> None:
    """`tables` are the one by metric and, if asked for, the one by type."""
    if (folder / "scores.parquet").exists():
        raise InputError(f"{folder} holds a run's own results and page. Give another folder.")
    if not comparison.has_gaze:
        raise InputError("--report shows maps beside gaze, and not every run has gaze.")
    with publishing(folder) as scratch:
        page, gallery = Page(scratch, comparison.simulated), _gallery(comparison, images)
        with styled():
            for metric in metrics:
                if len(rows := tables[0][tables[0]["metric"] == metric.name]):
                    figure = figures.intervals({"": rows.set_index("run")}, metric.heading)
                    page.add(
                        "scores",
                        f"compare_{metric.name}",
                        figure,
                        metric.sentence,
                        metric != ACCURACY,
                    )
        texts = [tabulate(comparison, table, metrics) for table in tables]
        write_text(scratch / "figures/compare.tex", texts[0].text("latex") + "\n")
        page.write(
            "compare.html",
            title=f"{len(comparison.runs)} runs against {name_gaze(comparison.simulated)}",
            counts=counted(len(comparison.shared), "shared question"),
            verdict=verdict(comparison, tables[0], metrics),
            differences=_how_they_differ(comparison),
            cells=_cells(tables[0], metrics, comparison.conditions[0].label),
            tables=texts,
            gallery=gallery,
            methods={run.name: methods(run.info) for run in comparison.runs},
        )


def _cells(table: pd.DataFrame, metrics: Sequence[Metric], first: str) -> dict[str, Any]:
    """Each run's and baseline's scores, and then each difference with what it amounts to."""
    shown = [metric for metric in metrics if metric.name in set(table["metric"])]
    found = {(row["run"], row["metric"]): row for row in table.to_dict("records")}
    scores, differences = {}, {}
    for run in table["run"].unique():
        rows = [(found.get((run, metric.name)), metric) for metric in shown]
        scores[run] = [describe_score(row, metric.digits) for row, metric in rows]
        if run != first and run not in BASELINE_ROWS.values():
            differences[f"{run} minus {first}"] = [
                [*describe_difference(row, metric.digits), judge(row, metric)]
                for row, metric in rows
            ]
    return {"metrics": shown, "scores": scores, "differences": differences}


def _how_they_differ(comparison: Comparison) -> list[str]:
    first, *others = comparison.conditions
    lines = []
    for other in others:
        found = differing(settings_of(first.runs[0]), settings_of(other.runs[0]))
        how = f"in {some(found, 8)}" if found else "in no setting that hvna recorded, but any seed"
        lines.append(f"{first.label} and {other.label} differ {how}.")
    return lines


def _gallery(comparison: Comparison, images: Path | None) -> Gallery:
    """Of runs that are pooled over seeds, it shows the first."""
    conditions, metric = comparison.conditions, ranking_metric(*comparison.scores.values())
    runs = [one.runs[0] for one in conditions] if len(conditions) > 1 else comparison.runs
    names = [one.label if len(one.runs) == 1 else one.names[0] for one in conditions]
    names = names if len(conditions) > 1 else [run.name for run in runs]
    values = comparison.values(metric)[0][[run.name for run in runs]]
    values = values.set_axis([f"run{at}" for at in range(len(runs))], axis=1)
    scores = {f"run{at}": f"{metric.title} of {name}" for at, name in enumerate(names)}
    sorts = {"size -1": "Largest difference between the runs first"}
    values["size"] = values.max(axis=1) - values.min(axis=1)
    for at, name in enumerate(names[1:], 1):
        values[key := f"change{at}"] = values[f"run{at}"] - values["run0"]
        scores[key] = f"{name} minus {names[0]}"
        sorts[f"{key} -1"] = f"Where {name} most beats {names[0]} first"
        sorts[f"{key} 1"] = f"Where {names[0]} most beats {name} first"
    for at in range(len(runs)):
        sorts |= by_agreement(f"run{at}", scores[f"run{at}"], metric)
    places = [run.scores.index.get_indexer(comparison.shared) for run in runs]
    maps = {name_gaze(comparison.simulated).capitalize(): runs[0].maps.shown_human[places[0]]}
    for name, run, own in zip(names, runs, places, strict=True):
        maps[name] = run.maps.shown_machine[own]
    gallery = Gallery(maps, scores, sorts)
    # The run that knows the most about the questions describes them.
    questions = max(comparison.scores.values(), key=lambda one: "question" in one)
    gallery.choose_pictures(images, questions["image_id"], values["change1"])
    for (_, question), found, *rows in zip(
        questions.iterrows(), values.to_dict("records"), *places, strict=True
    ):
        answers = [
            answer_of(name, run.scores.iloc[row])
            for name, run, row in zip(names, runs, rows, strict=True)
            if "prediction" in run.scores
        ]
        gallery.add(question, {str(key): one for key, one in found.items()}, answers=answers)
    return gallery
