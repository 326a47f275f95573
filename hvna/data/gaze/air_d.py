"""AiR-D (Chen, Jiang, Yang and Zhao 2020): its maps, or its scanpaths with the viewers' answers."""

import json
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat

from hvna.data.gaze.fixations import PixelFixations
from hvna.data.gaze.map_files import MapFolder, find_folder
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Files, Gaze, Source
from hvna.data.images import Size
from hvna.io import InputError, files_under, find_files, find_optional, progress, read_text
from hvna.maps.render import Floats
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import SliceStack

_SLICES = {
    "_corr": ("viewer_answer", "right"),
    "_incorr": ("viewer_answer", "wrong"),
    **{f"_{second}s": ("second", f"{second}-{second + 1}") for second in range(3)},
}


def open_air_d(folder: Path, settings: GazeSettings) -> Source:
    """The subset is `scanpaths` or a folder of maps: `fixmaps`, `fixmaps_incorr_1s` and so on."""
    if settings.subset == "scanpaths":
        return _scanpaths(folder, settings)
    return _MapSets(folder, settings.subset)


class _MapSets(MapFolder):
    """One folder of maps, sliced by the folders that extend its name."""

    def __init__(self, root: Path, subset: str) -> None:
        super().__init__(find_folder(root, subset, "Unpack AiR-D's saliency maps there"))
        folders = {path.parent.name: path.parent for path in files_under(root)}
        self._sets = {
            label: MapFolder(folders[subset + ending])
            for ending, label in _SLICES.items()
            if subset + ending in folders
        }

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        slices = SliceStack(scored.size)
        for (by, group), folder in self._sets.items():
            present = {name: None for name in sizes if name in folder.files}
            maps = folder.read(present, size, scored).maps
            values = resize(maps.values, scored.size, scored.method)
            slices.add(maps.question_ids, by, group, values)
        gaze = super().read(sizes, size, scored)
        return replace(gaze, slices=slices.finish())


def _scanpaths(folder: Path, settings: GazeSettings) -> PixelFixations:
    paths = find_files(folder, "*.mat")  # fix/<question id>/<viewer>.mat
    if not paths:
        raise InputError(f"{folder} has no .mat files. Unpack AiR-D's scanpaths there.")
    trials = {(path.parent.name, path.stem): trial for path, trial in _read_trials(paths)}
    if len(trials) < len(paths):
        raise InputError(f"{folder} holds more than one copy of the scanpaths. Keep one.")
    lengths = [len(trial) for trial in trials.values()]
    rows = pd.DataFrame(np.repeat(list(trials), lengths, axis=0), columns=["question_id", "viewer"])
    rows[["x", "y", "start", "duration"]] = np.concatenate(list(trials.values()))
    if answers := find_optional(folder, "consolidated_answers.json"):
        rows["correct"] = _correct(answers, list(trials)).repeat(lengths)
    question_ids = list(dict.fromkeys(question_id for question_id, _ in trials))
    rows = rows.assign(file=str(folder), in_fractions=False, on_screen=False, origin="top_left")
    left_out = {"bad_trials": lengths.count(0)}
    return PixelFixations(folder, question_ids, rows, settings, Files(len(paths)), left_out)


def _read_trials(paths: list[Path]) -> Iterator[tuple[Path, Floats]]:
    """In a process of their own, since a damaged file can crash SciPy's reader outright."""
    # Linux's default, a fork server, would run a user's script again.
    with ProcessPoolExecutor(1, get_context("fork" if sys.platform == "linux" else None)) as pool:
        results = pool.map(_trial, paths)
        try:
            for path in progress(paths, "Reading"):
                yield path, next(results)
        except BrokenProcessPool as error:
            raise InputError(f"{path} is damaged. Unpack it again.") from error


def _trial(path: Path) -> Floats:
    """[fixations, 4]: x, y, start and duration. None are left of an empty or mismatched trial."""
    try:
        trial = loadmat(path, variable_names=("xy", "t"))
        places, times = (np.asarray(trial[name], np.float64) for name in ("xy", "t"))
    except Exception as error:  # SciPy fails on a damaged file with any type of error
        raise InputError(f"{path} is cut off or has no xy and t. Unpack it again.") from error
    if places.shape != times.shape or places.shape[1:] != (2,):
        return np.empty((0, 4))
    return np.column_stack([places, times[:, 0], times[:, 1] - times[:, 0]])


def _correct(path: Path, trials: list[tuple[str, str]]) -> pd.arrays.BooleanArray:
    """The file is keyed by field, then question; each viewer is a field, with NaN for no answer."""
    try:
        fields: dict[str, dict[str, Any]] = json.loads(read_text(path))
        pairs = [
            (fields.get(viewer, {}).get(question_id), fields["answer"].get(question_id))
            for question_id, viewer in trials
        ]
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is cut off or is not AiR-D's. Unpack it again.") from error
    marks = [given == true if isinstance(given, str) and true else None for given, true in pairs]
    return pd.array(marks, "boolean")
