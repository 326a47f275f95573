"""A user's table of questions: `question_id, image, question[, answer, split]`."""

from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.files import files_under, plain_suffix
from hvna.core.preset import QuestionSettings
from hvna.datasets.images import image_id_of
from hvna.datasets.questions import AnswerKey, Question, Split, question_frame
from hvna.datasets.records import JSON_SUFFIXES, read_records
from hvna.datasets.spreadsheet import Sheet, read_sheet
from hvna.datasets.table_files import NOTES, SUFFIXES

_REQUIRED = ("question_id", "image", "question")


def read_question_table(folder: Path, settings: QuestionSettings) -> tuple[pd.DataFrame, AnswerKey]:
    paths = [path for path in files_under(folder) if not path.name.lower().startswith(NOTES)]
    tables = [path for path in paths if plain_suffix(path) in SUFFIXES]
    paths = tables or [path for path in paths if plain_suffix(path) in JSON_SUFFIXES]
    if not paths:
        raise InputError(
            f"{folder} has no table. Put one there as .csv or .xlsx, with the columns "
            f"{', '.join(_REQUIRED)}."
        )
    if len(paths) > 1:
        raise InputError(f"{folder} holds {some(paths)}; only one can be used. Remove the others.")
    return read_question_file(paths[0], settings) if tables else read_records(paths[0])


def read_question_file(
    path: Path, settings: QuestionSettings | None = None
) -> tuple[pd.DataFrame, AnswerKey]:
    """Without `settings` the table is outside any study, and its `split` column is not read."""
    sheet = read_sheet(
        path, _REQUIRED, ("answer", "split", "type"), settings.columns if settings else {}
    )
    ids, images, texts = (sheet.text(name) for name in _REQUIRED)
    sheet.refuse(ids.duplicated(), "question_id", "appears twice. Give each question one row.")
    # Models answer in lower case.
    answers = [[a.lower()] if a else [] for a in sheet.cells.get("answer", [""] * len(ids))]
    splits = _splits(sheet, settings) if settings and "split" in sheet.cells else [None] * len(ids)
    types = [kind or None for kind in sheet.cells.get("type", [""] * len(ids))]
    questions = question_frame(
        map(Question, ids, map(image_id_of, images), texts, answers, splits, types), path
    )
    answered = questions.loc[questions["answers"].map(len) > 0, ["question_id", "answers"]]
    return questions, AnswerKey("exact", answered)


def _splits(sheet: Sheet, settings: QuestionSettings) -> list[Split]:
    splits: dict[str, Split] = {settings.train.lower(): "train", settings.eval.lower(): "eval"}
    names = sheet.cells["split"].str.lower()
    sheet.refuse(
        ~names.isin(splits),
        "split",
        f"is neither {settings.train!r} nor {settings.eval!r}. Correct it, or set "
        "questions.train and questions.eval in the study's preset.",
    )
    return [splits[name] for name in names]
