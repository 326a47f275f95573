"""Several runs' page, with their maps side by side."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hvna.analysis.compare import Comparison
from hvna.io import InputError, write_text
from hvna.metrics import ACCURACY, Metric
from hvna.report import figures
from hvna.report.compare import tabulate, verdict
from hvna.report.drawing import styled
from hvna.report.methods import methods, name_gaze
from hvna.report.page.gallery import Gallery, choose, load_thumbnails, panel, ranking_metric
from hvna.report.page.run_page import answer_of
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
            tables=texts,
            gallery=gallery,
            methods={run.name: methods(run.info) for run in comparison.runs},
        )


def _gallery(comparison: Comparison, images: Path | None) -> Gallery:
    """Of runs that are pooled over seeds, it shows the first."""
    conditions, metric = comparison.conditions, ranking_metric(*comparison.scores.values())
    runs = [one.runs[0] for one in conditions] if len(conditions) > 1 else comparison.runs
    names = [one.label if len(one.runs) == 1 else one.names[0] for one in conditions]
    names = names if len(conditions) > 1 else [run.name for run in runs]
    values = comparison.values(metric)[0][[run.name for run in runs]]
    change = values.iloc[:, 1] - values.iloc[:, 0]
    chosen, note = choose(change, f"where {names[1]} gains most and as many where it loses most")
    sorts = {"change": f"{names[1]} minus {names[0]}"}
    sorts |= {f"run{at}": f"{metric.title} of {name}" for at, name in enumerate(names)}
    gallery = Gallery(note, sorts)
    # The run that knows the most about the questions describes them.
    questions = max(comparison.scores.values(), key=lambda one: "question" in one).loc[chosen]
    gallery.images = load_thumbnails(images, questions["image_id"])
    places = [run.scores.index.get_indexer(chosen) for run in runs]
    for (question_id, question), *rows in zip(questions.iterrows(), *places, strict=True):
        panels = [panel("Image")] * (question["image_id"] in gallery.images)
        panels.append(
            panel(name_gaze(comparison.simulated).capitalize(), runs[0].maps.shown_human[rows[0]])
        )
        panels += [
            panel(name, run.maps.shown_machine[row])
            for name, run, row in zip(names, runs, rows, strict=True)
        ]
        scores = zip(
            gallery.sorts, [change[str(question_id)], *values.loc[str(question_id)]], strict=True
        )
        gallery.add(
            question,
            panels,
            scores={name: value for name, value in scores if pd.notna(value)},
            answers=[
                answer_of(name, run.scores.iloc[row])
                for name, run, row in zip(names, runs, rows, strict=True)
                if "prediction" in run.scores
            ],
            truth=question["answer"] if pd.notna(question.get("answer")) else None,
        )
    return gallery
