"""GQA's question files (Hudson and Manning 2019)."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from hvna.core.errors import InputError
from hvna.core.files import find_file, find_optional, read_json
from hvna.core.params import QuestionSettings
from hvna.datasets.questions import Question, Split


class _Record(msgspec.Struct, rename="camel", gc=False):
    image_id: str
    question: str
    answer: str | None = None  # the test splits have none


def read_gqa(folder: Path, settings: QuestionSettings) -> Iterator[Question]:
    """The evaluation split, and the training split if it is there."""
    fix = "Unpack GQA's questions1.2.zip there."
    evaluation = find_file(folder, f"{settings.eval}_questions.json", fix=fix)
    if training := find_optional(folder, f"{settings.train}_questions.json"):
        yield from read_gqa_file(training, "train")
    yield from read_gqa_file(evaluation, "eval")


def read_gqa_file(path: Path, split: Split) -> Iterator[Question]:
    for question_id, record in read_json(path, dict[str, _Record]).items():
        if not record.question.strip():
            raise InputError(f"{path}: question {question_id} has no text. Add it or remove it.")
        answers = [] if record.answer is None else [record.answer]
        yield Question(question_id, record.image_id, record.question, answers, split)
