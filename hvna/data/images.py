"""Image files: which one a question means, its size, and its pixels as people saw them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, combinations, takewhile
from pathlib import Path
from unicodedata import normalize
from warnings import catch_warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import ExifTags, Image, ImageOps

from hvna.io import InputError, files_under, some
from hvna.store import read_table, write_table

Size = tuple[int, int]  # width and height in pixels

MAX_PIXELS = 120_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_COCO_NAME = re.compile(r"(?:.*/)?COCO_[a-z]+\d{4}_(\d{12})", re.IGNORECASE)
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations


@dataclass(frozen=True)
class ImageInfo:
    size: Size
    file: str | None = None  # relative to the study's images folder


Images = dict[str, ImageInfo]
SizeLookup = Callable[[list[str]], Mapping[str, Size]]


def image_id_of(name: str) -> str:
    """An image's name without its extension. A COCO name becomes its number, as in VQA."""
    path = name.replace("\\", "/")
    if path.lower().endswith(IMAGE_SUFFIXES):
        path = path.rpartition(".")[0]
    coco = _COCO_NAME.fullmatch(path)
    return str(int(coco[1])) if coco else path


def _parts(name: str) -> list[str]:
    parts = normalize("NFC", name).casefold().split("/")[::-1]
    return [parts[0], *(part for part in parts[1:] if part not in ("", ".", ".."))]


def shared_depth(one: str, other: str) -> int:
    """How many parts two names have in common, counting from the file's own towards the root."""
    pairs = zip(_parts(one), _parts(other), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _fit(one: str, other: str) -> bool:
    """Folders count only as far as both names have them."""
    return all(ours == theirs for ours, theirs in zip(_parts(one), _parts(other), strict=False))


def match_images(wanted: Iterable[str], offered: Iterable[str]) -> dict[str, str]:
    """For each wanted image id, the offered one that it means, in any folder and letter case."""
    by_name = defaultdict(list)
    for name in offered:
        by_name[_parts(name)[0]].append(name)
    found = {}
    for image_id in wanted:
        fits = [name for name in by_name[_parts(image_id)[0]] if _fit(name, image_id)]
        if len(fits) > 1 and image_id not in fits:
            raise InputError(f"image {image_id} could be {some(fits)}. Rename or remove one.")
        if fits:
            found[image_id] = image_id if image_id in fits else fits[0]
    return found


def one_spelling(image_ids: "pd.Series[str]", folder: Path | None) -> "pd.Series[str]":
    """Ids that mean one image, such as `x` and `images/X`, become the shortest of them."""
    by_name = defaultdict(list)
    for image_id in sorted(image_ids.unique(), key=lambda name: (len(name), name)):
        by_name[_parts(image_id)[0]].append(image_id)
    rivals = [names for names in by_name.values() if len(names) > 1]
    files = match_images(chain(*rivals), list_images(folder)) if rivals and folder else {}
    spellings = {}
    for names in rivals:
        for name in names:
            # Only the files can tell whether `x` and `a/x` are two images.
            same = [
                other
                for other in names
                if (files[name] == files.get(other) if name in files else _fit(name, other))
            ]
            if name not in files and not all(_fit(*pair) for pair in combinations(same, 2)):
                raise InputError(f"image {name} could be {some(same[1:])}. Give its folder.")
            spellings[name] = same[0]
    return image_ids.map(lambda name: spellings.get(name, name)) if spellings else image_ids


def list_images(folder: Path) -> dict[str, Path]:
    """Every image file below `folder`, by its id."""
    files: dict[str, Path] = {}
    for path in files_under(folder):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            image_id = image_id_of(path.relative_to(folder).as_posix())
            if files.setdefault(image_id, path) != path:
                raise InputError(
                    f"{files[image_id]} and {path} are both image {image_id}. Rename or remove one."
                )
    return files


def find_image_files(folder: Path, image_ids: Iterable[str]) -> dict[str, Path]:
    files = list_images(folder)
    return {image_id: files[name] for image_id, name in match_images(image_ids, files).items()}


def describe_images(
    folder: Path, image_ids: Iterable[str], feature_sizes: SizeLookup = lambda _: {}
) -> Images:
    """Each image's size from its file or, failing that, from its features' metadata."""
    wanted, images, turned = sorted(set(image_ids)), {}, []
    for image_id, path in find_image_files(folder, wanted).items():
        with open_image(path) as image:
            width, height = image.size
            if image.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE:
                turned.append(image_id)
                if image.format != "TIFF":  # whose size Pillow already gives upright
                    width, height = height, width
        images[image_id] = ImageInfo((width, height), path.relative_to(folder).as_posix())
    asked = turned + [image_id for image_id in wanted if image_id not in images]
    for image_id, size in (feature_sizes(asked) if asked else {}).items():
        info = images.setdefault(image_id, ImageInfo(size))
        if (size[0] - size[1]) * (info.size[0] - info.size[1]) < 0:
            raise InputError(
                f"{folder / str(info.file)} is shown turned by its EXIF tag, but its features are "
                "of the unturned pixels. Extract them from the upright image."
            )
    return dict(sorted(images.items()))


def image_sizes(
    question_ids: list[str], questions: pd.DataFrame, images: Images
) -> dict[str, Size | None]:
    """The size of each question's image, where it is known."""
    sizes = {
        question_id: images[image_id].size
        for question_id, image_id in zip(
            questions["question_id"], questions["image_id"], strict=True
        )
        if image_id in images
    }
    return {question_id: sizes.get(question_id) for question_id in question_ids}


def image_files(folder: Path, images: Images) -> dict[str, Path]:
    return {image_id: folder / info.file for image_id, info in images.items() if info.file}


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    try:
        with catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is past the limit of {MAX_PIXELS:,} pixels. Scale it down."
        ) from error
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it.") from error


@contextmanager
def open_verified(path: Path) -> Iterator[Image.Image]:
    """For reading pixels: Pillow decodes a PNG without checking its checksums."""
    with open_image(path) as image:
        image.verify()
    with open_image(path) as image:
        yield image


def load_rgb(path: Path) -> Image.Image:
    with open_verified(path) as image:
        return upright_rgb(image)


def upright_rgb(image: Image.Image) -> Image.Image:
    """With transparent parts on white."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # converting would clip it to white
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if not upright.has_transparency_data:
        return upright.convert("RGB")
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
