"""A study's gaze, by the format that its preset names, joined to its questions."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hvna.core.errors import InputError
from hvna.core.files import replacing
from hvna.core.params import ResizeParams
from hvna.core.preset import GazeSettings
from hvna.core.store import write_table
from hvna.datasets.images import Images
from hvna.datasets.questions import in_split
from hvna.datasets.split import HoldoutPlan, Roles, assign_roles
from hvna.gaze.air_d import open_air_d
from hvna.gaze.exports import open_fixations
from hvna.gaze.hat import open_hat
from hvna.gaze.map_files import MapFolder
from hvna.gaze.mhug import open_mhug
from hvna.gaze.source import Gaze, Source, common_ids, image_sizes, path_pattern
from hvna.gaze.upright import refuse_upside_down

_PUBLISHED: dict[str, Callable[[Path, GazeSettings], Source]] = {
    "air_d": open_air_d,
    "hat": open_hat,
    "mhug": open_mhug,
}
_RECORDED = {"format", "subset", "units", "origin", "time_unit", "screen", "shown", "check_frame"}


def open_gaze(path: Path, settings: GazeSettings, questions: pd.DataFrame | None = None) -> Source:
    """`questions` are all of the study's, among which a tracker's stimuli are looked up."""
    if settings.format == "table":
        return open_fixations(path, settings, questions)
    if settings.format != "maps":
        return _PUBLISHED[settings.format](path, settings)
    if settings.files is None:
        return MapFolder(path)
    if "{question_id}" not in settings.files:
        raise InputError("gaze.files: maps need {question_id} in it, such as '{question_id}.png'.")
    return MapFolder(path, path_pattern(settings.files))


def join_gaze(
    source: Source, questions: pd.DataFrame, holdout: HoldoutPlan, no_features: Collection[str] = ()
) -> tuple[Roles, pd.DataFrame, dict[str, int]]:
    """Each question's role; the scored ones, sorted by id; and counts of what is not scored."""
    known = common_ids(source, questions["question_id"], "the study's questions")
    questions = questions[~questions["question_id"].isin(list(no_features))]
    roles = assign_roles(questions, known, holdout)
    common_ids(source, roles.evaluation["question_id"], "the study's evaluation split")
    scored = roles.evaluation[roles.evaluation["question_id"].isin(known)]
    of_training = int(in_split(questions, "train")["question_id"].isin(known).sum())
    evaluated = len(in_split(roles.evaluation, "eval"))
    left_out = {
        "maps_without_question": len(source.question_ids) - len(known),
        "maps_of_training_questions": of_training - len(in_split(scored, "train")),
        "questions_kept_for_teaching": len(in_split(questions, "eval")) - evaluated,
        "questions_without_gaze": len(roles.evaluation) - len(scored),
        "questions_without_features": len(no_features),
    }
    return roles, scored.sort_values("question_id", ignore_index=True), left_out


def read_gaze(
    source: Source,
    settings: GazeSettings,
    questions: pd.DataFrame,
    image_folder: Path | None,
    describe_images: Callable[["pd.Series[str]"], Images],
    size: int,
    resizing: ResizeParams,
) -> Gaze:
    """The gaze of `questions`, in their order."""
    is_own = settings.format not in _PUBLISHED
    images = describe_images(questions["image_id"]) if source.in_pixels or is_own else {}
    sizes = image_sizes(questions["question_id"].tolist(), questions, images)
    gaze = source.read(sizes, size, resizing)
    if is_own and settings.check_frame and image_folder:
        files = {name: image_folder / info.file for name, info in images.items() if info.file}
        refuse_upside_down(source.path, gaze.maps.values, questions["image_id"], files)
    notes = settings.model_dump(include=_RECORDED, exclude_defaults=True)
    return replace(gaze, maps=replace(gaze.maps, notes=notes | gaze.maps.notes))


def save_gaze(folder: Path, gaze: Gaze) -> None:
    notes = gaze.maps.notes
    with replacing(folder) as scratch:
        maps = replace(gaze.maps, notes={"gaze": notes, "left_out": gaze.left_out})
        maps.save(scratch / "maps.npz")
        for name, slices in (("slices", gaze.slices), ("viewer_maps", gaze.viewer_maps)):
            if slices is not None:
                slices.save(scratch / f"{name}.npz")
        for name, table in (("fixations", gaze.fixations), ("words", gaze.words)):
            if table is not None:
                write_table(scratch / f"{name}.parquet", name, table, **notes)
