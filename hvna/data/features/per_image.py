"""One file per image: OpenVQA-style npz, and the .pth grids of grid-feats-vqa."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from hvna.data.features.settings import FeatureKind
from hvna.data.features.store import FeatureSource, ImageFeatures, grid_features, region_features
from hvna.data.images import Size, image_id_of
from hvna.io import InputError, find_files
from hvna.store import ZIP_DAMAGE
from hvna.torch_files import load_tensors

_KEYS = {
    "features": ("x", "features", "feat"),
    "boxes": ("bbox", "boxes", "bboxes"),
    "image width": ("image_w", "width", "img_w"),
    "image height": ("image_h", "height", "img_h"),
}
_GQA_GRID = 7  # the one published layout of flattened cells; no other count implies a shape


class _PerImage(FeatureSource):
    def __init__(self, paths: list[Path]) -> None:
        self._paths: dict[str, Path] = {}
        for path in paths:
            image_id = image_id_of(path.stem)
            if (other := self._paths.setdefault(image_id, path)) != path:
                raise InputError(f"{other} and {path} are both of image {image_id}. Keep one.")

    def survey(self) -> dict[str, Size | None]:
        return dict.fromkeys(self._paths)


@contextmanager
def _open_npz(path: Path) -> Iterator[NpzFile]:
    try:
        with NpzFile(path.open("rb"), own_fid=True, allow_pickle=False) as file:
            yield file
    except (ValueError, TypeError, OSError, TokenError, *ZIP_DAMAGE) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). Unpack it again.") from error


def _get(file: NpzFile, what: str, path: Path) -> NDArray[Any]:
    for key in _KEYS[what]:
        if key in file:
            return np.asarray(file[key], np.float32)
    raise InputError(f"{path} has no {what}: add it under the key {' or '.join(_KEYS[what])}.")


def _size(file: NpzFile, path: Path) -> Size:
    width, height = (int(_get(file, f"image {side}", path).item()) for side in ("width", "height"))
    return width, height


def find_npz(folder: Path, kind: FeatureKind) -> FeatureSource | None:
    """Each subfolder holds one kind: regions if its first file has boxes."""
    paths, kinds = find_files(folder, "*.npz"), {}
    for path in paths:
        if path.parent not in kinds:
            with _open_npz(path) as file:
                kinds[path.parent] = "region" if set(file) & set(_KEYS["boxes"]) else "grid"
                if kinds[path.parent] == "grid":
                    _grid(file, path)  # refuses regions that lack their boxes
    paths = [path for path in paths if kinds[path.parent] == kind]
    return (RegionNpz if kind == "region" else GridNpz)(paths) if paths else None


class RegionNpz(_PerImage):
    name = "npz"

    def size(self, image_id: str) -> Size | None:
        with _open_npz(self._paths[image_id]) as file:
            return _size(file, self._paths[image_id])

    def read(self) -> Iterator[ImageFeatures]:
        for image_id, path in self._paths.items():
            with _open_npz(path) as file:
                features, boxes = _get(file, "features", path), _get(file, "boxes", path)
                size, count = _size(file, path), len(boxes)
            if features.ndim != 2 or features.shape.count(count) != 1:
                raise InputError(
                    f"{path} has {count} boxes and features of shape {features.shape}. "
                    "Exactly one of two axes must be the number of boxes."
                )
            rows = features if len(features) == count else features.T
            yield region_features(image_id, str(path), rows, boxes, size)


def _grid(file: NpzFile, path: Path) -> NDArray[Any]:
    features = _get(file, "features", path)
    if features.ndim != 2 or features.shape.count(_GQA_GRID**2) != 1:
        raise InputError(
            f"{path} has features of shape {features.shape} and no boxes. Regions need their "
            f"boxes, under {' or '.join(_KEYS['boxes'])}; a grid must have 49 cells, 7 by 7."
        )
    by_channel = features.T if len(features) == _GQA_GRID**2 else features
    return by_channel.reshape(-1, _GQA_GRID, _GQA_GRID)


class GridNpz(_PerImage):
    name = "npz"

    def read(self) -> Iterator[ImageFeatures]:
        for image_id, path in self._paths.items():
            with _open_npz(path) as file:
                grid = _grid(file, path)
            yield grid_features(image_id, str(path), grid)


def find_pth(folder: Path, kind: FeatureKind) -> FeatureSource | None:
    paths = find_files(folder, "*.pth") if kind == "grid" else []
    return GridPth(paths) if paths else None


class GridPth(_PerImage):
    name = "pth"

    def read(self) -> Iterator[ImageFeatures]:
        import torch  # slow to import, and no other reader needs it

        for image_id, path in self._paths.items():
            grid = load_tensors(path)
            if not isinstance(grid, torch.Tensor) or grid.ndim < 3 or grid.shape[:-3].numel() != 1:
                raise InputError(f"{path} is not one tensor [1, width, rows, columns]. Replace it.")
            yield grid_features(image_id, str(path), grid.detach().float().flatten(0, -3).numpy())
