"""A study's gaze, by the format that its preset names, joined to its questions."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna.core.files import replacing
from hvna.core.params import GazeSettings, ResizeParams
from hvna.core.store import write_table
from hvna.datasets.images import Images
from hvna.datasets.questions import in_split
from hvna.gaze.air_d import open_air_d
from hvna.gaze.hat import open_hat
from hvna.gaze.mhug import open_mhug
from hvna.gaze.source import Gaze, Source, common_ids, image_sizes
from hvna.gaze.table import open_fixation_tables

_SOURCES: dict[str, Callable[[Path, GazeSettings], Source]] = {
    "air_d": open_air_d,
    "hat": open_hat,
    "mhug": open_mhug,
    "table": open_fixation_tables,
}


def open_gaze(folder: Path, settings: GazeSettings) -> Source:
    return _SOURCES[settings.format](folder, settings)


def join_gaze(source: Source, questions: pd.DataFrame) -> tuple[list[str], dict[str, int]]:
    """The evaluation questions that have gaze, and counts of what does not join."""
    evaluated = in_split(questions, "eval")["question_id"]
    scored = common_ids(source, evaluated, "the study's evaluation split")
    known = int(questions["question_id"].isin(source.question_ids).sum())
    return scored, {
        "maps_without_question": len(source.question_ids) - known,
        "maps_of_training_questions": known - len(scored),
        "questions_without_gaze": len(evaluated) - len(scored),
    }


def read_gaze(
    folder: Path,
    settings: GazeSettings,
    questions: pd.DataFrame,
    images: Images,
    size: int,
    resizing: ResizeParams,
) -> Gaze:
    """Gaze for the evaluation split; all other gaze is counted in `left_out`."""
    source = open_gaze(folder, settings)
    scored, left_out = join_gaze(source, questions)
    gaze = source.read(image_sizes(scored, questions, images), size, resizing)
    notes = settings.model_dump(
        include={"format", "subset", "screen", "shown"}, exclude_defaults=True
    )
    maps = replace(gaze.maps, notes=notes | gaze.maps.notes)
    return replace(gaze, maps=maps, left_out=left_out | gaze.left_out)


def save_gaze(folder: Path, gaze: Gaze) -> None:
    notes = gaze.maps.notes
    with replacing(folder) as scratch:
        maps = replace(gaze.maps, notes={"gaze": notes, "left_out": gaze.left_out})
        maps.save(scratch / "maps.npz")
        if gaze.slices is not None:
            gaze.slices.save(scratch / "slices.npz")
        for name, table in (("fixations", gaze.fixations), ("words", gaze.words)):
            if table is not None:
                write_table(scratch / f"{name}.parquet", name, table, **notes)
