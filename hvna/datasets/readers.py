"""The question formats that a preset can name."""

from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.params import QuestionSettings
from hvna.datasets.gqa import read_gqa, read_gqa_file
from hvna.datasets.questions import question_frame
from hvna.datasets.table import read_question_file, read_question_table

_READERS = {"gqa": read_gqa, "table": read_question_table}


def read_questions(folder: Path, settings: QuestionSettings) -> pd.DataFrame:
    questions = question_frame(_READERS[settings.format](folder, settings))
    if not (questions["split"] == "eval").any():
        raise InputError(
            f"{folder} has no questions in the split {settings.eval!r}. "
            "Add some, or change questions.eval in the study's preset."
        )
    repeated = questions["question_id"][questions["question_id"].duplicated()]
    if len(repeated):
        raise InputError(
            f"{folder}: question {some(repeated)} is in both {settings.train!r} and "
            f"{settings.eval!r}. A model must not be scored on what it was trained on."
        )
    return questions


def read_loose_questions(path: Path) -> pd.DataFrame:
    """One file outside any study: GQA's JSON or a table."""
    if path.suffix.lower() == ".json":
        return question_frame(read_gqa_file(path, "eval"))
    return question_frame(read_question_file(path, QuestionSettings(format="table"), split=False))
