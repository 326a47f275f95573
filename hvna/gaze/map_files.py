"""A folder of maps in .png or .npy files that are named by their question."""

import re
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvna.core.console import progress
from hvna.core.errors import InputError, some
from hvna.core.files import files_under
from hvna.core.params import ResizeParams
from hvna.datasets.images import Size, open_verified
from hvna.gaze.source import Gaze
from hvna.maps.resize import resize
from hvna.maps.store import GRID, Maps, Slices

_SUFFIXES = (".png", ".npy")
_MAX_ASPECT = 10


class MapFolder:
    """With a `pattern`, file names hold a question id and a viewer, whose maps are averaged."""

    in_pixels = False

    def __init__(self, folder: Path, pattern: str = "(.+)()", grey: bool = True) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give one of <question id>.png or .npy.")
        self.path, self._grey, self._other_files = folder, grey, 0
        self.files: dict[str, dict[str, Path]] = {}  # by question, then viewer
        for path in files_under(folder):
            name = re.fullmatch(pattern, path.stem)
            if not name or path.suffix.lower() not in _SUFFIXES:
                self._other_files += 1
            elif (other := self.files.setdefault(name[1], {}).setdefault(name[2], path)) != path:
                raise InputError(
                    f"{other} and {path} are both maps of question {name[1]}. "
                    "Give a folder with one set of maps."
                )
        if not self.files:
            raise InputError(f"{folder} has no maps: no .png or .npy named by a question id.")
        self.question_ids = list(self.files)

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeParams) -> Gaze:
        """Each map covers its whole image, whatever its own size."""
        values, empty = np.zeros((len(sizes), size, size), np.float32), 0
        viewers, on_grid = {}, {}
        for row, question_id in enumerate(progress(list(sizes), "Reading maps")):
            files = self.files[question_id]
            maps = {
                viewer: resize(read_map(files[viewer], self._grey)[None], size) for viewer in files
            }
            if viewed := {viewer: one for viewer, one in maps.items() if one.any()}:
                values[row] = np.mean(list(viewed.values()), 0, np.float64)
                empty += len(maps) - len(viewed)
            for viewer in filter(None, viewed):
                viewers[question_id, viewer] = resize(viewed[viewer], scored.size, scored.method)[0]
                if len(viewed) > 1:
                    on_grid[question_id, viewer] = resize(viewed[viewer], GRID)[0]
        return Gaze(
            Maps(list(sizes), values),
            left_out={"files_not_maps": self._other_files, "empty_viewings": empty},
            slices=_by_viewer(viewers),
            viewer_maps=_by_viewer(on_grid),
        )


def _by_viewer(maps: dict[tuple[str, str], NDArray[np.float32]]) -> Slices | None:
    if not maps:
        return None
    question_ids, viewers = zip(*maps, strict=True)
    return Slices.of(question_ids, "viewer", viewers, np.array(list(maps.values())))


def find_folder(root: Path, name: str, fix: str) -> Path:
    """The one folder of files below `root` whose path ends in `name`."""
    folders = sorted({path.parent for path in files_under(root)})
    found = [folder for folder in folders if name and folder.match(name)]
    if len(found) > 1:
        raise InputError(f"{root} holds {some(found)}; only one can be used. Remove the others.")
    if not found:
        names = dict.fromkeys(folder.name for folder in folders if not folder.name.isdigit())
        others = f" It has {some(names, 12)}." if names else ""
        raise InputError(
            f"{root} has no folder {name}.{others} {fix}, or change gaze.subset in the preset."
        )
    return found[0]


def read_map(path: Path, grey: bool = True) -> NDArray[np.float64]:
    """[H, W] summing to 1; all zero for an empty map or one with no numbers in it.

    Unless a picture must be `grey`, its channels are averaged.
    """
    raw = read_npy(path, 2) if path.suffix.lower() == ".npy" else _read_png(path, grey)
    if min(raw.shape) < 2 or max(raw.shape) > _MAX_ASPECT * min(raw.shape):
        raise InputError(
            f"{path} has shape {raw.shape}, which looks like rows of tokens and not a picture. "
            "Reshape the attention to the image's [rows, columns]."
        )
    values = raw.astype(np.float64)
    total = values.sum()
    if np.isnan(total) and np.isnan(values).all():  # what 0 / 0 leaves of an empty map
        return np.zeros_like(values)
    if not np.isfinite(total) or values.min() < 0:
        raise InputError(
            f"{path} has negative, infinite or NaN values. "
            "Save attention weights, not logits or z-scores."
        )
    return values / total if total else values


def read_npy(path: Path, axes: int) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, TokenError) as error:
        raise InputError(f"{path} is not a plain .npy array ({error}). Save it again.") from error
    if values.ndim > axes:
        values = values.squeeze()
    if values.ndim != axes or not values.size or values.dtype.kind not in "fiub":
        raise InputError(
            f"{path} holds {values.dtype} values of shape {values.shape}. "
            f"Save one number per position, in {axes} dimensions."
        )
    return values


def _read_png(path: Path, grey: bool) -> NDArray[Any]:
    with open_verified(path) as image:
        if len(image.getbands()) == 1 and image.mode != "P":
            return np.asarray(image)
        pixels = np.asarray(image.convert("RGBA"))
    if not grey:
        return np.asarray(pixels[..., :3].mean(2))
    if (pixels[..., :3] != pixels[..., :1]).any() or (pixels[..., 3] != 255).any():
        raise InputError(
            f"{path} has colour or transparency, so its brightness is not its attention. "
            "Save the map itself in greyscale or as .npy, not a heat-map picture."
        )
    return pixels[..., 0]
