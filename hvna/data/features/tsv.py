"""Bottom-up regions (Anderson et al. 2018) as TSV: the original columns, or LXMERT's."""

import binascii
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from hvna.data.features.settings import FeatureKind
from hvna.data.features.store import FeatureSource, ImageFeatures, region_features
from hvna.data.images import Size, image_id_of
from hvna.io import InputError, find_files
from hvna.store import ZIP_DAMAGE

_PATTERNS = ("*.tsv", "*.tsv.[0-9]")
# By number of columns: where the width, the height and the number of boxes are.
_LAYOUTS = {6: (1, 2, 3), 10: (2, 1, 7)}
_HEAD_BYTES = 2**14  # holds every field before the features
_MAX_ROW_BYTES = 2**26


def find_tsv(folder: Path, kind: FeatureKind) -> FeatureSource | None:
    """The unpacked files or, failing those, the ones inside zip archives."""
    if kind != "region":
        return None
    files: list[Path | zipfile.Path] = [*find_files(folder, *_PATTERNS)]
    for archive in [] if files else find_files(folder, "*.zip"):
        with _explained(archive), zipfile.ZipFile(archive) as opened:
            names = [Path(name) for name in sorted(opened.namelist())]
        files += [
            zipfile.Path(archive, name.as_posix())
            for name in names
            if any(map(name.match, _PATTERNS)) and not name.name.startswith(".")
        ]
    return Tsv(files) if files else None


@contextmanager
def _explained(where: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, *ZIP_DAMAGE) as error:
        raise InputError(
            f"{where} is cut off or damaged ({error}). Download or unpack it again."
        ) from error


class Tsv(FeatureSource):
    name = "tsv"

    def __init__(self, files: list[Path | zipfile.Path]) -> None:
        self._files = files

    def survey(self) -> dict[str, Size | None]:
        sizes: dict[str, Size | None] = {}
        for path in self._files:
            with _explained(path), path.open("rb") as file:
                sizes |= _skim(file, path)
        return sizes

    def read(self) -> Iterator[ImageFeatures]:
        width = 0
        for path in self._files:
            with _explained(path), path.open("rb") as file:
                lines = iter(partial(file.readline, _MAX_ROW_BYTES), b"")
                for number, line in enumerate(lines, 1):
                    if line.isspace():
                        continue
                    image = _parse(line, where := f"{path}, line {number}")
                    # What is left of a cut-off last row can parse as narrower features.
                    if not line.endswith(b"\n") and image.features.shape[1] != width:
                        raise InputError(f"{where} is cut off. Download or unpack it again.")
                    width = image.features.shape[1]
                    yield image


def _header(line: bytes) -> tuple[str, Size, int, list[bytes]]:
    """The image, its size, its number of boxes, and the row's fields."""
    fields = line.split(b"\t")
    if len(fields) not in _LAYOUTS:
        raise ValueError(f"it has {len(fields)} fields, not 6 or 10")
    width, height, count = (int(fields[place]) for place in _LAYOUTS[len(fields)])
    return image_id_of(fields[0].decode()), (width, height), count, fields


def _parse(line: bytes, where: str) -> ImageFeatures:
    with _explained(where):
        image_id, size, count, fields = _header(line)
        corners, values = (np.frombuffer(binascii.a2b_base64(text), "<f4") for text in fields[-2:])
        boxes, features = corners.reshape(count, 4), values.reshape(count, -1)
    return region_features(image_id, where, features, boxes, size)


def _skim(file: IO[bytes], path: object) -> dict[str, Size | None]:
    """Jumps over each row's features, whose length follows from the first row's width."""
    sizes: dict[str, Size | None] = {}
    width = number = 0
    while line := file.readline(_HEAD_BYTES if width else _MAX_ROW_BYTES):
        number += 1
        if line.isspace():
            continue
        where = f"{path}, line {number}"
        width = width or _parse(line, where).features.shape[1]
        with _explained(where):
            image_id, size, count, fields = _header(line)
        sizes[image_id] = size
        if not line.endswith(b"\n"):
            file.seek(max(0, count * width * 16 // 3 - len(fields[-1])), 1)
            file.readline(_MAX_ROW_BYTES)
    return sizes
