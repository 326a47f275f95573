"""The questions table and the answer key, the same for every data set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple, Self

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.store import read_frame, read_table, write_table

Split = Literal["train", "eval"]
Scorer = Literal["vqa", "gqa", "exact", "chartqa", "textvqa", "vizwiz"]
MAX_CHARACTERS = 5000


class Question(NamedTuple):
    question_id: str
    image_id: str
    question: str
    answers: list[str]  # as training targets: one per person who answered, or none
    split: Split | None  # None where the source does not say
    type: str | None = None  # for breakdowns


@dataclass(frozen=True)
class AnswerKey:
    """What grading needs: `question_id`, the `answers` as given, and `per_*` breakdowns."""

    scorer: Scorer
    rows: pd.DataFrame

    def save(self, path: Path) -> None:
        write_table(path, "answer key", self.rows, scorer=self.scorer)

    @classmethod
    def load(cls, path: Path) -> Self:
        table, notes = read_table(path, "answer key")
        return cls(notes["scorer"], table.to_pandas())

    def only(self, question_ids: Iterable[str]) -> Self:
        kept = self.rows["question_id"].isin(list(question_ids))
        return type(self)(self.scorer, self.rows[kept].reset_index(drop=True))


def question_frame(questions: Iterable[Question], path: Path) -> pd.DataFrame:
    frame = pd.DataFrame(list(questions), columns=list(Question._fields))
    for question_id in frame["question_id"][frame["question"].str.strip() == ""]:
        raise InputError(f"{path}: question {question_id} has no text. Add it or remove it.")
    for question_id in frame["question_id"][frame["question"].str.len() > MAX_CHARACTERS]:
        raise InputError(
            f"{path}: question {question_id} is past the limit of {MAX_CHARACTERS:,} characters. "
            "Shorten it, or close its quotation marks."
        )
    return frame


def refuse_repeats(path: Path | None, question_ids: list[str]) -> None:
    if repeated := [name for name, count in Counter(question_ids).items() if count > 1]:
        raise InputError(f"{path} has question {some(repeated)} more than once. Keep one.")


def save_questions(path: Path, questions: pd.DataFrame) -> None:
    write_table(path, "questions", questions)


def load_questions(path: Path) -> pd.DataFrame:
    return read_frame(path, "questions")


def in_split(questions: pd.DataFrame, split: Split) -> pd.DataFrame:
    return questions[questions["split"] == split].reset_index(drop=True)


def shuffled_by_name(image_ids: Iterable[str], purpose: str = "") -> list[str]:
    """The distinct images, in an order that neither row order nor the seed moves."""
    return sorted(set(image_ids), key=lambda name: sha256((purpose + name).encode()).digest())


def overlap(training: pd.DataFrame, evaluation: pd.DataFrame) -> dict[str, int]:
    """How many evaluated images, and questions on them, training also sees."""
    evaluated = evaluation["image_id"]
    seen = evaluated[evaluated.isin(training["image_id"].unique())]
    return {"training_images": seen.nunique(), "questions_on_training_images": len(seen)}
