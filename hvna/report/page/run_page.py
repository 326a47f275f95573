"""One run's page, from its folder of results."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hvna.analysis.run_info import RunInfo
from hvna.analysis.runs import Results, load_results
from hvna.analysis.summary import MIN_VIEWERS
from hvna.data.images import load_rgb
from hvna.io import InputError, read_json, write_text
from hvna.metrics import AREA_SHARE, INFORMATION_GAIN, IOU, PER_QUESTION, POINTING, Metric
from hvna.report import figures
from hvna.report.cautions import (
    NO_GAZE,
    UNKNOWN_IMAGES,
    describe_blind_spots,
    describe_cut_off,
    describe_leak,
    describe_overall,
    describe_pretraining,
    explain_left_out,
)
from hvna.report.drawing import BASELINE, MODEL, four_panels, styled
from hvna.report.methods import describe_counts, describe_run, methods, name_gaze, name_model
from hvna.report.page.gallery import Gallery, answer_of, by_agreement, ranking_metric, word_shares
from hvna.report.page.writing import Page
from hvna.report.score_table import (
    MEANINGS,
    REMOVED,
    describe_areas,
    describe_sweep,
    row_of,
    sections,
    shown_metrics,
)
from hvna.report.text_tables import as_csv, as_text, counted, interval, read_csv
from hvna.report.verdict import disagreement, findings, headline, plain_answer
from hvna.store import Metadata

_CARD_METRICS = (*PER_QUESTION, IOU)
_BREAKDOWNS = {
    "question_type": "By question type.",
    "model_answer": "By whether the model's answer is right.",
    "viewer_answer": "Against the viewers who answered right, and those who answered wrong.",
    "second": "Against the fixations of each second of viewing.",
    "split": "By the split that the scored questions come from.",
}
_CURVES = {
    "loss": "answer loss",
    "accuracy": "validation accuracy (%)",
    "kl": "loss on supervised maps",
}
_MAX_GROUPS = 70  # VQA has 65 question types


def write_run_page(folder: Path, images: Path | None) -> None:
    run = load_results(str(folder.resolve()))
    info, metrics = run.info, read_json(folder / "metrics.json", Metadata)
    accuracy = read_json(folder / "accuracy.json", Metadata) if info.accuracy else {}
    if info.gaze is None:
        _write_accuracy_page(Page(folder, False), run, metrics, accuracy)
        return
    if info.counts is None:
        raise InputError(f"{folder} is from an earlier hvna. Score it again.")
    summary = (
        read_csv(folder / "summary.csv")
        .set_index(["block", "metric"])
        .sort_index(level=0, sort_remaining=False)
    )
    page, ranking = Page(folder, bool(metrics.get("simulated_gaze"))), ranking_metric(run.scores)
    gallery, answers = _gallery(run, images, ranking), findings(summary, info.counts)
    with styled():
        _add_figures(page, run, summary, accuracy, ranking)
        probes = _add_model_figures(page) if info.model else []
        _add_examples(page, run, gallery, ranking)
    table = _score_table(summary, info.is_fitted)
    _write_tables(page, run, table)
    cautions = describe_blind_spots(metrics) + describe_leak(metrics.get("leak", {}))
    page.write(
        "run.html",
        title=f"{name_model(info)} against {name_gaze(info.simulated)}",
        study=info.study,
        counts=describe_counts(info.counts),
        verdict=plain_answer(summary, info),
        bars=_first_screen(summary, info),
        note=info.note,
        headline=headline(summary, info),
        subject=describe_run(info),
        answers=answers.values(),
        disagreement=disagreement(summary, answers["predicts_gaze"]),
        cautions=cautions + [UNKNOWN_IMAGES] * (not info.images_known),
        table=table,
        areas=describe_areas(summary, info.is_fitted),
        gallery=gallery,
        accuracy=[describe_overall(accuracy), *describe_pretraining(info.model)]
        if accuracy
        else [],
        probes=probes,
        left_out=list(explain_left_out(metrics)),
        methods=methods(info),
    )


def _write_accuracy_page(page: Page, run: Results, metrics: Metadata, accuracy: Metadata) -> None:
    """For a study with no gaze."""
    assert run.answers is not None
    (page.folder / "figures").mkdir(exist_ok=True)
    with styled():
        _add_accuracy_figures(page, accuracy)
        _add_model_figures(page)
    _write_for_spreadsheets(page, run.answers)
    page.write(
        "details.html",
        title=f"{name_model(run.info)}'s accuracy",
        study=run.info.study,
        counts=counted(accuracy["questions"], "question"),
        verdict=describe_overall(accuracy),
        accuracy=[
            NO_GAZE,
            *describe_pretraining(run.info.model),
            *describe_cut_off(run.info),
            *describe_leak(run.info.leak),
        ],
        left_out=list(explain_left_out(metrics)),
        methods=methods(run.info),
    )


def _score_table(summary: pd.DataFrame, is_fitted: bool) -> dict[str, Any]:
    """With a chart of the first metric: a row's `at`, `start` and `end` are percent of its axis."""
    metrics = shown_metrics(summary)
    charted = summary.xs(metrics[0].name, level=1)[["mean", "low", "high"]].to_numpy(float)
    least, most = min(0, np.nanmin(charted)), max(0.1, np.nanmax(charted))

    def describe(block: str, label: str) -> dict[str, Any]:
        found = [row_of(summary, block, metric) for metric in metrics]
        cells = [
            ("-", "") if one is None else (f"{one['mean']:z.3f}", interval(one)) for one in found
        ]
        row: dict[str, Any] = {"label": label, "role": figures.role_of(block), "cells": cells}
        row["meaning"] = MEANINGS[block]
        if found[0] is not None:
            places = found[0][["mean", "low", "high"]].astype(float).fillna(found[0]["mean"])
            percent = (100 * (places - least) / (most - least)).round(2)
            row |= dict(zip(("at", "start", "end"), percent, strict=True))
        return row

    present = set(summary.index.get_level_values(0))
    rows_of = {
        title: [describe(block, label) for block, label in blocks.items() if block in present]
        for title, blocks in sections(is_fitted).items()
    }
    return {
        "metrics": metrics,
        "axis": {"least": least, "most": most, "zero": round(100 * least / (least - most), 2)},
        "sections": {title: rows for title, rows in rows_of.items() if rows},
    }


def _first_screen(summary: pd.DataFrame, run: RunInfo) -> list[dict[str, Any]]:
    """Bars of information gain, in percent of the longest."""
    people = "Simulated viewers" if run.simulated else "People"
    labels = {
        "ceiling": f"{people}, predicting each other",
        "image": "The fitted readout" if run.is_fitted else "The model's attention",
        "edges": "The image's edges, with no model",
    }
    if run.counts and (viewers := run.counts.median_viewers or 0) < MIN_VIEWERS:
        labels["ceiling"] += f" (too low, with about {viewers:g} a question)"
    gains = {block: row["mean"] for block in labels if (row := row_of(summary, block)) is not None}
    longest = max([0.1, *gains.values()])
    return [
        {
            "label": labels[block],
            "role": figures.role_of(block),
            "bits": f"{bits:z.2f}",
            "length": round(100 * max(0, bits) / longest, 1),
        }
        for block, bits in gains.items()
    ]


def _gallery(run: Results, images: Path | None, ranking: Metric) -> Gallery:
    known = [one for one in _CARD_METRICS if one.name in run.scores.dropna(axis=1, how="all")]
    ours = "Fitted readout" if run.info.is_fitted else "Machine attention"
    gaze = name_gaze(run.info.simulated).capitalize()
    gallery = Gallery(
        maps={gaze: run.maps.shown_human, ours: run.maps.shown_machine},
        scores={one.name: one.heading for one in known},
        sorts={
            key: text
            for one in (ranking, *known)
            for key, text in by_agreement(one.name, one.title, one).items()
        },
        shows_mask=True,
    )
    gallery.choose_pictures(images, run.scores["image_id"], run.scores[ranking.name])
    for _, question in run.scores.iterrows():
        weights = {"Model": question.get("word_weights"), "Reading": question.get("word_dwell")}
        gallery.add(
            question,
            {name: question[name] for name in gallery.scores},
            answers=[answer_of("Model", question)] if "prediction" in question else [],
            words={
                name: word_shares(question["question"], values.tolist())
                for name, values in weights.items()
                if isinstance(values, np.ndarray) and values.any()
            },
        )
    return gallery


def _add_figures(
    page: Page, run: Results, summary: pd.DataFrame, accuracy: Metadata, ranking: Metric
) -> None:
    page.add(None, "scores", figures.scores(summary, run.info.is_fitted))
    caption = f"Each question's {ranking.title}."
    page.add("more", "distribution", figures.distribution(run.scores, ranking), caption)
    caption = "Intersection over union by threshold, with 95% intervals where they are valid."
    page.add("more", "iou", figures.overlap(summary), caption)
    _add_accuracy_figures(page, accuracy)
    table = read_csv(page.folder / "breakdowns.csv")
    for by, scores in table.groupby("by") if len(table) else ():
        # Gaze by second or by the viewer's answer has no information gain; the next metric serves.
        metric = next(one for one in PER_QUESTION if one.name in set(scores["metric"]))
        rows = scores[scores["metric"] == metric.name]
        model = rows[rows["block"] == "image"]
        largest = model.nlargest(_MAX_GROUPS, "questions").sort_index()
        labels = {
            group: f"{group[:24]} ({count:,})"
            for group, count in largest[["group", "questions"]].to_numpy()
        }
        series = {
            label: rows[(rows["block"] == block) & rows["group"].isin(labels)]
            .set_index("group")
            .rename(labels)
            for block, label in (("image", "model"), ("centre", "centre baseline"))
        }
        caption = f"{_BREAKDOWNS[str(by)]} Numbers of questions are in brackets."
        caption += f" The {_MAX_GROUPS} largest of {len(model):,} groups." * (
            len(model) > _MAX_GROUPS
        )
        figure = figures.intervals(series, metric.heading, (MODEL, BASELINE))
        page.add("breakdowns", f"{metric.name}_by_{by}", figure, caption)


def _add_accuracy_figures(page: Page, accuracy: Metadata) -> None:
    for name, groups in accuracy.items():
        if name.endswith("_type") and 1 < len(groups) <= _MAX_GROUPS:
            caption = f"By {name.removeprefix('per_').replace('_', ' ')}."
            page.add("accuracy", f"accuracy_{name}", figures.bars(groups), caption, gaze=False)


def _add_model_figures(page: Page) -> list[str]:
    """Returns what the probes found, in words."""
    curves, sweep, removal = (
        read_csv(page.folder / f"{name}.csv") for name in ("training", "sweep", "faithfulness")
    )
    for column, label in _CURVES.items():
        if curves[column].notna().any():
            figure = figures.curve(curves, column, label)
            page.add(
                "training",
                f"training_{column}",
                figure,
                f"{label[0].upper()}{label[1:]}.",
                column == "kl",
            )
    if len(sweep):
        caption = "On the reporting half of the images. The ring marks the other half's choice."
        page.add("more", "sweep", figures.sweep(sweep), caption)
    if len(removal):
        figure = figures.intervals(
            {"": removal.set_index("removed").rename(REMOVED)}, "fall in the answer's score"
        )
        page.add(
            "more", "faithfulness", figure, "Faithfulness: what removing tokens does to the answer."
        )
    return describe_sweep(sweep.set_index("head")) if len(sweep) else []


def _add_examples(page: Page, run: Results, gallery: Gallery, ranking: Metric) -> None:
    """The best, middle and worst question, as a figure and as its table."""
    ranked = run.scores[ranking.name].dropna().sort_values(ascending=False, kind="stable").index
    chosen = list(dict.fromkeys(ranked[at] for at in (0, len(ranked) // 2, -1)))
    rows, cells = [], []
    for question_id in chosen:
        question: Any = run.scores.loc[question_id]
        row = run.scores.index.get_loc(question_id)
        text = question.get("question", f"Question {question_id}")
        score = f"{question[ranking.name]:z.2f}"
        caption = f"{text} ({ranking.title} {score} {ranking.unit}".rstrip() + ")"
        maps = run.maps.shown_human[row], run.maps.shown_machine[row]
        image = None
        if file := gallery.files.get(question["image_id"]):
            (image := load_rgb(file)).thumbnail((800, 800))
        rows.append((caption, image, *maps))
        cells.append([question_id, text, question.get("prediction", ""), score])
    page.add(None, "examples", four_panels(rows, name_gaze(run.info.simulated), run.info.is_fitted))
    table = as_text(
        ["id", "question", "model's answer", ranking.heading],
        cells,
        [f"Against {name_gaze(run.info.simulated)}."],
        "latex",
    )
    write_text(page.folder / "figures/examples.tex", table + "\n")


def _write_tables(page: Page, run: Results, table: dict[str, Any]) -> None:
    rows = []
    for title, section in table["sections"].items():
        rows.append([title, *[""] * len(table["metrics"])])
        for row in section:
            means, intervals = zip(*row["cells"], strict=True)
            rows += [[row["label"], *means], ["", *intervals]]
    notes = [
        f"Against {name_gaze(run.info.simulated)}, with 95% intervals over images.",
        describe_run(run.info),
    ]
    header = ["", *(metric.heading for metric in table["metrics"])]
    write_text(page.folder / "figures/scores.tex", as_text(header, rows, notes, "latex") + "\n")
    described = ["image_id", "question", "type", "answer", "prediction", "accuracy"]
    scores = [metric.name for metric in (*_CARD_METRICS, AREA_SHARE, POINTING)]
    baselines = [f"edges_{INFORMATION_GAIN.name}", f"ceiling_{INFORMATION_GAIN.name}", "centre_rho"]
    columns = [
        *described,
        *scores,
        *baselines,
        "repeats_neutral",
        "fitted_readout",
        "simulated_gaze",
    ]
    _write_for_spreadsheets(page, run.scores.filter(columns))


def _write_for_spreadsheets(page: Page, by_question: pd.DataFrame) -> None:
    # With a byte order mark, or Excel would misread all but English.
    text = "\ufeff" + as_csv(by_question.reset_index())
    write_text(page.folder / "scores_by_question.csv", text)
