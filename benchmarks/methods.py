"""`python -m benchmarks.methods MODEL STUDY`: each method of a pretrained model against gaze.

One pass gives what a run for each method would.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import typer

from hvna.analysis.evaluation import Evidence, evaluate, with_readout
from hvna.analysis.summary import summarise
from hvna.attention import Attention
from hvna.data.edges import edge_maps
from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.gaze.settings import GazeSettings
from hvna.data.images import describe_images, find_image_files
from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings, shuffled_by_name
from hvna.io import progress
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.methods.catalogue import methods_of
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.metrics import BEYOND_EDGES, INFORMATION_GAIN, Metric
from hvna.models.choice import choose_existing
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings
from hvna.report.score_table import LABELS, row_of
from hvna.report.text_tables import as_text, interval
from hvna.report.verdict import findings

Part = Literal["all", "train", "eval", "odd", "even"]


def _questions(study: Path, part: Part, images: int | None) -> pd.DataFrame:
    questions = read_questions(study / "questions", QuestionSettings(format="table"))[0]
    if part in ("odd", "even"):
        questions = questions[questions["question_id"].astype(int) % 2 == (part == "odd")]
    elif part != "all":
        questions = questions[questions["split"] == part]
    chosen = shuffled_by_name(questions["image_id"].to_numpy(), "subset")[:images]
    questions = questions[questions["image_id"].isin(chosen)]
    return questions.sort_values(["image_id", "question_id"], ignore_index=True)


def _evidence(study: Path, questions: pd.DataFrame, blur: float) -> Evidence:
    """Without the model's part."""
    folder, images, scored = study / "images", questions["image_id"].to_numpy(), ResizeSettings()
    settings, sizes = GazeSettings(format="table", blur=blur), partial(describe_images, folder)
    source = open_gaze(study / "gaze", settings, questions)
    gaze = read_gaze(source, settings, questions, folder, sizes, RemapSettings().size, scored)
    return Evidence(
        questions=questions,
        machine=(human := resize(gaze.maps.values, scored.size)),
        human=human,
        fine={"human": gaze.maps.values.__getitem__},
        edges=edge_maps(find_image_files(folder, images), images),
        fixations=gaze.fixations,
    )


def _cell(summary: pd.DataFrame, block: str, metric: Metric = INFORMATION_GAIN) -> str:
    row = row_of(summary, block, metric)
    return "" if row is None else f"{row['mean']:z.3f} {interval(row, 2)}"


def main(
    name: str,
    study: Annotated[Path, typer.Argument(help="A custom study with gaze for every question.")],
    blur: Annotated[float, typer.Option(help="Of the gaze, in pixels.")] = 30,
    part: Annotated[Part, typer.Option(help="A split, or the odd or even question ids.")] = "all",
    images: Annotated[int | None, typer.Option(help="Only this many, at random.")] = None,
    methods: Annotated[str, typer.Option(metavar="A,B", help="By default, all.")] = "",
    max_pixels: int | None = None,
    timed: Annotated[bool, typer.Option(help="Time each method alone, and score none.")] = False,
) -> None:
    questions = _questions(study, part, images)
    files = find_image_files(study / "images", questions["image_id"])
    generation = GenerationSettings(max_pixels=max_pixels or "auto")
    model, _ = load_chosen(choose_existing(name, "MODEL"), generation)
    sources = methods.split(",") if methods else methods_of(model.capabilities)
    each_settings = [ExtractSettings(source=source) for source in sources]
    print(f"{name} on {study.name}, {part}: {len(questions)} questions on {len(files)} images")
    if timed:
        next(read_attention_of(model, questions, files, [ExtractSettings()]))  # a warm-up
        for settings in each_settings:
            start = time.perf_counter()
            count = len(list(read_attention_of(model, questions, files, [settings])))
            print(f"{settings.source}: {(time.perf_counter() - start) / count:.2f} s a question")
        return
    evidence = _evidence(study, questions, blur)
    found = read_attention_of(model, questions, files, each_settings)
    read = [each for _, each in progress(found, name, len(questions))]

    def summary_of(attention: Sequence[Attention]) -> pd.DataFrame:
        maps = remap(attention, RemapSettings())
        fine, small = (
            {**evidence.fine, "image": maps.__getitem__},
            resize(maps, evidence.human.shape[1]),
        )
        return summarise(
            evaluate(with_readout(replace(evidence, machine=small, fine=fine, attention=attention)))
        )

    each: dict[str, Sequence[Attention]] = dict(zip(sources, zip(*read, strict=True), strict=True))
    if "readout" in each:  # for which nothing should be found
        order = np.random.default_rng(0).permutation(len(questions))
        each["readout, shuffled gaze"] = [each["readout"][row] for row in order.tolist()]
    rows = []
    for source, attention in each.items():
        summary = summary_of(attention)
        cells = (
            _cell(summary, "image"),
            _cell(summary, "image", BEYOND_EDGES),
            _cell(summary, "swapped_question"),
        )
        verdict = ", ".join(one.answer for one in list(findings(summary).values())[:3])
        rows.append([source, *cells, verdict])
    rows += [[LABELS[block], _cell(summary, block), "", "", ""] for block in ("edges", "ceiling")]
    heads = ["", "gain", "beyond edges", "of other questions", "predicts, beyond edges, question"]
    print(as_text(heads, rows, [], "markdown"))


if __name__ == "__main__":
    typer.run(main)
