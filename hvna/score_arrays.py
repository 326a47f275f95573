"""`hvna.score`: all of `hvna score`, on arrays and tables as well as files.

What is in memory is written to scratch files, so that one set of readers and checks serves both.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeGuard
from weakref import finalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from hvna.analysis.runs import load_results
from hvna.analysis.settings import AccuracySettings, Rules
from hvna.config import validated
from hvna.data.gaze.settings import GazeSettings
from hvna.data.images import image_id_of, upright_rgb
from hvna.data.question_formats import read_loose_questions
from hvna.io import InputError
from hvna.maps.settings import ResizeSettings
from hvna.notebook import Run
from hvna.report.external import Inputs, answers_to_grade, gaze_format, score_and_publish

FileOrTable = str | Path | pd.DataFrame
FolderOrMaps = str | Path | Mapping[Any, ArrayLike] | ArrayLike


def score(
    machine: FolderOrMaps,
    human: FolderOrMaps | pd.DataFrame,
    *,
    questions: FileOrTable | None = None,
    images: str | Path | Mapping[Any, Image.Image | ArrayLike] | None = None,
    predictions: FileOrTable | Mapping[Any, str] | None = None,
    annotations: FileOrTable | None = None,
    areas: FileOrTable | None = None,
    rules: Rules | None = None,
    gaze: Mapping[str, Any] | None = None,
    name: str | None = None,
    size: int = 14,
    out: str | Path | None = None,
    report: bool = False,
) -> Run:
    """Say whether the `machine`'s maps predict the `human` gaze. docs/python.md has an example.

    Maps are a folder, a dictionary by question id, or an array or list in the order of `questions`.
    `human` may also be fixations. `gaze` has settings such as `{"blur": 32, "units": "fractions"}`.
    """
    if report and out is None:
        raise InputError("report=True needs a folder for the page. Give out.")
    size = validated({"size": size}, ResizeSettings, "score").size
    rules = validated({"rules": rules}, AccuracySettings, "score").rules if rules else None
    scratch = TemporaryDirectory()
    folder = Path(scratch.name)
    try:
        table = _as_file(questions, folder / "questions.parquet")
        image_folder = _as_images(images, folder / "images")
        if isinstance(predictions, Mapping | pd.Series):
            pairs = list(predictions.items())
            predictions = pd.DataFrame(pairs, columns=["question_id", "prediction"])
        answers = answers_to_grade(
            _as_file(predictions, folder / "predictions.parquet"),
            _as_file(annotations, folder / "annotations.parquet"),
            table,
            rules,
        )
        if _is_in_order(machine) and _is_in_order(human) and len(machine) != len(human):
            raise InputError(f"there are {len(machine)} machine and {len(human)} human maps.")
        ours = _as_maps(machine, table, folder / "machine")
        if isinstance(human, pd.DataFrame):
            theirs = _as_file(human, folder / "human.parquet")
        else:
            theirs = _as_maps(human, table, folder / "human")
        assert theirs
        settings = validated({"format": gaze_format(theirs), **(gaze or {})}, GazeSettings, "gaze")
        boxes = _as_file(areas, folder / "areas.parquet")
        inputs = Inputs(ours, theirs, image_folder, table, settings, size, boxes)
        results = Path(out).expanduser() if out else folder / "results"
        score_and_publish(inputs, answers, name, results, report)
    except InputError as error:
        scratch.cleanup()
        raise InputError(_as_arguments(str(error), folder)) from None
    for copies in ("machine", "human"):
        shutil.rmtree(folder / copies, ignore_errors=True)
    run = Run(load_results(str(results.absolute())), image_folder)
    finalize(run, scratch.cleanup)
    return run


def _as_arguments(message: str, folder: Path) -> str:
    """A message about scratch files and options, in the names of the arguments."""
    message = re.sub(rf"{re.escape(str(folder))}/(\w+)/(\S+)\.(npy|png)", r"\1['\2']", message)
    message = re.sub(rf"{re.escape(str(folder))}/(\w+)(\.parquet)?", r"\1", message)
    return re.sub(r"--(\w+)( DIR| FILE)?", r"\1=", message)


def _as_file(given: Any, path: Path) -> Path | None:
    if given is None or isinstance(given, str | Path):
        return None if given is None else Path(given).expanduser()
    if not isinstance(given, pd.DataFrame):
        raise InputError(f"{path} is a {type(given).__name__}. Give a file or a DataFrame.")
    named = [name for name in given.index.names if name and name not in given.columns]
    table = given.reset_index(named) if named else given
    # Parquet takes one type a column, and answers are often a mix of numbers and words.
    mixed = [name for name, kind in table.dtypes.items() if kind == np.dtype(object)]
    for name in {"question", "answer", "prediction"}.intersection(mixed):
        if table[name].map(pd.api.types.is_list_like).any():
            raise InputError(f"{path} has lists as its {name}. Give one text for each question.")
    table.astype(dict.fromkeys(mixed, "str")).rename(columns=str).to_parquet(path, index=False)
    return path


def _is_in_order(maps: Any) -> TypeGuard[Sequence[Any]]:
    return not isinstance(maps, str | Path | Mapping | pd.DataFrame | pd.Series)


def _as_maps(maps: Any, questions: Path | None, folder: Path) -> Path:
    if isinstance(maps, str | Path):
        return Path(maps).expanduser()
    if _is_in_order(maps):
        ids = read_loose_questions(questions)["question_id"] if questions else range(len(maps))
        if len(ids) != len(maps):
            raise InputError(
                f"{folder} has {len(maps):,} maps for {len(ids):,} questions. Give one for each, "
                "in their order, or a dictionary by question id."
            )
        maps = dict(zip(ids, maps, strict=True))
    folder.mkdir()
    for question_id, values in maps.items():
        if hasattr(values, "detach"):  # a tensor, which may be on a GPU
            values = values.detach().cpu().float()
        with _new_file(folder, f"{question_id}.npy") as file:
            np.save(file, np.asarray(values), allow_pickle=False)
    return folder


def _as_images(images: Any, folder: Path) -> Path | None:
    if not isinstance(images, Mapping):
        return None if images is None else Path(images).expanduser()
    folder.mkdir()
    for name, image in images.items():
        picture = image if isinstance(image, Image.Image) else Image.fromarray(np.asarray(image))
        with _new_file(folder, f"{image_id_of(str(name))}.png") as file:
            upright_rgb(picture).save(file, "png", compress_level=1)
    return folder


def _new_file(folder: Path, name: str) -> BinaryIO:
    if Path(name).name != name or name.startswith(".") or (folder / name).exists():
        raise InputError(
            f"{folder} has the id {name.rpartition('.')[0]!r}, which is repeated, has a slash or "
            "starts with a dot. Use plain ids, each once."
        )
    return (folder / name).open("wb")
