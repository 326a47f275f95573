"""Shards: uncompressed npz files of ragged rows, read by memory map through one index."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.attention import cell_boxes
from hvna.data.features.settings import FeatureKind
from hvna.data.images import Size, match_images
from hvna.io import InputError, some
from hvna.store import map_arrays, opening, read_checksums, read_table, write_arrays, write_table

SHARD_BYTES = 256 * 2**20
MAX_TOKENS = 4096  # an image; the largest published grid has 608
_INDEX = "index.parquet"


@dataclass(frozen=True)
class ImageFeatures:
    """One image's T tokens, as a reader found them."""

    image_id: str
    origin: str  # the file, and the place in it, for messages
    features: NDArray[Any]  # [T, F]
    boxes: NDArray[np.float64]  # [T, 4]: x1, y1, x2, y2 as fractions of the image


@dataclass(frozen=True)
class Tokens:
    """The T tokens of B images, end to end."""

    features: NDArray[Any]  # [T, F]
    boxes: NDArray[np.float64]  # [T, 4]
    counts: NDArray[np.int64]  # [B]

    @classmethod
    def of(cls, images: Sequence[ImageFeatures]) -> Self:
        return cls(
            np.concatenate([image.features for image in images]),
            np.concatenate([image.boxes for image in images]),
            np.array([len(image.boxes) for image in images]),
        )


def grid_features(image_id: str, origin: str, grid: NDArray[Any]) -> ImageFeatures:
    """From a channel-first grid [F, rows, columns]."""
    width, rows, columns = grid.shape
    return ImageFeatures(image_id, origin, grid.reshape(width, -1).T, cell_boxes(rows, columns))


def region_features(
    image_id: str, origin: str, features: NDArray[Any], boxes: NDArray[Any], size: tuple[int, int]
) -> ImageFeatures:
    """From features [T, F] and boxes [T, 4] in pixels of an image of `size` (width, height)."""
    if min(size) <= 0 or boxes.shape != (len(features), 4):
        raise InputError(
            f"{origin}: image {image_id} has size {size[0]}x{size[1]}, {len(features)} regions and "
            f"boxes of shape {boxes.shape}. Each region needs a box, and each image its size."
        )
    fractions = boxes / np.array([*size, *size], np.float64)
    # Detectors overshoot the edge a little. More than that means another convention or image.
    inside = (fractions >= -0.1) & (fractions <= 1.1)
    fits = inside.all(1) & (fractions[:, 2:] >= fractions[:, :2]).all(1)
    if not fits.all():
        raise InputError(
            f"{origin}: box {boxes[~fits][0].tolist()} does not fit image {image_id} "
            f"({size[0]}x{size[1]}). Boxes must be x1, y1, x2, y2 in the image's pixels."
        )
    return ImageFeatures(image_id, origin, features, fractions.clip(0, 1))


def write_shards(
    folder: Path,
    images: Iterable[ImageFeatures],
    source: str,
    dtype: str = "float16",
    shard_bytes: int = SHARD_BYTES,
) -> int:
    """Stream `images` into `folder`, holding one shard at a time. Returns their number."""
    index: dict[str, tuple[int, int, int]] = {}  # image id to shard, first row, rows
    origins: dict[str, str] = {}
    features: list[NDArray[Any]] = []
    boxes: list[NDArray[np.float64]] = []
    shard = rows = width = 0

    def flush() -> None:
        arrays = {"features": np.concatenate(features), "boxes": np.concatenate(boxes)}
        write_arrays(_shard_path(folder, shard), "features", arrays)
        features.clear()
        boxes.clear()

    for image in images:
        if image.image_id in index:
            raise InputError(
                f"{image.origin} repeats image {image.image_id} of {origins[image.image_id]}. "
                "Keep one."
            )
        origins[image.image_id] = image.origin
        width = width or image.features.shape[1]
        if rows * width * np.dtype(dtype).itemsize >= shard_bytes:
            flush()
            shard, rows = shard + 1, 0
        features.append(_checked(image, width, dtype))
        boxes.append(image.boxes)
        index[image.image_id] = (shard, rows, len(image.boxes))
        rows += len(image.boxes)
    if features:
        flush()
    table = pd.DataFrame(list(index.values()), columns=["shard", "start", "count"])
    table.insert(0, "image_id", list(index))
    write_table(folder / _INDEX, "feature index", table, width=width, source=source)
    return len(index)


def _checked(image: ImageFeatures, width: int, dtype: str) -> NDArray[Any]:
    where = f"{image.origin}: image {image.image_id}"
    if not len(image.features) or image.features.shape[1] != width:
        raise InputError(
            f"{where} has features of shape {image.features.shape}, not one or more rows of "
            f"{width} values. Extract its features again."
        )
    if len(image.features) > MAX_TOKENS:
        raise InputError(
            f"{where} has {len(image.features):,} tokens, past the limit of {MAX_TOKENS:,}. "
            "Pool its features, or check that their axes are in the expected order."
        )
    largest = max(image.features.max(), -image.features.min())
    if not np.isfinite(largest) or largest == 0:
        raise InputError(f"{where} has NaN, infinite or all-zero features. Extract them again.")
    limits = np.finfo(dtype)
    if not float(limits.tiny) <= float(largest) <= float(limits.max):
        raise InputError(
            f"{where} has values of size {largest:g}, which {dtype} cannot hold. "
            "Set features.dtype: float32 in the study's preset."
        )
    return image.features.astype(dtype, order="C")


def _shard_path(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:05d}.npz"


def _open_shard(path: Path) -> dict[str, NDArray[Any]]:
    with opening(path):
        arrays, _ = map_arrays(path, "features")
        return {name: arrays[name] for name in ("features", "boxes")}


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        table, metadata = read_table(folder / _INDEX, "feature index")
        self.kind = folder.name
        self.size: int = metadata["width"]
        self.source: str = metadata["source"]
        self._folder = folder
        image_ids, shards, starts, counts = table.to_pydict().values()
        self._places = dict(zip(image_ids, zip(shards, starts, counts, strict=True), strict=True))
        # Opening a shard reads all of it to check it, so that waits until it is needed.
        self._shard = cache(lambda shard: _open_shard(_shard_path(folder, shard)))

    def checksums(self) -> list[int]:
        """These stand for the shards' whole content, and are quick to read."""
        return [
            crc for path in sorted(self._folder.glob("shard-*")) for crc in read_checksums(path)
        ]

    def require(self, image_ids: Iterable[str]) -> None:
        """Call before `gather`: it also learns the spellings that questions have for images."""
        wanted = {image_id for image_id in image_ids if image_id not in self._places}
        for image_id, name in match_images(wanted, self._places if wanted else ()).items():
            self._places[image_id] = self._places[name]
        if missing := sorted(image_id for image_id in wanted if image_id not in self._places):
            raise InputError(
                f"the study's features ({self.source}) include no {self.kind} features for "
                f"image {some(missing)}; they have {some(self._places)}. "
                "Add the missing features, or remove the questions on those images."
            )

    def of_image(self, image_id: str) -> ImageFeatures:
        number, start, count = self._places[image_id]
        shard, rows = self._shard(number), slice(start, start + count)
        return ImageFeatures(image_id, self.source, shard["features"][rows], shard["boxes"][rows])

    def gather(self, image_ids: Sequence[str]) -> Tokens:
        return Tokens.of(list(map(self.of_image, image_ids)))


Stores = dict[FeatureKind, FeatureStore]


def open_stores(folder: Path, kinds: Iterable[FeatureKind]) -> Stores:
    return {kind: FeatureStore(folder / kind) for kind in kinds}


class FeatureSource(ABC):
    """What every reader of raw features offers."""

    name: str  # recorded in the shards, and in models trained on them

    @abstractmethod
    def survey(self) -> dict[str, Size | None]:
        """Each image, with its size if that is quick to read."""

    def size(self, image_id: str) -> Size | None:
        """The size of a surveyed image whose size the survey left out."""
        return None

    def verify(self) -> None:
        """Quick checks, so that a bad last file does not cost the hour spent on the others."""
        next(self.read(), None)

    @abstractmethod
    def read(self) -> Iterator[ImageFeatures]:
        """One image at a time."""
