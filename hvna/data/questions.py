"""The questions and the answer key, alike for every data set, and what an answer is worth."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from hvna.config import Settings
from hvna.io import InputError, some
from hvna.store import read_frame, read_table, write_table

Split = Literal["train", "eval"]
Scorer = Literal["vqa", "gqa", "exact", "chartqa", "textvqa", "vizwiz"]
QuestionColumn = Literal["question_id", "image", "question", "answer", "split", "type"]
MAX_CHARACTERS = 5000


class QuestionSettings(Settings):
    format: Literal["gqa", "vqa1", "vqa2", "table"]
    """Of the files in the study's questions folder."""
    train: str = "train"
    """The training split, as file names or the `split` column spell it."""
    eval: str = "val"
    """Likewise, the evaluation split."""
    holdout: float = Field(default=0.2, gt=0, lt=1)
    """The share of images that is evaluated when a network trains on a table with no split."""
    columns: dict[QuestionColumn, str] = Field(default_factory=dict)
    """The table's own titles for hvna's columns."""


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
        table, metadata = read_table(path, "answer key")
        return cls(metadata["scorer"], table.to_pandas())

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


def overlap(training_images: Iterable[str], evaluation: pd.DataFrame) -> dict[str, int]:
    """How many evaluated images, and questions on them, training also sees."""
    evaluated = evaluation["image_id"]
    seen = evaluated[evaluated.isin(set(training_images))]
    return {"training_images": seen.nunique(), "questions_on_training_images": len(seen)}


def majority(answers: Sequence[str]) -> str:
    return Counter(answers).most_common(1)[0][0]


def soft_scores(answers: Sequence[str]) -> dict[str, float]:
    """1 for a lone answer. Among several, VQA's rule: of ten, 0.3 a vote and 1 from four."""
    people = len(answers)
    if people == 1:
        return {answers[0]: 1.0}
    # Each person is left out in turn, and three votes among the rest give full marks.
    return {
        answer: (votes * min(3, votes - 1) + (people - votes) * min(3, votes)) / (3 * people)
        for answer, votes in Counter(answers).items()
    }


def answer_scores(
    predictions: Iterable[str], answers: Iterable[Sequence[str]]
) -> NDArray[np.float64]:
    """[N] from 0 to 1, by exact match; NaN for a question with no answer."""
    return np.array(
        [
            soft_scores(given).get(prediction, 0.0) if len(given) else np.nan
            for prediction, given in zip(predictions, answers, strict=True)
        ]
    )


def places_of(ids: "pd.Series[str]", among: Iterable[str]) -> NDArray[np.intp]:
    """Where each of `ids` is `among` others. Each distinct one is looked up once."""
    codes, distinct = pd.factorize(ids)
    return np.asarray(pd.Index(list(among)).get_indexer(pd.Index(distinct, dtype="str"))[codes])
