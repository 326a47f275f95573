"""VQA-MHUG (Sood et al. 2021): its pickled fixations, read without running their code, or the
maps that its script generates.
"""

import pickle
import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hvna.data.gaze.fixation_maps import fixation_maps
from hvna.data.gaze.map_files import MapFolder, find_folder, read_npy
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Files, Gaze, Source, path_pattern
from hvna.data.images import Size
from hvna.io import InputError, find_file, find_files, find_optional, some
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps

# All that a table of numbers, text and categories is built from, in pandas 1 to 3.
_ALLOWED = {
    "builtins": {"slice", "bytearray"},
    "functools": {"partial"},  # which can only wrap what is allowed here
    "numpy": {"dtype"},
    "numpy._core.multiarray": {"scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pandas": {
        *("DataFrame", "Index", "MultiIndex", "RangeIndex", "CategoricalIndex"),
        *("Categorical", "CategoricalDtype", "StringDtype"),
    },
    "pandas._libs.arrays": {"__pyx_unpickle_NDArrayBacked"},
    "pandas._libs.internals": {"_unpickle_block"},
    "pandas.arrays": {"ArrowStringArray", "StringArray"},
    "pandas.core.arrays.categorical": {"Categorical"},
    "pandas.core.dtypes.dtypes": {"CategoricalDtype"},
    "pandas.core.frame": {"DataFrame"},
    "pandas.core.indexes.base": {"Index", "_new_Index"},
    "pandas.core.indexes.category": {"CategoricalIndex"},
    "pandas.core.indexes.frozen": {"FrozenList"},
    "pandas.core.indexes.multi": {"MultiIndex"},
    "pandas.core.indexes.range": {"RangeIndex"},
    "pandas.core.internals.managers": {"BlockManager"},
    "pyarrow.lib": {"py_buffer", "type_for_alias"},
}

_CONDITIONS = ("vqa-mhug", "vqa-mhug-jr", "air-mhug", "air-mhug-jr")
_FIXATION = ["x", "y", "ppd_x", "ppd_y", "duration"]
_BOX = ["xmin", "ymin", "xmax", "ymax"]
_SIGMAS_PER_DEGREE = 1.5
_VIEWING = ["question_id", "viewer"]
_IMAGE_ROW, _FIRST_WORD_ROW = 1, 2  # among a question's boxes; row 0 is the whole text
_GENERATED_NAME = "q{question_id}_p{viewer}.npy"


def _empty_array(*_: object) -> Any:
    return np.empty(0)


def _checked_arrow_array(data: object) -> Any:
    """Arrow trusts its offsets, and damaged ones would be read out of bounds."""
    array = pa.lib._restore_array(data)
    array.validate(full=True)
    return array


def _old_block(values: Any, placement: Any, ndim: int) -> Any:
    """As pandas 1.3, of VQA-MHUG's time, pickles a block of columns."""
    return import_module("pandas._libs.internals")._unpickle_block(values, placement, ndim)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        # NumPy starts each array empty. The real constructor could make objects of raw bytes.
        if (module, name) in (("numpy", "ndarray"), ("numpy._core.multiarray", "_reconstruct")):
            return _empty_array
        if (module, name) == ("pyarrow.lib", "_restore_array"):
            return _checked_arrow_array
        if (module, name) == ("pandas.core.internals.blocks", "new_block"):
            return _old_block
        if module == "pandas.core.indexes.numeric":  # Int64Index and its kin, gone in pandas 2
            return pd.Index
        if name not in _ALLOWED.get(module, ()):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return super().find_class(module, name)


def read_pickled_frame(path: Path) -> pd.DataFrame:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            frame = _Unpickler(file).load()
        except Exception as error:  # a damaged pickle can fail with any type of error
            raise InputError(
                f"{path} is cut off or is more than a plain table ({error}), and hvna never runs "
                "a file's code. Download it again."
            ) from error
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{path} does not hold a pandas table. Download it again.")
    return frame


def open_mhug(folder: Path, settings: GazeSettings) -> Source:
    condition, fix = settings.subset, "Unpack the VQA-MHUG archive there"
    if condition not in _CONDITIONS:
        raise InputError(f"gaze.subset: VQA-MHUG has no {condition!r}. Use {some(_CONDITIONS, 4)}.")
    if not find_optional(folder, f"{condition}_gaze.pickle") and find_files(folder, "q*_p*.npy"):
        maps = find_folder(folder, f"{condition}/img-attmap", fix)
        return _Generated(maps, path_pattern(_GENERATED_NAME))
    gaze, boxes = (
        find_file(folder, f"{condition}_{part}.pickle", fix=f"{fix}.")
        for part in ("gaze", "bboxes")
    )
    return _Pickles(gaze, boxes)


def _read(path: Path, levels: list[str], numbers: list[str], texts: list[str]) -> pd.DataFrame:
    """Index levels go by position, since their names vary."""
    frame = read_pickled_frame(path)
    try:
        index = {name: frame.index.get_level_values(at) for at, name in enumerate(levels)}
        table = pd.DataFrame(
            {**index, **{name: frame[name].to_numpy() for name in numbers + texts}}
        )
        return table.astype(
            dict.fromkeys(levels + texts, "str") | dict.fromkeys(numbers, "float64")
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not VQA-MHUG's table ({error}): it needs an index of {', '.join(levels)} "
            f"and the columns {', '.join(numbers + texts)}. Download it again."
        ) from error


def _inside(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["x"].between(rows["xmin"], rows["xmax"]) & rows["y"].between(
        rows["ymin"], rows["ymax"]
    )


class _Pickles:
    """The published recipe. Positions are on the screen, where the boxes place the image."""

    in_pixels = False

    def __init__(self, gaze: Path, boxes: Path) -> None:
        self.path = gaze
        self._gaze = _read(gaze, _VIEWING, _FIXATION, ["eye", "accurate_eye", "plate"])
        self._boxes = _read(boxes, ["question_id"], _BOX, ["token"])
        self._boxes["row"] = self._boxes.groupby("question_id").cumcount()
        self._images = self._boxes[self._boxes["row"] == _IMAGE_ROW][["question_id", *_BOX]]
        self.question_ids: list[str] = self._gaze["question_id"].unique().tolist()
        if missing := sorted(set(self.question_ids) - set(self._images["question_id"])):
            raise InputError(f"{boxes} has no image box for question {some(missing)}. Replace it.")

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        gaze = self._gaze[self._gaze["question_id"].isin(list(sizes))]
        viewings = gaze[_VIEWING].drop_duplicates()
        gaze = gaze[gaze["eye"] == gaze["accurate_eye"]]
        # The joint-reading conditions show question and image on one plate.
        looking = gaze[gaze["plate"].isin(["imgplate", "plate"])].merge(self._images)
        complete = looking[_FIXATION].notna().all(axis=1) & (looking[_FIXATION[2:]] > 0).all(axis=1)
        rows = looking[complete & _inside(looking)]
        if rows.empty:
            raise InputError(f"{self.path} has no fixation of an accurate eye on an image.")
        origins = rows[["xmin", "ymin"]].to_numpy()
        canvas = np.trunc(rows[["xmax", "ymax"]].to_numpy() - origins)
        points = ((np.trunc(rows[["x", "y"]].to_numpy() - origins) + 0.5) / canvas).clip(0, 1)
        fixations = rows[[*_VIEWING, "duration"]].assign(x=points[:, 0], y=points[:, 1])
        sigmas = rows[["ppd_x", "ppd_y"]].to_numpy() / _SIGMAS_PER_DEGREE / canvas
        values, slices = fixation_maps(fixations, sigmas.__getitem__, list(sizes), size, scored)
        left_out = {
            "fixations_incomplete": int((~complete).sum()),
            "fixations_off_image": int(complete.sum()) - len(rows),
            "empty_viewings": len(viewings) - len(rows[_VIEWING].drop_duplicates()),
        }
        reading = gaze[gaze["plate"].isin(["txtplate", "plate"])]
        metadata = {"blur_degrees": 1 / _SIGMAS_PER_DEGREE, "weighted_by_duration": True}
        maps = Maps(list(sizes), values, metadata | {"read": Files(2).metadata(looking, sizes)})
        return Gaze(maps, fixations, left_out, self._dwell(viewings, reading), slices)

    def _dwell(self, viewings: pd.DataFrame, reading: pd.DataFrame) -> pd.DataFrame:
        words = self._boxes[self._boxes["row"] >= _FIRST_WORD_ROW].copy()
        # The published script reads a word's xmax and ymax as its width and height. If they are,
        # some word on the screen starts further out than it is wide.
        if ((words["xmax"] < words["xmin"]) | (words["ymax"] < words["ymin"])).any():
            words[["xmax", "ymax"]] += words[["xmin", "ymin"]].to_numpy()
        words["position"] = words["row"] - _FIRST_WORD_ROW
        pairs = reading[[*_VIEWING, "x", "y", "duration"]].merge(
            words[["question_id", "position", *_BOX]]
        )
        keys = [*_VIEWING, "position"]
        dwell = pairs[_inside(pairs)].groupby(keys)["duration"].sum().rename("dwell")
        table = viewings.merge(words)[[*keys, "token"]].join(dwell, on=keys)
        return table.fillna({"dwell": 0}).rename(columns={"token": "word"})


class _Generated(MapFolder):
    """`img-attmap/q<question>_p<viewer>.npy`, with word dwell from `txt-attmap` if it is there."""

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        rows = [
            (question_id, viewer, position, float(dwell))
            for question_id in sizes
            for viewer, path in self.files[question_id].items()
            if (text := self.path.with_name("txt-attmap") / path.name).exists()
            for position, dwell in enumerate(read_npy(text, 1))
        ]
        words = pd.DataFrame(rows, columns=[*_VIEWING, "position", "dwell"]) if rows else None
        return replace(super().read(sizes, size, scored), words=words)
