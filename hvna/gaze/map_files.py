"""A folder of maps named `<question id>.png` or `<question id>.npy`."""

from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvna.core.console import progress
from hvna.core.errors import InputError
from hvna.core.files import files_under
from hvna.datasets.images import Size, open_image
from hvna.gaze.source import Gaze
from hvna.maps.resize import resize
from hvna.maps.store import Maps

_SUFFIXES = (".png", ".npy")


class MapFolder:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give one of <question id>.png or .npy.")
        self.path = folder
        self._files: dict[str, Path] = {}
        files = files_under(folder)
        for path in files:
            if path.suffix.lower() in _SUFFIXES and self._files.setdefault(path.stem, path) != path:
                raise InputError(
                    f"{self._files[path.stem]} and {path} are both maps of question {path.stem}. "
                    "Give a folder with one map per question."
                )
        if not self._files:
            raise InputError(f"{folder} has no maps. Name them <question id>.png or .npy.")
        self.question_ids = list(self._files)
        self._other_files = len(files) - len(self._files)

    def read(self, sizes: Mapping[str, Size | None], size: int) -> Gaze:
        """Each map covers its whole image, whatever its own size."""
        values = np.empty((len(sizes), size, size), np.float32)
        for row, question_id in enumerate(progress(list(sizes), "Reading maps")):
            values[row] = resize(read_map(self._files[question_id])[None], size)[0]
        return Gaze(Maps(list(sizes), values), left_out={"files_not_maps": self._other_files})


def read_map(path: Path) -> NDArray[np.float64]:
    """[H, W] summing to 1; all zero for an empty map or one with no numbers in it."""
    raw = _read_npy(path) if path.suffix.lower() == ".npy" else _read_png(path)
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


def _read_npy(path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, TokenError) as error:
        raise InputError(f"{path} is not a plain .npy array ({error}). Save it again.") from error
    if values.ndim > 2:
        values = values.squeeze()
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise InputError(
            f"{path} holds {values.dtype} values of shape {values.shape}. "
            "Save one number per position, as [rows, columns]."
        )
    return values


def _read_png(path: Path) -> NDArray[Any]:
    with open_image(path) as image:
        if len(image.getbands()) == 1 and image.mode != "P":
            return np.asarray(image)
        pixels = np.asarray(image.convert("RGBA"))
    if (pixels[..., :3] != pixels[..., :1]).any() or (pixels[..., 3] != 255).any():
        raise InputError(
            f"{path} has colour or transparency, so its brightness is not its attention. "
            "Save the map itself in greyscale or as .npy, not a heat-map picture."
        )
    return pixels[..., 0]
