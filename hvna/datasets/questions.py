"""The questions table, the same for every data set."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from hvna.core.store import read_frame, write_table

Split = Literal["train", "eval"]


class Question(NamedTuple):
    question_id: str
    image_id: str
    question: str
    answers: list[str]  # one per person who answered; none if the study has no answers
    split: Split


def question_frame(questions: Iterable[Question]) -> pd.DataFrame:
    return pd.DataFrame(list(questions), columns=list(Question._fields))


def save_questions(path: Path, questions: pd.DataFrame) -> None:
    write_table(path, "questions", questions)


def load_questions(path: Path) -> pd.DataFrame:
    return read_frame(path, "questions")


def in_split(questions: pd.DataFrame, split: Split) -> pd.DataFrame:
    return questions[questions["split"] == split].reset_index(drop=True)
