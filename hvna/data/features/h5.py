"""Features in h5 files: GQA's objects and spatial grids, and the SAN thesis's VGG grids."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import h5py
import msgspec

from hvna.data.features.settings import FeatureKind
from hvna.data.features.store import FeatureSource, ImageFeatures, grid_features, region_features
from hvna.data.images import Size, image_id_of
from hvna.io import InputError, find_file, find_files, read_json


@contextmanager
def _open(path: Path, fix: str) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} is cut off or damaged ({error}). {fix}") from error


class _Place(msgspec.Struct, gc=False):
    file: int
    idx: int


class _Objects(_Place, rename="camel"):
    objects_num: int
    width: int
    height: int


def find_gqa(folder: Path, kind: FeatureKind) -> FeatureSource | None:
    stem = "gqa_objects" if kind == "region" else "gqa_spatial"
    return GqaH5(folder, stem) if find_files(folder, f"{stem}_*.h5", f"{stem}_info.json") else None


class GqaH5(FeatureSource):
    """Numbered files of unequal length, addressed through an info file."""

    name = "gqa_h5"

    def __init__(self, folder: Path, stem: str) -> None:
        self._stem, self._objects = stem, stem == "gqa_objects"
        archive = "objectFeatures.zip" if self._objects else "spatialFeatures.zip"
        self._fix = f"Unpack all of GQA's {archive} again."
        self._info = find_file(folder, f"{stem}_info.json", fix=self._fix)

    @cached_property
    def _entries(self) -> Mapping[str, _Place]:
        if self._objects:
            return read_json(self._info, dict[str, _Objects])
        return read_json(self._info, dict[str, _Place])

    def survey(self) -> dict[str, Size | None]:
        return {
            image_id: (entry.width, entry.height) if isinstance(entry, _Objects) else None
            for image_id, entry in self._entries.items()
        }

    def verify(self) -> None:
        for path, listed in self._by_file.items():
            if not path.exists():
                raise InputError(f"{path} is missing, but {self._info.name} lists it. {self._fix}")
            next(self._read_file(path, listed[-1:]))

    @cached_property
    def _by_file(self) -> dict[Path, list[tuple[str, _Place]]]:
        by_file = defaultdict(list)
        for item in sorted(self._entries.items(), key=lambda item: (item[1].file, item[1].idx)):
            by_file[self._info.with_name(f"{self._stem}_{item[1].file}.h5")].append(item)
        return by_file

    def read(self) -> Iterator[ImageFeatures]:
        for path, listed in self._by_file.items():
            yield from self._read_file(path, listed)

    def _read_file(self, path: Path, entries: list[tuple[str, _Place]]) -> Iterator[ImageFeatures]:
        with _open(path, self._fix) as file:
            features, boxes = file["features"], file["bboxes"] if self._objects else None
            shape = features.shape
            for image_id, entry in entries:
                count = entry.objects_num if isinstance(entry, _Objects) else 0
                fits = len(shape) == (3 if self._objects else 4) and 0 <= entry.idx < shape[0]
                if not (fits and 0 <= count <= shape[1]):
                    raise InputError(
                        f"{path} has shape {shape}, which does not fit the entry for image "
                        f"{image_id} in {self._info.name}. {self._fix}"
                    )
                if isinstance(entry, _Objects) and boxes is not None:
                    rows, size = (entry.idx, slice(count)), (entry.width, entry.height)
                    yield region_features(image_id, str(path), features[rows], boxes[rows], size)
                else:
                    yield grid_features(image_id, str(path), features[entry.idx])


class _ImageLists(msgspec.Struct):
    unique_img_train: list[str]
    unique_img_test: list[str]


def find_vgg(folder: Path, kind: FeatureKind) -> FeatureSource | None:
    return VggH5(folder) if kind == "grid" and find_files(folder, "data_img*.h5") else None


class VggH5(FeatureSource):
    """`data_img.h5` of san-vqa-tensorflow, whose rows `data_prepro.json` names."""

    name = "vgg_h5"
    _FIX = "Use the pool5 file and the data_prepro.json of one run of its scripts."

    def __init__(self, folder: Path) -> None:
        self._path = find_file(folder, "data_img*.h5", fix=self._FIX)
        lists = read_json(find_file(folder, "data_prepro.json", fix=self._FIX), _ImageLists)
        self._ids = {
            "images_train": list(map(image_id_of, lists.unique_img_train)),
            "images_test": list(map(image_id_of, lists.unique_img_test)),
        }

    def survey(self) -> dict[str, Size | None]:
        return {image_id: None for image_ids in self._ids.values() for image_id in image_ids}

    def verify(self) -> None:
        with _open(self._path, self._FIX) as file:
            for name, image_ids in self._ids.items():
                if file[name].ndim != 4 or len(file[name]) != len(image_ids):
                    raise InputError(
                        f"{self._path}: {name} has shape {file[name].shape}, not "
                        f"({len(image_ids)}, width, rows, columns). {self._FIX}"
                    )

    def read(self) -> Iterator[ImageFeatures]:
        with _open(self._path, self._FIX) as file:
            for name, image_ids in self._ids.items():
                for image_id, grid in zip(image_ids, file[name], strict=True):
                    yield grid_features(image_id, f"{self._path}, {name}", grid)
