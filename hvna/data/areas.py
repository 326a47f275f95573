"""Areas of interest: the boxes that each question is about, as fractions of its image."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from hvna.data.gaze.source import loosely
from hvna.data.images import Size
from hvna.data.questions import QuestionSettings
from hvna.data.sheets import read_sheet
from hvna.io import InputError, find_files, read_json, some

CORNERS = ["x1", "y1", "x2", "y2"]
_MOST_OUTSIDE = 0.05  # of the image's side; a box that is drawn by hand may overshoot


def read_areas(path: Path, sizes: Mapping[str, Size | None]) -> pd.DataFrame:
    """`question_id` and `CORNERS`, for the questions whose image's size is given."""
    sheet = read_sheet(path, ["question_id", *CORNERS])
    boxes = pd.DataFrame(sheet.numbers(*CORNERS), sheet.cells.index)
    for name in CORNERS:
        sheet.refuse(boxes[name].isna(), name, "is missing. Fill it in or remove the row.")
    for low, high in (("x1", "x2"), ("y1", "y2")):
        problem = f"is not above {low}. Give a box's two corners, and not its width and height."
        sheet.refuse(boxes[high] <= boxes[low], high, problem)
    ids = sheet.text("question_id")
    spellings = set(map(loosely, sizes.keys() - set(ids)))
    misspelt = ~ids.isin(list(sizes)) & ids.map(loosely).isin(spellings)
    problem = "is not spelt as its question's id. Restore its leading zeros or letter case."
    sheet.refuse(misspelt, "question_id", problem)
    if not (asked := ids.isin(list(sizes))).any():
        raise InputError(
            f"{path} has none of the scored questions: it has {some(ids.unique())}, and they are "
            f"{some(sizes)}. Check its ids."
        )
    if unknown := [name for name in ids[asked].unique() if sizes[name] is None]:
        raise InputError(
            f"{path} is in pixels, but the image of question {some(unknown)} is missing. Add it, "
            "or give `hvna score` the --images and --questions."
        )
    sides = np.tile([sizes[name] or () for name in ids[asked]], 2)
    for most, unit in ((1, "fractions"), (100, "percent")):
        if (boxes <= most).all(axis=None) and sides.min() > 3 * most:
            raise InputError(f"{path}: the boxes look like {unit}. Give the image's pixels.")
    boxes = boxes[asked].div(sides)
    for name in CORNERS:
        outside = (boxes[name] - 0.5).abs() > 0.5 + _MOST_OUTSIDE
        sheet.refuse(outside, name, "is outside its image. Give the image's own pixels.")
    return boxes.clip(0, 1).assign(question_id=ids[asked]).reset_index(drop=True)


class _Question(msgspec.Struct, rename="camel", gc=False):
    image_id: str
    annotations: dict[str, dict[str, str]] = {}


class _Object(msgspec.Struct, gc=False):
    x: float
    y: float
    w: float
    h: float


class _Scene(msgspec.Struct, gc=False):
    width: int
    height: int
    objects: dict[str, _Object]


def read_gqa_areas(folder: Path, split: str, question_ids: list[str]) -> pd.DataFrame | None:
    """The objects that a question or its full answer names, as in GQA's own grounding score.

    None if `folder` has no scene graphs, or its questions name no objects.
    """
    paths = find_files(folder, f"{split.partition('_')[0]}_sceneGraphs.json", "sceneGraphs.json")
    if not paths:
        return None
    scenes = read_json(paths[0], dict[str, _Scene])
    questions = read_json(find_files(folder, f"{split}_questions.json")[0], dict[str, _Question])
    annotated = [name for name in question_ids if name in questions and questions[name].annotations]
    if not annotated:
        return None
    rows = []
    for question_id in annotated:
        question = questions[question_id]
        if (scene := scenes.get(question.image_id)) is None:
            continue
        named = (question.annotations.get(part, {}).values() for part in ("question", "fullAnswer"))
        for name in sorted(set[str]().union(*named) & scene.objects.keys()):
            box, across, down = scene.objects[name], scene.width, scene.height
            corners = box.x / across, box.y / down, (box.x + box.w) / across, (box.y + box.h) / down
            rows.append((*corners, question_id))
    if not rows:
        raise InputError(
            f"{paths[0]} has no object of any scored question. Is it of another split?"
        )
    table = pd.DataFrame(rows, columns=[*CORNERS, "question_id"])
    return table.assign(**{name: table[name].clip(0, 1) for name in CORNERS})


def study_areas(
    table: Path, questions: Path, settings: QuestionSettings, sizes: Mapping[str, Size | None]
) -> pd.DataFrame | None:
    """From the study's own `table` if it has one, and else from any scene graphs of GQA's."""
    if table.exists():
        return read_areas(table, sizes)
    return (
        read_gqa_areas(questions, settings.eval, list(sizes)) if settings.format == "gqa" else None
    )
