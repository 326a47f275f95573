"""Image files: which one a question means, its size, and its pixels as people saw them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from PIL import ExifTags, Image, ImageOps

from hvna.core.errors import InputError, some
from hvna.core.files import files_under
from hvna.core.store import read_table, write_table

Size = tuple[int, int]  # width and height in pixels

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations


@dataclass(frozen=True)
class ImageInfo:
    size: Size
    file: str | None = None  # relative to the study's images folder


Images = dict[str, ImageInfo]


def image_id_of(name: str) -> str:
    """An image's name as typed, without its extension."""
    path = PurePosixPath(name.replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in _SUFFIXES else path)


def find_image_files(folder: Path, image_ids: Iterable[str]) -> dict[str, Path]:
    """The file of each image that has one, at any depth and in any letter case."""

    def parts(name: str) -> list[str]:
        return normalize("NFC", name).casefold().split("/")[::-1]

    by_name = defaultdict(list)
    for path in files_under(folder):
        if path.suffix.lower() in _SUFFIXES:
            place = parts(image_id_of(path.relative_to(folder).as_posix()))
            by_name[place[0]].append((place, path))
    found = {}
    for image_id in image_ids:
        wanted = parts(image_id)
        # Folders count only as far as both the id and the file have them.
        fits = [
            (place, path)
            for place, path in by_name[wanted[0]]
            if all(ours == theirs for ours, theirs in zip(place, wanted, strict=False))
        ]
        paths = [path for place, path in fits if place == wanted] or [path for _, path in fits]
        if len(paths) > 1:
            raise InputError(f"image {image_id} could be {some(paths)}. Rename or remove one.")
        if paths:
            found[image_id] = paths[0]
    return found


def describe_images(folder: Path, image_ids: Iterable[str], sizes: Mapping[str, Size]) -> Images:
    """Each image's size from its file or, failing that, from `sizes`."""
    wanted = sorted(set(image_ids))
    images = {image_id: ImageInfo(sizes[image_id]) for image_id in wanted if image_id in sizes}
    for image_id, path in find_image_files(folder, wanted).items():
        with open_image(path) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE
            # Pillow gives a TIFF's size already upright.
            width, height = image.size[::-1] if turned and image.format != "TIFF" else image.size
        images[image_id] = ImageInfo((width, height), path.relative_to(folder).as_posix())
    return images


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it.") from error


def load_rgb(path: Path) -> Image.Image:
    """Upright, with transparent parts on white."""
    with open_image(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # converting would clip it to white
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        white = Image.new("RGBA", upright.size, "white")
        return Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB")


def save_images(path: Path, images: Images) -> None:
    schema = pa.schema(
        {"image_id": "string", "width": "int32", "height": "int32", "file": "string"}
    )
    rows = [
        dict(zip(schema.names, (image_id, *info.size, info.file), strict=True))
        for image_id, info in images.items()
    ]
    write_table(path, "images", pa.Table.from_pylist(rows, schema))


def load_images(path: Path) -> Images:
    return {
        row["image_id"]: ImageInfo((row["width"], row["height"]), row["file"])
        for row in read_table(path, "images")[0].to_pylist()
    }
