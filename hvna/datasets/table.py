"""A user's table of questions: `question_id, image, question[, answer, split]`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from hvna.core.files import find_file
from hvna.core.params import QuestionSettings
from hvna.datasets.images import image_id_of
from hvna.datasets.questions import Question, Split
from hvna.datasets.spreadsheet import PATTERNS, read_sheet


def read_question_table(folder: Path, settings: QuestionSettings) -> Iterator[Question]:
    fix = "Put a table with the columns question_id, image and question there."
    return read_question_file(find_file(folder, *PATTERNS, fix=fix), settings)


def read_question_file(
    path: Path, settings: QuestionSettings, split: bool = True
) -> Iterator[Question]:
    """Without a `split` column, or with `split` off, every question is evaluated."""
    optional = ("answer", "split") if split else ("answer",)
    sheet = read_sheet(path, ("question_id", "image", "question"), optional, settings.columns)
    ids, images, texts = (sheet.text(name) for name in ("question_id", "image", "question"))
    sheet.refuse(ids.duplicated(), "question_id", "appears twice. Give each question one row.")
    cells = pd.DataFrame({"answer": "", "split": settings.eval, **sheet.cells}, ids.index)
    splits: dict[str, Split] = {settings.train.lower(): "train", settings.eval.lower(): "eval"}
    names = cells["split"].str.lower()
    sheet.refuse(
        ~names.isin(splits),
        "split",
        f"is neither {settings.train!r} nor {settings.eval!r}. Correct it, or set "
        "questions.train and questions.eval in the study's preset.",
    )
    for question_id, image, text, answer, name in zip(
        ids, images, texts, cells["answer"], names, strict=True
    ):
        answers = [answer.lower()] if answer else []  # models answer in lower case
        yield Question(question_id, image_id_of(image), text, answers, splits[name])
