"""The question and annotation files of VQA v1 (Antol et al. 2015) and v2 (Goyal et al. 2017)."""

from pathlib import Path

import msgspec
import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.files import find_file, find_optional, read_json
from hvna.core.preset import QuestionSettings
from hvna.datasets.images import image_id_of
from hvna.datasets.questions import AnswerKey, Question, Split, question_frame, refuse_repeats
from hvna.datasets.vqa_text import normalise


class _Question(msgspec.Struct, gc=False):
    question_id: int | str
    image_id: int | str
    question: str


class _Questions(msgspec.Struct):
    questions: list[_Question]


class _Text(msgspec.Struct, gc=False):
    question: str


class _Texts(msgspec.Struct):
    questions: list[_Text]


class _Answer(msgspec.Struct, gc=False):
    answer: str


class _Annotation(msgspec.Struct, gc=False):
    question_id: int | str
    answers: list[_Answer]
    question_type: str | None = None  # other data sets in this format have no types
    answer_type: str | None = None


class _Annotations(msgspec.Struct):
    annotations: list[_Annotation]


def read_vqa(folder: Path, settings: QuestionSettings) -> tuple[pd.DataFrame, AnswerKey]:
    """The evaluation split, and the training split if it is there."""
    version = "v2_" if settings.format == "vqa2" else ""
    fix = f"Unpack the {version}Questions and {version}Annotations archives there."

    def annotations_of(split: str) -> Path | None:
        name = f"{version}mscoco_{split}_annotations.json"
        return None if split.startswith("test") else find_file(folder, name, fix=fix)

    names = [
        f"{version}OpenEnded_mscoco_{s}_questions.json" for s in (settings.train, settings.eval)
    ]
    evaluation = find_file(folder, names[1], fix=fix)
    questions, key = read_vqa_files(evaluation, annotations_of(settings.eval))
    if training := find_optional(folder, names[0]):
        trained, _ = read_vqa_files(training, annotations_of(settings.train), "train")
        questions = pd.concat([trained, questions])
    return questions, key


def read_vqa_files(
    path: Path, annotations: Path | None, split: Split = "eval"
) -> tuple[pd.DataFrame, AnswerKey]:
    asked = read_json(path, _Questions).questions
    key = read_vqa_key(annotations)
    given = dict(zip(key.rows["question_id"], key.rows["answers"], strict=True))
    ids = [str(question.question_id) for question in asked]
    refuse_repeats(path, ids)
    if annotations and (unpaired := sorted(set(ids) ^ given.keys())):
        raise InputError(
            f"{path} and {annotations} do not match: question {some(unpaired)} is in only one. "
            "Use files of the same version and split."
        )
    images = (image_id_of(str(question.image_id)) for question in asked)
    questions = (
        Question(id_, image, q.question, list(map(normalise, given.get(id_, ()))), split)
        for id_, image, q in zip(ids, images, asked, strict=True)
    )
    types = dict(zip(key.rows["question_id"], key.rows["per_question_type"], strict=True))
    return question_frame(questions, path).assign(type=pd.Series(ids).map(types)), key


def read_vqa_key(path: Path | None) -> AnswerKey:
    """Empty for a test split, which has no annotations."""
    rows = [
        (str(a.question_id), [one.answer for one in a.answers], a.answer_type, a.question_type)
        for a in (read_json(path, _Annotations).annotations if path else ())
    ]
    refuse_repeats(path, [row[0] for row in rows])
    for question_id in (row[0] for row in rows if not row[1]):
        raise InputError(f"{path}: question {question_id} has no answers. Add them or remove it.")
    columns = ["question_id", "answers", "per_answer_type", "per_question_type"]
    return AnswerKey("vqa", pd.DataFrame(rows, columns=columns))


def read_vqa_texts(path: Path) -> list[str]:
    """Only the wordings, so that files with other kinds of id open too."""
    return [text.question for text in read_json(path, _Texts).questions]
