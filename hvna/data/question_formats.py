"""The question formats that a preset can name, and single files outside any study."""

import math
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from hvna.data.gqa import read_gqa, read_gqa_file
from hvna.data.images import one_spelling
from hvna.data.question_tables import (
    JSON_SUFFIXES,
    is_list,
    read_question_file,
    read_question_table,
    read_records,
)
from hvna.data.questions import AnswerKey, QuestionSettings, in_split, shuffled_by_name
from hvna.data.vqa import read_vqa, read_vqa_files, read_vqa_key
from hvna.io import InputError, plain_suffix, read_json, say, some

_READERS = {"gqa": read_gqa, "vqa1": read_vqa, "vqa2": read_vqa, "table": read_question_table}
_LOOSE: dict[str, Callable[[Path], tuple[pd.DataFrame, AnswerKey]]] = {
    "table": read_question_file,
    "records": read_records,
    "gqa": read_gqa_file,
}


def read_questions(
    folder: Path, settings: QuestionSettings, for_training: bool = False, images: Path | None = None
) -> tuple[pd.DataFrame, AnswerKey]:
    """All questions, and the key of the evaluated ones.

    A source that names no splits is evaluated whole, unless a model must be trained on it.
    """
    questions, key = _READERS[settings.format](folder, settings)
    questions = questions.reset_index(drop=True)
    if settings.format == "table":
        questions["image_id"] = one_spelling(questions["image_id"], images)
    if questions["split"].isna().all():
        questions["split"] = _hold_out(questions, settings.holdout) if for_training else "eval"
    evaluated = in_split(questions, "eval")
    if evaluated.empty:
        raise InputError(
            f"{folder} has no questions in the split {settings.eval!r}. "
            "Add some, or change questions.eval in the study's preset."
        )
    if for_training and len(evaluated) == len(questions):
        raise InputError(
            f"{folder} has no questions in the split {settings.train!r} to train on. Add them, "
            "change questions.train in the preset, or set model.name=Salesforce/blip-vqa-base."
        )
    repeated = questions["question_id"][questions["question_id"].duplicated()]
    if len(repeated):
        raise InputError(
            f"{folder}: question {some(repeated)} is in both {settings.train!r} and "
            f"{settings.eval!r}. A model must not be scored on what it was trained on."
        )
    return questions, key.only(evaluated["question_id"])


def _hold_out(questions: pd.DataFrame, share: float) -> list[str]:
    images = shuffled_by_name(questions["image_id"])
    held = images[: math.ceil(share * len(images))]
    say(f"The questions name no split, so {len(held):,} of {len(images):,} images are held out.")
    return list(np.where(questions["image_id"].isin(held), "eval", "train").tolist())


def _kind_of(path: Path) -> str:
    if plain_suffix(path) not in JSON_SUFFIXES:
        return "table"
    keys = {"data"} if is_list(path) else set(read_json(path, dict[str, msgspec.Raw]))
    return "vqa" if keys & {"annotations", "questions"} else "records" if "data" in keys else "gqa"


def read_loose_questions(path: Path, images: Path | None = None) -> pd.DataFrame:
    kind = _kind_of(path)
    questions = (read_vqa_files(path, None) if kind == "vqa" else _LOOSE[kind](path))[0]
    return questions.assign(image_id=one_spelling(questions["image_id"], images))


def read_loose_key(path: Path, choices: Path | None = None) -> AnswerKey:
    if (kind := _kind_of(path)) == "vqa":
        key = read_vqa_key(path)
    else:
        key = (read_gqa_file(path, choices) if kind == "gqa" else _LOOSE[kind](path))[1]
    if key.rows.empty:
        raise InputError(
            f"{path} has no answers. Give VQA's annotations, or questions with answers."
        )
    if choices and key.scorer != "gqa":
        raise InputError(
            f"{choices}: choices are for GQA, and {path} is not GQA's. Leave them out."
        )
    return key
