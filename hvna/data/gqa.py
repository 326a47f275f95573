"""GQA's question and choices files (Hudson and Manning 2019)."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import pandas as pd

from hvna.data.questions import AnswerKey, Question, QuestionSettings, Split, question_frame
from hvna.io import InputError, find_file, find_optional, read_json, some

_UNCOUNTED_STEPS = ("exist", "query: name", "choose name")
_COMMON_ANSWERS = ["color", "material", "shape"]  # to "what do they have in common?"


class _Record(msgspec.Struct, rename="camel", gc=False):
    image_id: str
    question: str
    answer: str | None = None  # the test splits have none


class _Step(msgspec.Struct, gc=False):
    operation: str
    argument: str


class _GradedRecord(_Record, rename="camel"):
    is_balanced: bool = True
    types: dict[str, str | None] = {}
    groups: dict[str, str | None] = {}
    semantic: list[_Step] | None = None


class _Choices(msgspec.Struct, gc=False):
    valid: list[str]
    plausible: list[str]


def read_gqa(folder: Path, settings: QuestionSettings) -> tuple[pd.DataFrame, AnswerKey]:
    """The evaluation split, and the training split and the choices if they are there."""
    fix = "Unpack GQA's questions1.2.zip there."
    evaluation = find_file(folder, f"{settings.eval}_questions.json", fix=fix)
    choices = find_optional(folder, f"{settings.eval.partition('_')[0]}_choices.json")
    questions, key = read_gqa_file(evaluation, choices)
    if training := find_optional(folder, f"{settings.train}_questions.json"):
        records = read_json(training, dict[str, _Record])
        questions = pd.concat([_questions(records, "train", training), questions])
    return questions, key


def read_gqa_file(path: Path, choices: Path | None = None) -> tuple[pd.DataFrame, AnswerKey]:
    records = read_json(path, dict[str, _GradedRecord])
    graded = {
        question_id: record
        for question_id, record in records.items()
        if record.is_balanced and record.answer is not None
    }
    rows = pd.DataFrame(
        {
            "question_id": pd.Series(list(graded), dtype="str"),
            "answers": [[record.answer] for record in graded.values()],
            "per_structural_type": [record.types.get("structural") for record in graded.values()],
            "per_semantic_type": [record.types.get("semantic") for record in graded.values()],
            "per_steps": pd.array([_steps(record) for record in graded.values()], "Int64"),
            "per_length": [len(record.question.split()) for record in graded.values()],
            "group": [record.groups.get("global") for record in graded.values()],
        }
    )
    if choices is not None:
        rows = rows.join(_choices(choices, graded))
    types = [record.types.get("structural") for record in records.values()]
    return _questions(records, "eval", path).assign(type=pd.Series(types)), AnswerKey("gqa", rows)


def _questions(records: Mapping[str, _Record], split: Split, path: Path) -> pd.DataFrame:
    questions = (
        Question(question_id, r.image_id, r.question, [r.answer] if r.answer else [], split)
        for question_id, r in records.items()
    )
    return question_frame(questions, path)


def _steps(record: _GradedRecord) -> int | None:
    if record.semantic is None:
        return None
    steps = (f"{step.operation}: {step.argument}" for step in record.semantic)
    return sum(not any(text in step for text in _UNCOUNTED_STEPS) for step in steps)


def _choices(path: Path, graded: Mapping[str, _GradedRecord]) -> pd.DataFrame:
    choices = read_json(path, dict[str, _Choices])
    if missing := sorted(graded.keys() - choices.keys()):
        raise InputError(f"{path} lacks question {some(missing)}. Use the same split's choices.")
    rows = [
        (_COMMON_ANSWERS, _COMMON_ANSWERS)
        if "Common" in (record.types.get("detailed") or "")
        else (choices[question_id].valid, choices[question_id].plausible)
        for question_id, record in graded.items()
    ]
    return pd.DataFrame(rows, columns=["validity", "plausibility"])
