"""VQA v1 and v2: their files, and how their scorer normalises an answer."""

import re
from functools import lru_cache
from pathlib import Path

import msgspec
import pandas as pd

from hvna.data.images import image_id_of
from hvna.data.questions import (
    AnswerKey,
    Question,
    QuestionSettings,
    Split,
    question_frame,
    refuse_repeats,
)
from hvna.io import InputError, find_file, find_optional, read_json, some

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_THOUSANDS = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_MAX_PERIODS = 32
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten"
_DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split())}
_ARTICLES = ("a", "an", "the")
_CONTRACTED = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't
    hadn't've hasn't haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am
    might've mightn't mightn't've must've mustn't needn't not've o'clock oughtn't shan't
    she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd
    someone'd've someone'll someone's something'd something'd've something'll that's there'd
    there'd've there're there's they'd they'd've they'll they're they've wasn't we'd've we've
    weren't what'll what're what's what've when's where'd where's where've who'd who'd've who'll
    who's who've why'll why're why's won't would've wouldn't wouldn't've y'all y'all'd've
    y'all'll you'd you'd've you'll you're you've
"""
# Each is restored from any spelling that lacks one apostrophe. The last entry runs backwards in
# the official table too.
_CONTRACTIONS = {
    word[:place] + word[place + 1 :]: word
    for word in _CONTRACTED.split()
    for place, letter in enumerate(word)
    if letter == "'"
} | {"somebody'd": "somebodyd"}
_REMEMBERED = 2**18  # millions of answers are a few hundred thousand different texts


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(_REMEMBERED)
def strip_punctuation(answer: str) -> str:
    cleaned, has_thousands = answer, _THOUSANDS.search(answer)
    for mark in _MARKS:
        deleted = has_thousands or f"{mark} " in answer or f" {mark}" in answer
        cleaned = cleaned.replace(mark, "" if deleted else " ")
    return _PERIOD.sub("", cleaned, count=_MAX_PERIODS)


@lru_cache(_REMEMBERED)
def normalise(answer: str) -> str:
    words = (_DIGITS.get(word, word) for word in strip_punctuation(trim(answer)).lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def tidy(answer: str) -> str:
    """A chat model's answer as the data sets write theirs: lower case, with no full stop."""
    return answer.strip().rstrip(".").lower()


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
