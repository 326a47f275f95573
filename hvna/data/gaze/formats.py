"""The one list of gaze formats, and a study's gaze joined to its questions.

To add a format, write a module that gives a `Source`, and list it in `FORMATS`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from hvna.data.gaze.air_d import open_air_d
from hvna.data.gaze.exports import open_fixations
from hvna.data.gaze.frames import refuse_upside_down
from hvna.data.gaze.hat import open_hat
from hvna.data.gaze.map_files import MapFolder
from hvna.data.gaze.mhug import open_mhug
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Gaze, Source, common_ids, path_pattern
from hvna.data.images import Images, image_files, image_sizes
from hvna.data.questions import in_split
from hvna.data.split import HoldoutPlan, Roles, assign_roles
from hvna.io import InputError, files_under, replacing
from hvna.maps.settings import ResizeSettings
from hvna.store import write_table

_RECORDED = {"format", "subset", "units", "origin", "time_unit", "screen", "shown", "check_frame"}


@dataclass(frozen=True)
class GazeFormat:
    open: Callable[[Path, GazeSettings, pd.DataFrame | None], Source]
    """From the folder, its settings, and any table of all the study's questions."""
    data_set: str = ""
    """The name of the published one that it reads, whose frame is known and needs no check."""


def _open_maps(path: Path, settings: GazeSettings, _: object) -> Source:
    if settings.files is None:
        return MapFolder(path)
    if "{question_id}" not in settings.files:
        raise InputError("gaze.files: maps need {question_id} in it, such as '{question_id}.png'.")
    return MapFolder(path, path_pattern(settings.files))


FORMATS = {
    "table": GazeFormat(open_fixations),
    "maps": GazeFormat(_open_maps),
    "air_d": GazeFormat(lambda path, settings, _: open_air_d(path, settings), "AiR-D"),
    "hat": GazeFormat(lambda path, settings, _: open_hat(path, settings), "VQA-HAT"),
    "mhug": GazeFormat(lambda path, settings, _: open_mhug(path, settings), "VQA-MHUG"),
}


def format_of(settings: GazeSettings) -> GazeFormat:
    if settings.format not in FORMATS:
        raise InputError(
            f"gaze.format: there is no '{settings.format}'. Use one of {', '.join(FORMATS)}."
        )
    return FORMATS[settings.format]


def open_gaze(path: Path, settings: GazeSettings, questions: pd.DataFrame | None = None) -> Source:
    """`questions` are all of the study's, among which a tracker's stimuli are looked up."""
    return format_of(settings).open(path, settings, questions)


def has_gaze(folder: Path) -> bool:
    return bool(files_under(folder))


def join_gaze(
    source: Source | None,
    questions: pd.DataFrame,
    holdout: HoldoutPlan,
    no_features: Collection[str] = (),
) -> tuple[Roles, pd.DataFrame, dict[str, int]]:
    """Each question's role; the scored ones, sorted by id; and counts of what is not scored."""
    left_out = {"questions_without_features": len(no_features)}
    usable = questions[~questions["question_id"].isin(list(no_features))]
    if source is None:
        roles = assign_roles(usable, [], HoldoutPlan())
        return roles, roles.evaluation[:0], left_out
    known = common_ids(source, questions["question_id"], "the study's questions")
    roles = assign_roles(usable, known, holdout)
    common_ids(source, roles.evaluation["question_id"], "the study's evaluation split")
    scored = roles.evaluation[roles.evaluation["question_id"].isin(known)]
    of_training = int(in_split(usable, "train")["question_id"].isin(known).sum())
    evaluated = len(in_split(roles.evaluation, "eval"))
    left_out = {
        "maps_without_question": len(source.question_ids) - len(known),
        "maps_of_training_questions": of_training - len(in_split(scored, "train")),
        "questions_kept_for_teaching": len(in_split(usable, "eval")) - evaluated,
        "questions_without_gaze": len(roles.evaluation) - len(scored),
        **left_out,
    }
    return roles, scored.sort_values("question_id", ignore_index=True), left_out


def require_something_to_report(
    folder: Path, evaluation: pd.DataFrame, answers_all: bool = True
) -> None:
    """For a study whose gaze `folder` is empty."""
    if not evaluation["answers"].map(len).any():
        raise InputError(
            f"{folder} has no gaze, and the evaluated questions have no answers, so there is "
            "nothing to report. Add either; see docs/custom.md."
        )
    if not answers_all:
        raise InputError(f"{folder} has no gaze, so extract.answer=gaze leaves no question.")


def read_gaze(
    source: Source,
    settings: GazeSettings,
    questions: pd.DataFrame,
    image_folder: Path | None,
    describe_images: Callable[["pd.Series[str]"], Images],
    size: int,
    resizing: ResizeSettings,
) -> Gaze:
    """The gaze of `questions`, in their order."""
    is_own = not format_of(settings).data_set
    images = describe_images(questions["image_id"]) if source.in_pixels or is_own else {}
    sizes = image_sizes(questions["question_id"].tolist(), questions, images)
    gaze = source.read(sizes, size, resizing)
    if is_own and settings.check_frame and image_folder:
        files = image_files(image_folder, images)
        refuse_upside_down(source.path, gaze.maps.values, questions["image_id"], files)
    metadata = settings.model_dump(include=_RECORDED, exclude_defaults=True)
    if not is_own:
        metadata["data_set"] = format_of(settings).data_set
    return replace(gaze, maps=replace(gaze.maps, metadata=metadata | gaze.maps.metadata))


def save_gaze(folder: Path, gaze: Gaze, areas: pd.DataFrame | None = None) -> None:
    metadata = gaze.maps.metadata
    with replacing(folder) as scratch:
        maps = replace(gaze.maps, metadata={"gaze": metadata, "left_out": gaze.left_out})
        maps.save(scratch / "maps.npz")
        for name, slices in (("slices", gaze.slices), ("viewer_maps", gaze.viewer_maps)):
            if slices is not None:
                slices.save(scratch / f"{name}.npz")
        for name, table in (("fixations", gaze.fixations), ("words", gaze.words), ("areas", areas)):
            if table is not None:
                write_table(scratch / f"{name}.parquet", name, table, **metadata)
