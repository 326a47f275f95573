"""Questions as a user's table, or as the JSON records of ChartQA, TextVQA and VizWiz."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec
import pandas as pd

from hvna.data.images import image_id_of
from hvna.data.questions import (
    AnswerKey,
    Question,
    QuestionSettings,
    Scorer,
    Split,
    question_frame,
    refuse_repeats,
)
from hvna.data.sheets import Sheet, read_sheet
from hvna.data.tables import NOTES, SUFFIXES
from hvna.io import InputError, files_under, open_text, plain_suffix, read_json, read_text, some

T = TypeVar("T")
JSON_SUFFIXES = (".json", ".jsonl")
_VOTES = 10
Text = str | int | float  # a count is often written as a number

_REQUIRED = ("question_id", "image", "question")


class _Answer(msgspec.Struct, gc=False):
    answer: Text


class _Record(msgspec.Struct, gc=False):
    question_id: int | str | None = None
    image: int | str | None = None
    image_id: int | str | None = None
    question: str | None = None
    answer: Text | list[Text] | None = None
    answers: list[_Answer | Text] = []
    answer_type: str | None = None
    text: str | None = None  # LLaVA's question
    imgname: str | None = None  # ChartQA's image, question and answer
    query: str | None = None
    label: Text | None = None


class _TextVqa(msgspec.Struct):
    data: list[_Record]


def is_list(path: Path) -> bool:
    """Whether the file is a JSON list or JSONL, and not one object."""
    with open_text(path) as file:
        start = file.read(100_000).lstrip()
    return plain_suffix(path) == ".jsonl" or bool(re.match(r"\[|{.*}\s*\n\s*{", start))


def read_list[T](path: Path, shape: type[T]) -> list[T]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        return read_json(path, list[shape])  # type: ignore[valid-type]
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [msgspec.json.decode(line, type=shape)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise InputError(
                f"{path}, line {number} is cut off or is not the record expected: {error}."
            ) from error
    return records


def read_records(path: Path) -> tuple[pd.DataFrame, AnswerKey]:
    """Without an id, a ChartQA question is its place in the list, and a VizWiz one its image."""
    records = read_list(path, _Record) if is_list(path) else read_json(path, _TextVqa).data
    questions, rows = [], []
    for place, record in enumerate(records):
        image = _first(record.image, record.imgname, record.image_id)
        text = _first(record.question, record.query, record.text)
        if image is None or text is None:
            raise InputError(
                f"{path}: entry {place + 1} needs image and question, or ChartQA's imgname and "
                "query. Check that it is the right file."
            )
        question_id = _first(record.question_id, place if record.imgname else image) or ""
        given = [one.answer if isinstance(one, _Answer) else one for one in record.answers]
        only = record.label if record.answer is None else record.answer
        others = only if isinstance(only, list) else [only]
        answers = list(map(str, given)) or [str(one) for one in others if one is not None]
        lower = [str(answer).lower() for answer in answers]
        questions.append(
            Question(question_id, image_id_of(image), text, lower, None, record.answer_type)
        )
        rows += [(question_id, answers, record.answer_type)] if answers else []
    if not questions:
        raise InputError(f"{path} has no questions. Check that it is the right file.")
    refuse_repeats(path, [question.question_id for question in questions])
    key = pd.DataFrame(rows, columns=["question_id", "answers", "per_answer_type"])
    return question_frame(questions, path), AnswerKey(_scorer(records, key), key)


def _first(*values: Text | None) -> str | None:
    return next((str(value) for value in values if value is not None), None)


def _scorer(records: list[_Record], key: pd.DataFrame) -> Scorer:
    """Ten texts are ten people's votes; other lists of texts hold the answers that are accepted."""
    given = next((one for one in records if len(one.answers) > 1), None)
    if given and isinstance(given.answers[0], _Answer):
        return "vizwiz" if given.question_id is None else "vqa"
    if len(key) and key["answers"].map(len).mode()[0] == _VOTES:
        return "textvqa"
    return "chartqa" if records[0].imgname else "exact"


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
