"""A study's gaze, by the format that its preset names, joined to its questions."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna.core.params import GazeSettings
from hvna.datasets.images import Images
from hvna.datasets.questions import in_split
from hvna.gaze.air_d import open_air_d
from hvna.gaze.source import Gaze, Source, common_ids, image_sizes
from hvna.gaze.table import open_fixation_table

_SOURCES: dict[str, Callable[[Path, GazeSettings], Source]] = {
    "air_d": open_air_d,
    "table": open_fixation_table,
}


def read_gaze(
    folder: Path, settings: GazeSettings, questions: pd.DataFrame, images: Images, size: int
) -> Gaze:
    """Gaze for the evaluation split; all other gaze is counted in `left_out`."""
    source = _SOURCES[settings.format](folder, settings)
    evaluated = in_split(questions, "eval")
    scored = common_ids(source, evaluated["question_id"], "the study's evaluation split")
    gaze = source.read(image_sizes(scored, evaluated, images), size)
    known = int(questions["question_id"].isin(source.question_ids).sum())
    left_out = {
        "maps_without_question": len(source.question_ids) - known,
        "maps_of_training_questions": known - len(scored),
        "questions_without_gaze": len(evaluated) - len(scored),
    }
    return replace(gaze, left_out=left_out | gaze.left_out)
