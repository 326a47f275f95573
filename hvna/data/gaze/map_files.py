"""A folder of maps in .npy, .png or .jpg files that are named by their question."""

import re
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from hvna.data.gaze.source import Files, Gaze
from hvna.data.images import MAX_PIXELS, Size, open_verified
from hvna.io import InputError, files_under, progress, some
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import GRID, Maps, MapStack, SliceStack

MAP_SUFFIXES = (".npy", ".png", ".jpg", ".jpeg")
_LOSSY = (".jpg", ".jpeg")
_JPEG_ERROR = 4  # grey levels
_MAX_ASPECT = 10
_MAX_BYTES = 500 * 10**6
_BY_QUESTION = re.compile(r"(?:.*/)?(?P<question_id>[^/]+)\.\w+")


class MapFolder:
    """With a `pattern`, paths hold a question id and a viewer, whose maps are averaged.

    A `published` set's pictures are known to be maps, however they look.
    """

    in_pixels = False

    def __init__(
        self, folder: Path, pattern: re.Pattern[str] = _BY_QUESTION, published: bool = False
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give one of <question id>.png or .npy.")
        self.path, self._published, self._unread = folder, published, []
        self.files: dict[str, dict[str, Path]] = {}  # by question, then viewer
        # A JPEG beside a map of the same name is its preview.
        for path in sorted(files_under(folder), key=lambda path: path.suffix.lower() in _LOSSY):
            name = path.relative_to(folder).as_posix()
            found = pattern.fullmatch(name) if path.suffix.lower() in MAP_SUFFIXES else None
            if not found:
                self._unread.append(name)
                continue
            maps = self.files.setdefault(found["question_id"], {})
            other = maps.setdefault(found.groupdict().get("viewer", ""), path)
            if path.suffix.lower() in _LOSSY and other.suffix.lower() not in _LOSSY:
                self._unread.append(name)
            elif other != path:
                raise InputError(
                    f"{other} and {path} are both maps of question {found['question_id']}. Give a "
                    "folder with one set of maps, or for viewers' maps gaze.files, such as "
                    "'{viewer}/{question_id}.png'."
                )
        if not self.files:
            raise InputError(f"{folder} has no maps: no .png, .jpg or .npy named by a question id.")
        self.question_ids = list(self.files)

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        """Each map covers its whole image, whatever its own size."""
        pooled, viewers, on_grid = MapStack(size), SliceStack(scored.size), SliceStack(GRID)
        empty, shapes = 0, {}
        for question_id in progress(list(sizes), "Reading maps"):
            maps = {}
            for viewer, path in self.files[question_id].items():
                whole = read_map(path, self._published)
                maps[viewer] = resize(whole[None], size)[0]
                if image_size := sizes[question_id]:
                    shapes[path] = (*whole.shape[::-1], *image_size)
            if not (names := [viewer for viewer, one in maps.items() if one.any()]):
                pooled.add(np.zeros((size, size)))
                continue
            viewed = np.array([maps[viewer] for viewer in names])
            pooled.add(viewed.mean(0, np.float64))
            empty += len(maps) - len(names)
            if all(names):
                viewers.add(
                    question_id, "viewer", names, resize(viewed, scored.size, scored.method)
                )
            if len(names) > 1:
                on_grid.add(question_id, "viewer", names, resize(viewed, GRID))
        if not self._published:
            _refuse_transposed(shapes)
        files = Files(sum(len(self.files[question_id]) for question_id in sizes), self._unread)
        return Gaze(
            Maps(list(sizes), pooled.finish(), {"read": files.metadata()}),
            left_out={"files_not_maps": len(self._unread), "empty_viewings": empty},
            slices=viewers.finish(),
            viewer_maps=on_grid.finish(),
        )


def _refuse_transposed(shapes: dict[Path, tuple[int, ...]]) -> None:
    """`shapes` has each map's width and height, and then its image's."""
    sizes = np.array(list(shapes.values())).reshape(-1, 2, 2)
    ours, theirs = np.log(sizes[..., 0] / sizes[..., 1]).T
    turned = (np.abs(ours + theirs) < np.abs(ours - theirs) / 3) & (np.abs(ours - theirs) > 0.1)
    # A model may squeeze every image into one shape, which some images then have the reverse of.
    is_fixed = len(np.unique(sizes[:, 0], axis=0)) == 1
    if turned.any() and not (is_fixed and turned.mean() <= 0.5):
        path, shape = list(shapes.items())[turned.argmax()]
        raise InputError(
            "{} is {} wide and {} high, but its image is {} by {}, so it looks transposed. "
            "Save maps as [rows, columns] of the upright image.".format(path, *shape)
        )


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


def is_picture_shaped(shape: tuple[int, ...]) -> bool:
    return min(shape) >= 2 and max(shape) <= _MAX_ASPECT * min(shape)


def read_map(path: Path, published: bool = False) -> NDArray[np.float64]:
    """[H, W] summing to 1; all zero for an empty map or one with no numbers in it."""
    raw = read_npy(path, 2) if path.suffix.lower() == ".npy" else _read_picture(path, published)
    if not is_picture_shaped(raw.shape):
        raise InputError(
            f"{path} has shape {raw.shape}, which looks like rows of tokens and not a picture. "
            "Reshape the attention to the image's [rows, columns]."
        )
    values = raw.astype(np.float64)
    if values.max() < 0 and abs(np.exp(values).sum() - 1) < 0.01:  # a log density, as DeepGaze's
        values = np.exp(values)
    total = values.sum()
    if np.isnan(total) and np.isnan(values).all():  # what 0 / 0 leaves of an empty map
        return np.zeros_like(values)
    if not np.isfinite(total) or values.min() < 0:
        raise InputError(
            f"{path} has negative, infinite or NaN values. "
            "Save attention weights, not z-scores; of logits or log densities, take exp."
        )
    return values / total if total else values


def read_npy(path: Path, axes: int) -> NDArray[Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is past the limit of {_MAX_BYTES / 1e6:g} MB. Scale it down.")
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, TokenError) as error:
        raise InputError(f"{path} is not a plain .npy array ({error}). Save it again.") from error
    if values.size > MAX_PIXELS:
        raise InputError(f"{path} is past the limit of {MAX_PIXELS:,} values. Scale it down.")
    if values.ndim > axes:
        values = values.squeeze()
    if values.ndim != axes or not values.size or values.dtype.kind not in "fiub":
        raise InputError(
            f"{path} holds {values.dtype} values of shape {values.shape}. "
            f"Save one number per position, in {axes} dimensions."
        )
    return values


def _read_picture(path: Path, published: bool) -> NDArray[Any]:
    with open_verified(path) as opened:
        image = ImageOps.exif_transpose(opened)
        is_grey = len(image.getbands()) == 1 and image.mode != "P"
        pixels = np.asarray(image if is_grey else image.convert("RGBA"))
    if published:
        return pixels if is_grey else np.asarray(pixels[..., :3].mean(2))
    error = _JPEG_ERROR * (path.suffix.lower() in _LOSSY)
    if not is_grey:
        if np.ptp(pixels[..., :3], axis=2).max() > error or (pixels[..., 3] != 255).any():
            raise InputError(
                f"{path} has colour or transparency, so its brightness is not its attention. "
                "Save the map itself in greyscale or as .npy, not a coloured picture of it."
            )
        pixels = pixels[..., 0]
    if pixels.dtype == np.uint8 and min(pixels.shape) >= 64 and pixels.min() < 128:
        white = pixels >= 255 - error
        if white[[0, -1]].all() or white[:, [0, -1]].all():
            raise InputError(
                f"{path} has white margins, as a figure has, and white means attended. Save the "
                "map alone, with plt.imsave(..., cmap='gray') or np.save."
            )
    return pixels
