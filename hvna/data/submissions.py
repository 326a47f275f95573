"""Predictions as the evaluation servers take them, and as other tools write them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from hvna.data.question_tables import Text, is_list, read_list
from hvna.data.questions import AnswerKey
from hvna.data.sheets import read_columns, read_sheet
from hvna.data.tables import SUFFIXES, title_key
from hvna.data.vqa import tidy
from hvna.io import InputError, plain_suffix, read_json, replacing, some

# What a record's field holds, by its name in lower case with no spaces. The first that fits wins.
_ROLES = {
    "id": "questionid",
    "image": "image",  # VizWiz's id
    "chart": "imgname",  # a ChartQA question is its place in the list
    "prediction": r"(model|raw)?(pred(s|icted|ictions?)?|response|output|generat(ed|ion))"
    r"(answer|ans|text)?|modelans(wer)?",
    "answer": "answer",
    "text": "text",  # LLaVA's answer
    "description": r".*(id|type|name|path|question)|query|prompt|split|category|model|metadata|",
}


@dataclass(frozen=True)
class Submission:
    answers: dict[str, str]
    is_llava: bool = False  # whose answers are tidied, as its own conversion scripts do
    # Where the predictions were called `answer`, the other fields that could be the model's
    rivals: list[str] = field(default_factory=list)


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
    is_llava, rivals = False, dict[str, None]()
    for place, record in enumerate(_records(path)):
        where = f"{path}: entry {place + 1}"
        entry = _by_role(where, record)
        if "prediction" in entry:  # an `answer` beside it is the truth, even if this one is null
            given = entry["prediction"]
        elif isinstance(entry.get("text"), str):
            # Some scripts add the true answer to LLaVA's record; others call the question text.
            given, is_llava = tidy(entry["text"]), True
            if entry.get("answer") is not None and tidy(str(entry["answer"])) != given:
                raise InputError(f"{where} has both answer and text. Call the model's prediction.")
        else:
            given = entry.get("answer")
            rivals |= {key: None for key in record if not _role(key) and _is_words(record[key])}
        given = given[0] if isinstance(given, list) and len(given) == 1 else given
        ids = [entry.get("id"), place if "chart" in entry else None, entry.get("image")]
        question_id = next((str(one) for one in ids if isinstance(one, int | str)), None)
        if question_id is None or not isinstance(given, Text):
            raise InputError(
                f"{where} needs question_id and answer, questionId and prediction, or LLaVA's "
                'question_id and text. Write "" for no answer.'
            )
        if question_id in answers:
            raise InputError(
                f"{path} answers question {question_id} twice. Keep one or, if that is an image's "
                "id, as in LLaVA's TextVQA files, give each question its own."
            )
        answers[question_id] = str(given)
    if not answers:
        raise InputError(f"{path} has no answers. Check that it is the right file.")
    return Submission(answers, is_llava, list(rivals))


@cache
def _role(name: str) -> str | None:
    return next((role for role, fit in _ROLES.items() if re.fullmatch(fit, title_key(name))), None)


def _by_role(where: str, record: dict[str, Any]) -> dict[str | None, Any]:
    predictions = [name for name in record if _role(name) == "prediction"]
    if len(predictions) > 1 and "prediction" not in predictions:
        raise InputError(f"{where} has both {some(predictions)}. Call one of them prediction.")
    entry = {_role(name): value for name, value in record.items()}
    return entry | ({"prediction": record["prediction"]} if "prediction" in record else {})


def _is_words(value: object) -> bool:
    return isinstance(value, str | list) and not re.fullmatch(r"-?\d*\.\d+|", str(value))


def _records(path: Path) -> list[dict[Any, Any]]:
    if plain_suffix(path) in SUFFIXES:
        header = read_sheet(path, ["question_id"]).header
        titles = {title: title for title in header.titles if title}
        return read_columns(header, titles).cells.to_dict("records")
    if is_list(path):
        return read_list(path, dict[str, Any])
    by_id = read_json(path, dict[str, Text])
    return [{"question_id": key, "prediction": answer} for key, answer in by_id.items()]


def check_submission(
    path: Path, submission: Submission, key: AnswerKey, wanted: list[str], of: Path
) -> None:
    """It must answer the `wanted` questions, and not with a copy of the `key`."""
    answers = submission.answers
    if missing := sorted(set(wanted) - answers.keys()):
        raise InputError(
            f"{path} has no answer to question {some(missing)} of {of}; it has {some(answers)}. "
            "Accuracy needs every question: check the split, the version and leading zeros."
        )
    truths = key.only(answers).rows[["question_id", "answers"]].to_numpy()
    if submission.rivals and all(answers[name] in given for name, given in truths):
        raise InputError(
            f"{path}: every answer is the true one, so the model's may be "
            f"{some(submission.rivals)}. Call the model's answers prediction."
        )
