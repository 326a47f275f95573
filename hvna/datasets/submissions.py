"""Predictions in the formats of the VQA and GQA evaluation servers."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from hvna.core.errors import InputError
from hvna.core.files import read_json, replacing


class _Entry(msgspec.Struct, gc=False):
    question_id: int | str | None = None
    answer: str | None = None
    gqa_id: int | str | None = msgspec.field(default=None, name="questionId")
    prediction: str | None = None


def write_submission(path: Path, predictions: Mapping[str, str], scorer: str) -> None:
    """VQA's format for VQA, whose ids are numbers; GQA's otherwise."""
    entries = [
        {"question_id": int(question_id), "answer": answer}
        if scorer == "vqa"
        else {"questionId": question_id, "prediction": answer}
        for question_id, answer in predictions.items()
    ]
    with replacing(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(entries))


def read_submission(path: Path) -> dict[str, str]:
    predictions: dict[str, str] = {}
    for place, entry in enumerate(read_json(path, list[_Entry]), 1):
        question_id = entry.gqa_id if entry.question_id is None else entry.question_id
        answer = entry.answer if entry.prediction is None else entry.prediction
        if question_id is None or answer is None:
            raise InputError(
                f"{path}: entry {place} needs question_id and answer, or questionId and prediction."
            )
        if str(question_id) in predictions:
            raise InputError(f"{path} answers question {question_id} twice. Keep one.")
        predictions[str(question_id)] = answer
    return predictions
