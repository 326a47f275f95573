"""Predictions as the evaluation servers take them, and as other tools write them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hvna.core.errors import InputError, some
from hvna.core.files import plain_suffix, read_json, replacing
from hvna.datasets.records import Text, is_list, read_list
from hvna.datasets.spreadsheet import read_sheet
from hvna.datasets.table_files import SUFFIXES
from hvna.datasets.vqa_text import tidy


class _Entry(msgspec.Struct, gc=False):
    question_id: int | str | None = None
    gqa_id: int | str | None = msgspec.field(default=None, name="questionId")
    image: int | str | None = None  # VizWiz's id
    answer: Text | None = None
    prediction: Text | None = None
    text: str | None = None  # LLaVA's answer


@dataclass(frozen=True)
class Submission:
    answers: dict[str, str]
    is_llava: bool = False  # whose answers are tidied, as its own conversion scripts do


def write_submission(path: Path, predictions: Mapping[str, str], scorer: str) -> None:
    """VQA's format for VQA, whose ids are numbers; GQA's otherwise."""
    is_vqa = scorer == "vqa" and all(map(str.isdecimal, predictions))
    entries = [
        {"question_id": int(question_id), "answer": answer}
        if is_vqa
        else {"questionId": question_id, "prediction": answer}
        for question_id, answer in predictions.items()
    ]
    with replacing(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(entries))


def read_submission(path: Path) -> Submission:
    answers: dict[str, str] = {}
    is_llava = False
    for place, entry in enumerate(_entries(path), 1):
        ids = [
            str(one) for one in (entry.question_id, entry.gqa_id, entry.image) if one is not None
        ]
        given = [one for one in (entry.prediction, entry.answer) if one is not None]
        if entry.text is not None and entry.prediction is None:
            # Some scripts add the true answer to LLaVA's record; others call the question text.
            if given and tidy(str(given[0])) != tidy(entry.text):
                raise InputError(
                    f"{path}: entry {place} has both answer and text. Call the model's prediction."
                )
            given, is_llava = [tidy(entry.text)], True
        if not ids or not given:
            raise InputError(
                f"{path}: entry {place} needs question_id and answer, questionId and prediction, "
                "or LLaVA's question_id and text."
            )
        if ids[0] in answers:
            raise InputError(f"{path} answers question {ids[0]} twice. Keep one.")
        answers[ids[0]] = str(given[0])
    if not answers:
        raise InputError(f"{path} has no answers. Check that it is the right file.")
    return Submission(answers, is_llava)


def _entries(path: Path) -> list[_Entry]:
    if plain_suffix(path) in SUFFIXES:
        cells = read_sheet(path, ["question_id"], ["prediction", "answer"]).cells
        return [msgspec.convert(row, _Entry) for row in cells.to_dict("records")]
    if is_list(path):
        return read_list(path, _Entry)
    by_id = read_json(path, dict[str, Text])
    return [_Entry(question_id, answer=answer) for question_id, answer in by_id.items()]


def require_answers(path: Path, answers: Mapping[str, str], wanted: list[str], of: Path) -> None:
    if missing := sorted(set(wanted) - answers.keys()):
        raise InputError(
            f"{path} has no answer to question {some(missing)} of {of}; it has {some(answers)}. "
            "Accuracy needs every question: check the split, the version and leading zeros."
        )
