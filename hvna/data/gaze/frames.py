"""From a file's positions to fractions of the image, refusing a frame that is plainly wrong.

A frame is what positions are measured in: their unit, their origin, and the image's place on the
screen. Dimensions: T fixations in K frames.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc, stdtr

from hvna.data.edges import edge_maps
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.trackers import BOX, SCREEN
from hvna.io import InputError
from hvna.maps.render import Floats
from hvna.maps.resize import resize
from hvna.maps.store import MapArray

DEFAULT_BLUR = 30.0
IF_RIGHT = "If the picture that `hvna check` draws is right, set gaze.check_frame: false."
_DESCRIBE_SCREEN = (
    "set gaze.screen to the screen's width and height, and gaze.shown to how images were placed on "
    "it (centred, fitted or stretched)"
)
_FRAME_COLUMNS = (
    *("file", "question_id", "in_fractions", "on_screen", "origin", "centred"),
    *BOX,
    *SCREEN,
)
_ORIGINS = {"top_left": (0, 0), "bottom_left": (0, 1), "centre": (0.5, 0.5)}
_SHAPE_TOLERANCE = 0.03
# The share of fixations that may be off the image. Where its place on the screen is known, the
# question may have been shown beside it.
_OFF_IMAGE, _OFF_PLACED_IMAGE, _OFF_IN_A_PART = 0.2, 0.4, 0.5
# Sigma as a share of the image's longer side. A degree is 1.5 to 10% in most laboratories.
_LEAST_BLUR, _LEAST_DEFAULT_BLUR, _MOST_BLUR = 0.008, 0.0125, 0.25

_CELLS = 14
_FEWEST_IMAGES, _MOST_IMAGES = 6, 100
_CHANCE = 1e-3


def _columns(rows: pd.DataFrame, *names: str) -> Floats:
    return rows.reindex(columns=names).to_numpy(np.float64)


def _refuse_first(rows: pd.DataFrame, bad: Any, problem: str) -> None:
    if bad.any():
        row = rows.iloc[int(bad.argmax())]
        raise InputError(f"{row['file']}, question {row['question_id']}: {problem}")


@dataclass(frozen=True)
class Frames:
    """One for each question in each file, or more if its image moved. Arrays are [K, 2]."""

    of_row: NDArray[np.intp]  # [T]
    own: Floats  # the size of the image's file
    unit: Floats  # pixels for each unit of the file's positions
    origin: Floats  # where position 0 is, in pixels from the top left
    corner: Floats  # likewise, the image's
    shown: Floats  # the image's size on the screen

    def place(self, rows: pd.DataFrame) -> Floats:
        """[T, 2]: the positions as fractions of their image."""
        points = np.empty((len(rows), 2), order="F")
        for axis, (name, values) in enumerate(zip("xy", points.T, strict=True)):
            np.multiply(rows[name].to_numpy(), self.unit[self.of_row, axis], out=values)
            values += self.origin[self.of_row, axis]
            values -= self.corner[self.of_row, axis]
            values /= self.shown[self.of_row, axis]
        return points


def combinations(rows: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A number for each row that its equals share, and the first row that has each number.

    pandas' `groupby` would hold a copy of every column at once.
    """
    numbers = np.zeros(len(rows), np.intp)
    for _, column in rows.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if len(values) > 1:
            codes += numbers * len(values)
            numbers = pd.factorize(codes)[0]
    return numbers, np.maximum.accumulate(numbers).searchsorted(np.arange(numbers.max() + 1))


def find_frames(rows: pd.DataFrame, sizes: Mapping[str, Any], settings: GazeSettings) -> Frames:
    """`sizes` has the size of each question's image file."""
    of_row, first = combinations(rows[list(filter(rows.__contains__, _FRAME_COLUMNS))])
    rows = rows.iloc[first]
    own = np.array([sizes[question_id] for question_id in rows["question_id"]], np.float64)
    screen = _columns(rows, "screen_width", "screen_height")
    screen = np.broadcast_to(settings.screen, own.shape) if settings.screen else screen
    said = _columns(rows, "width", "height")
    has_size = said.min(1) > 0
    size = np.where(has_size[:, None], said, own)
    corner = _columns(rows, "left", "top") - np.nan_to_num(_columns(rows, "centred")) * size / 2
    # EyeLink says where the image was, and its size only if it was scaled.
    is_placed = ~np.isnan(corner).any(1) & (has_size | ~np.isnan(_columns(rows, "centred")[:, 0]))
    corner = np.nan_to_num(corner)
    if settings.shown:
        _refuse_first(rows, np.isnan(screen).any(1), "gaze.shown needs gaze.screen too. Set it.")
        shown = {
            "centred": own,
            "fitted": own * (screen / own).min(1, keepdims=True),
            "stretched": screen,
        }[settings.shown]
        start = (screen - shown) / 2
        outside = ((start < corner - 2) | (start + shown > corner + size + 2)).any(1)
        problem = (
            "the file puts the image elsewhere than gaze.screen and gaze.shown do. Unset both."
        )
        _refuse_first(rows, outside & (is_placed | has_size), problem)
        frame, corner, size = screen, start, shown
    else:
        frame = size
        if settings.check_frame:
            _refuse_other_shapes(rows, size, own)
        if not settings.units:
            unplaced = rows["on_screen"].to_numpy(bool) & ~is_placed
            # With no word of the screen, it can only be the size that every image has.
            screen = np.where(np.isnan(screen), own[unplaced.argmax()], screen)
            _refuse_unplaced(rows[unplaced], screen[unplaced], size[unplaced])
    unit = np.where(rows[["in_fractions"]], frame, 1.0)
    unit[rows["origin"] != "top_left", 1] *= -1  # y grows upwards
    origin = frame * np.array([_ORIGINS[name] for name in rows["origin"]])
    return Frames(of_row, own, unit, origin, corner, size)


def _shape(sizes: Floats) -> Floats:
    return np.asarray(np.log(sizes[:, 0] / sizes[:, 1]))


def _refuse_other_shapes(rows: pd.DataFrame, shown: Floats, own: Floats) -> None:
    other = np.abs(_shape(shown) - _shape(own)) > _SHAPE_TOLERANCE
    sizes = ["{:g}x{:g}".format(*one[other.argmax()]) for one in (shown, own)]
    problem = f"the stimulus was {sizes[0]} pixels, but its image is {sizes[1]}. Give the image as "
    _refuse_first(rows, other, f"{problem}it was shown, or {_DESCRIBE_SCREEN}.")


def _refuse_unplaced(rows: pd.DataFrame, screen: Floats, shown: Floats) -> None:
    """Positions on the screen are positions on the image only if the image filled the screen."""
    other_shape = np.abs(_shape(screen) - _shape(shown)) > _SHAPE_TOLERANCE
    other = np.where(rows["in_fractions"], other_shape, (np.abs(screen - shown) > 2).any(1))
    _refuse_first(
        rows,
        other | np.nan_to_num(_columns(rows, "left", "top")).any(1),
        f"positions are on the screen, which not every image filled. To place them, "
        f"{_DESCRIBE_SCREEN}. If positions are on the image after all, set gaze.units.",
    )


def blur_of(settings: GazeSettings, frames: Frames, where: Path) -> Floats:
    """[K, 2]: sigma as fractions of the image."""
    own, shown = frames.own, frames.shown
    if settings.blur_degrees and settings.pixels_per_degree:
        sigmas, setting = settings.blur_degrees * settings.pixels_per_degree / shown, "blur_degrees"
    else:
        sigmas, setting = (settings.blur or DEFAULT_BLUR) / own, "blur"
    is_default = not (settings.blur or settings.blur_degrees)
    # In degrees, a small blur is meant, unless the pixels per degree are far out.
    least = _LEAST_DEFAULT_BLUR if is_default else _LEAST_BLUR / (4 if settings.blur_degrees else 1)
    share, side = (np.median(one[frames.of_row]) for one in (sigmas.min(1), own.max(1)))
    if settings.check_frame and not least <= share <= _MOST_BLUR:
        raise InputError(
            f"{where}: {'the default ' * is_default}gaze.{setting} makes a blur of "
            f"{share * side:.3g} pixels on images of {side:,.0f}, which is far from one degree of "
            f"visual angle, usually near {side / 30:.0f}. Set gaze.blur in the image's pixels, or "
            "gaze.blur_degrees with gaze.pixels_per_degree; or gaze.check_frame: false to keep it."
        )
    return sigmas


def refuse_wrong_frame(
    rows: pd.DataFrame, points: Floats, frames: Frames, settings: GazeSettings, where: Path
) -> None:
    """Each file and each viewer is checked, since the rest of a study would hide one."""
    x, y = rows["x"].to_numpy(), rows["y"].to_numpy()
    in_pixels = ~rows["in_fractions"].to_numpy(bool)
    within_one = (np.abs(x) <= 1) & (np.abs(y) <= 1)
    is_small = (x <= 100) & (y <= 100) & (frames.own.min(1) >= 300)[frames.of_row] & in_pixels
    off: NDArray[np.bool_] = np.asarray(((points < 0) | (points > 1)).any(1))
    is_placed = settings.shown or ("left" in rows and rows["left"].notna().all())
    questions = rows["question_id"].array
    for name, part in _parts(rows, where):

        def refuse(problem: str, name: str = name) -> NoReturn:
            raise InputError(f"{name}: {problem} {IF_RIGHT}")

        count, asked = len(off[part]), len(questions[part].unique())
        is_study = count == len(rows)
        if not is_study and asked == 1 and count < 30 and not within_one[part].all():
            continue  # one short trial may miss the image, or stay in one place
        if (in_pixels[part] & within_one[part]).mean() > 0.5:
            refuse("x and y look like fractions. Set gaze.units: fractions, or give pixels.")
        most = (_OFF_PLACED_IMAGE if is_placed else _OFF_IMAGE) if is_study else _OFF_IN_A_PART
        missed = int(off[part].sum())
        if bdtrc(missed - 1, count, most) < 0.005 or (is_study and missed >= count / 2):
            refuse(
                f"{missed:,} of {count:,} fixations ({missed / count:.0%}) are off their image. If "
                f"positions are on the screen, {_DESCRIBE_SCREEN}; else check gaze.units and "
                "gaze.origin, and that the images have the size at which they were shown."
            )
        if count > 20 and is_small[part].mean() > 0.9 and not (settings.shown or settings.origin):
            refuse(
                "x and y look like percentages. Give pixels, or set gaze.screen: [100, 100] and "
                "gaze.shown: stretched."
            )
        if (is_study or asked >= 4) and _is_in_a_corner(points[part], asked):
            refuse(
                "nearly all gaze is in one corner of the image. If the images were shown at "
                f"another size, {_DESCRIBE_SCREEN}, or give the images as they were shown."
            )


def _parts(rows: pd.DataFrame, where: Path) -> Iterator[tuple[str, Any]]:
    """The rows of the whole study, of each file and of each viewer, under a name for messages."""
    yield str(where), slice(None)
    for column, name in (("file", "{}"), ("viewer", "{1}, viewer {0}")):
        if rows[column].nunique() > 1:
            for value, part in rows.groupby(column).indices.items():
                yield name.format(value, where), part


def _is_in_a_corner(points: Floats, questions: int) -> bool:
    """A few questions may have their targets in one quarter; many never avoid two whole edges."""
    if len(points) < 40:
        return False
    reach = 0.82 if len(points) >= 2000 and questions >= 20 else 0.52
    low, middle, high = np.transpose([np.quantile(axis, [0.002, 0.5, 0.998]) for axis in points.T])
    return bool((((high < reach) | (low > 1 - reach)) & (np.abs(middle - 0.5) > 0.05)).all())


def chance_if_upright(gaze: NDArray[np.float32], edges: NDArray[np.float32]) -> float:
    """How likely upright gaze is to fit its images' edges this much better when turned over.

    Both are [images, S, S]. What all images share is removed first: a sky at the top says nothing.
    """
    gaze, edges = (np.sqrt(one / one.sum((1, 2), keepdims=True)) for one in (gaze, edges))
    gaze, edges = gaze - gaze.mean(0), edges - edges.mean(0)
    as_given, turned = ((one * edges).sum((1, 2)) for one in (gaze, gaze[:, ::-1]))
    differences = np.array([turned - as_given, turned])
    errors = differences.std(1, ddof=1) / np.sqrt(len(gaze)) + 1e-9
    return float(stdtr(len(gaze) - 1, -differences.mean(1) / errors).max())


def refuse_upside_down(
    where: Path, maps: MapArray, image_ids: "pd.Series[str]", files: Mapping[str, Path]
) -> None:
    by_image = image_ids.reset_index(drop=True).groupby(image_ids.to_numpy()).indices
    names = [name for name in map(str, by_image) if name in files][:_MOST_IMAGES]
    if len(names) < _FEWEST_IMAGES or not (read_edges := edge_maps(files, np.array(names))):
        return
    gaze = np.array([resize(maps[by_image[name]], _CELLS).sum(0) for name in names])
    edges = resize(read_edges(np.arange(len(names))), _CELLS)
    usable = gaze.any((1, 2)) & edges.any((1, 2))
    if usable.sum() >= _FEWEST_IMAGES and chance_if_upright(gaze[usable], edges[usable]) < _CHANCE:
        raise InputError(
            f"{where}: the gaze fits what is in the images far better upside down. If y grows "
            f"upwards, set gaze.origin: bottom_left; maps must have the top row first. {IF_RIGHT}"
        )
