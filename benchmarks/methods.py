"""`python -m benchmarks.methods MODEL STUDY`: each method of a pretrained model against gaze.

One pass gives what a run per method would.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hvna.analysis.evaluation import Evidence, evaluate
from hvna.analysis.summary import summarise
from hvna.data.edges import edge_maps
from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.gaze.settings import GazeSettings
from hvna.data.images import describe_images, find_image_files
from hvna.data.question_formats import read_questions
from hvna.data.questions import QuestionSettings
from hvna.io import progress
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.methods.catalogue import methods_of
from hvna.methods.running import read_attention_of
from hvna.methods.settings import ExtractSettings
from hvna.metrics import BEYOND_EDGES, EXPLAINED, metric_named
from hvna.models.choice import choose_existing
from hvna.models.loading import load_chosen
from hvna.models.settings import GenerationSettings
from hvna.report.score_table import LABELS, row_of
from hvna.report.text_tables import as_text, interval
from hvna.report.verdict import findings

_METRICS = [*map(metric_named, ("information_gain", BEYOND_EDGES.name, EXPLAINED.name, "rho"))]


def main(
    name: str,
    study: Annotated[Path, typer.Argument(help="A custom study with gaze for every question.")],
    blur: Annotated[float, typer.Option(help="Of the gaze, in pixels.")] = 30,
) -> None:
    questions = read_questions(study / "questions", QuestionSettings(format="table"))[0]
    questions = (
        questions[questions["split"] != "train"] if "eval" in set(questions["split"]) else questions
    )
    questions = questions.sort_values(["image_id", "question_id"], ignore_index=True)
    images, rendering, scored = questions["image_id"].to_numpy(), RemapSettings(), ResizeSettings()
    sizes, settings = (
        partial(describe_images, study / "images"),
        GazeSettings(format="table", blur=blur),
    )
    opened = open_gaze(study / "gaze", settings, questions)
    gaze = read_gaze(opened, settings, questions, study / "images", sizes, rendering.size, scored)
    files = find_image_files(study / "images", images)
    model, _ = load_chosen(choose_existing(name, "MODEL"), GenerationSettings())
    sources = methods_of(model.capabilities)
    each_settings = [ExtractSettings(source=source) for source in sources]
    found = read_attention_of(model, questions, files, each_settings)
    read = [each for _, each in progress(found, name, len(images))]

    def cells(block: str) -> list[str]:
        found = (row_of(summary, block, metric) for metric in _METRICS)
        return ["" if row is None else f"{row['mean']:z.2f} {interval(row, 2)}" for row in found]

    rows, notes, edges = [], [], edge_maps(files, images)
    for source, attention in zip(sources, zip(*read, strict=True), strict=True):
        machine = remap(attention, rendering)
        evidence = Evidence(
            questions=questions,
            machine=resize(machine, scored.size),
            human=resize(gaze.maps.values, scored.size),
            fine={"image": machine.__getitem__, "human": gaze.maps.values.__getitem__},
            edges=edges,
            fixations=gaze.fixations,
        )
        summary = summarise(scores := evaluate(evidence))
        rows.append([source, *cells("image")])
        notes += [f"{source}: {one}" for one in findings(summary, scores.counts).values()]
    rows += [[LABELS[block], *cells(block)] for block in ("edges", "centre", "ceiling")]
    print(as_text(["", *(metric.heading for metric in _METRICS)], rows, notes, "markdown"))


if __name__ == "__main__":
    typer.run(main)
