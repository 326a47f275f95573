"""`python -m benchmarks.sources MODEL STUDY`: each source of a pretrained model against gaze.

One pass gives what a run per source would.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from hvna.core.console import progress
from hvna.core.params import ExtractParams, RemapParams, ResizeParams
from hvna.core.preset import GazeSettings, QuestionSettings
from hvna.datasets.images import describe_images, find_image_files
from hvna.datasets.readers import read_questions
from hvna.gaze.readers import open_gaze, read_gaze
from hvna.hub import Pretrained
from hvna.maps.remap import remap
from hvna.maps.resize import resize
from hvna.metrics.catalogue import BEYOND_EDGES, EXPLAINED, metric_named
from hvna.metrics.edges import edge_maps
from hvna.metrics.evaluation import Evidence, evaluate
from hvna.metrics.summary import summarise
from hvna.models.names import PRETRAINED, placed_sources
from hvna.models.pretrained.model import PretrainedModel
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
    images, painting, scored = questions["image_id"].to_numpy(), RemapParams(), ResizeParams()
    sizes, settings = (
        partial(describe_images, study / "images"),
        GazeSettings(format="table", blur=blur),
    )
    opened = open_gaze(study / "gaze", settings, questions)
    gaze = read_gaze(opened, settings, questions, study / "images", sizes, painting.size, scored)
    files = find_image_files(study / "images", images)
    model = PretrainedModel(Pretrained.find("MODEL", name, PRETRAINED), files, ExtractParams())
    sources = sorted(placed_sources(model.family), reverse=True)
    readings = [model.reading.model_copy(update={"source": source}) for source in sources]
    read = [each for _, each in progress(model.read_many(questions, readings), name, len(images))]

    def cells(block: str) -> list[str]:
        found = (row_of(summary, block, metric) for metric in _METRICS)
        return ["" if row is None else f"{row['mean']:z.2f} {interval(row, 2)}" for row in found]

    rows, notes, edges = [], [], edge_maps(files, images)
    for source, attention in zip(sources, zip(*read, strict=True), strict=True):
        machine = remap(attention, painting)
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
        notes += [
            f"{source}: {one}" for one in findings(summary, scores.metadata["counts"]).values()
        ]
    rows += [[LABELS[block], *cells(block)] for block in ("edges", "centre", "ceiling")]
    print(as_text(["", *(metric.heading for metric in _METRICS)], rows, notes, "markdown"))


if __name__ == "__main__":
    typer.run(main)
