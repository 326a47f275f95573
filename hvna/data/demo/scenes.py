"""The demo's scenes, with their questions, features and simulated viewers."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 280, 210  # not square, so that a swap of x and y shows
COLOURS = {
    "red": (220, 40, 40),
    "yellow": (230, 215, 40),
    "green": (40, 190, 60),
    "cyan": (40, 205, 215),
    "blue": (60, 70, 230),
    "purple": (200, 60, 215),
}
# Each shape is a regular polygon: its corners, and the angle of the first.
SHAPES = {"circle": (48, 0), "square": (4, 45), "triangle": (3, -90)}
_BACKGROUND = 24
_SUBPIXEL_BITS = 4

_HUES, _DIRECTIONS = 6, 12
DESCRIPTOR_WIDTH = _HUES + _DIRECTIONS + 1 + 4
MAX_REGIONS = 14
_FRAME = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])
_STRAY = 0.05  # the share of fixations that go to any thing, evidence or not
_SEARCHING = 0.3  # the share that land only somewhere near their target
_AIM_PIXELS, _SEARCH_PIXELS, _START_PIXELS = 7, 30, 15


@dataclass(frozen=True)
class Thing:
    colour: str
    shape: str
    x: int
    y: int
    radius: int

    @property
    def outline(self) -> NDArray[np.float64]:
        corners, first = SHAPES[self.shape]
        angles = np.radians(first + np.arange(corners) * 360 / corners)
        return np.column_stack(
            [self.x + self.radius * np.cos(angles), self.y + self.radius * np.sin(angles)]
        )

    @property
    def box(self) -> NDArray[np.float64]:
        """x1, y1, x2, y2 in pixels."""
        outline = self.outline
        return np.concatenate([outline.min(0), outline.max(0)]).round()


def make_scene(rng: np.random.Generator) -> list[Thing]:
    """Three to five things that do not touch, each of its own colour."""
    things: list[Thing] = []
    for colour in rng.choice(list(COLOURS), rng.integers(3, 6), replace=False):
        radius = int(rng.integers(14, 21))
        while True:
            x, y = (int(rng.integers(radius + 2, side - radius - 2)) for side in (WIDTH, HEIGHT))
            if all(np.hypot(x - t.x, y - t.y) > radius + t.radius + 16 for t in things):
                break
        things.append(Thing(str(colour), str(rng.choice(list(SHAPES))), x, y, radius))
    return things


def draw(things: list[Thing]) -> NDArray[np.uint8]:
    """[HEIGHT, WIDTH, 3] in RGB."""
    pixels = np.full((HEIGHT, WIDTH, 3), _BACKGROUND, np.uint8)
    for thing in things:
        corners = (thing.outline * 2**_SUBPIXEL_BITS).round().astype(np.int32)
        cv2.fillConvexPoly(pixels, corners, COLOURS[thing.colour], cv2.LINE_AA, _SUBPIXEL_BITS)
    return pixels


@dataclass(frozen=True)
class Asked:
    kind: str
    text: str
    answer: str
    evidence: list[Thing]


def _pick(things: list[Thing], rng: np.random.Generator) -> Thing:
    return things[rng.integers(len(things))]


def _colour(things: list[Thing], rng: np.random.Generator) -> Asked | None:
    shapes = [thing.shape for thing in things]
    alone = [thing for thing in things if shapes.count(thing.shape) == 1]
    if not alone:
        return None
    thing = _pick(alone, rng)
    return Asked("colour", f"What colour is the {thing.shape}?", thing.colour, [thing])


def _shape(things: list[Thing], rng: np.random.Generator) -> Asked:
    thing = _pick(things, rng)
    return Asked("shape", f"What shape is the {thing.colour} object?", thing.shape, [thing])


def _existence(things: list[Thing], rng: np.random.Generator) -> Asked:
    thing = _pick(things, rng)
    colour, shape = thing.colour, thing.shape
    if rng.random() < 0.5:
        present = {(thing.colour, thing.shape) for thing in things}
        absent = [(c, s) for c in COLOURS for s in SHAPES if (c, s) not in present]
        colour, shape = absent[rng.integers(len(absent))]
    # The thing of that colour settles it. With none, every thing has to be ruled out.
    same_colour = [thing for thing in things if thing.colour == colour]
    answer = "yes" if same_colour and same_colour[0].shape == shape else "no"
    return Asked("existence", f"Is there a {colour} {shape}?", answer, same_colour or things)


def _count(things: list[Thing], rng: np.random.Generator) -> Asked:
    shape = str(rng.choice(list(SHAPES)))
    counted = [thing for thing in things if thing.shape == shape]
    return Asked("count", f"How many {shape}s are there?", str(len(counted)), counted or things)


def _position(things: list[Thing], rng: np.random.Generator) -> Asked | None:
    thing = _pick(things, rng)
    if rng.random() < 0.5:
        offset, sides, where = thing.x - WIDTH / 2, ("left", "right"), "on the left or the right"
    else:
        offset, sides, where = thing.y - HEIGHT / 2, ("top", "bottom"), "at the top or the bottom"
    if abs(offset) < thing.radius:
        return None
    return Asked("position", f"Is the {thing.colour} object {where}?", sides[offset > 0], [thing])


_KINDS: tuple[Callable[[list[Thing], np.random.Generator], Asked | None], ...] = (
    _colour,
    _shape,
    _existence,
    _count,
    _position,
)


def ask(things: list[Thing], rng: np.random.Generator) -> list[Asked]:
    """One question of each kind that has a clear answer in this scene."""
    return [asked for kind in _KINDS if (asked := kind(things, rng))]


def detect(things: list[Thing], rng: np.random.Generator) -> NDArray[np.float64]:
    """[R, 4] in pixels: a jittered box on each thing, looser second boxes, and spurious ones."""
    exact = np.array([thing.box for thing in things])
    outwards = np.array([-1, -1, 1, 1])
    tight = exact + outwards * 3 + rng.normal(0, 1.5, exact.shape)
    loose = (exact + outwards * rng.uniform(0, 16, exact.shape))[rng.random(len(things)) < 0.4]
    corners = rng.uniform(0, 0.8, (rng.integers(2, 5), 2))
    spurious = np.hstack([corners, corners + rng.uniform(0.1, 0.35, corners.shape)]) * _FRAME
    return rng.permutation(np.vstack([tight, loose, spurious])).clip(0, _FRAME)


def describe(pixels: NDArray[np.uint8], boxes: NDArray[np.float64]) -> NDArray[np.float32]:
    """[T, DESCRIPTOR_WIDTH]: hue and edge-direction histograms, amount of edge, and the box."""
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    smooth = cv2.blur(value, (3, 3))
    across, down = (cv2.Sobel(smooth, cv2.CV_16S, *order) for order in ((1, 0), (0, 1)))
    # Only pixels on or beside a thing have a hue or an edge.
    y, x = np.nonzero(smooth > smooth.min())
    across, down = across[y, x].astype(np.float32), down[y, x].astype(np.float32)
    hue_bins = np.rint(hue[y, x] * (_HUES / 180)).astype(int) % _HUES
    direction_bins = np.rint(np.arctan2(down, across) * (_DIRECTIONS / (2 * np.pi))).astype(int)
    votes = np.zeros((len(x), _HUES + _DIRECTIONS), np.float32)  # [pixels, bins]
    votes[np.arange(len(x)), hue_bins] = saturation[y, x] > 128
    votes[np.arange(len(x)), _HUES + direction_bins % _DIRECTIONS] = np.hypot(across, down)

    x1, y1, x2, y2 = boxes.round().astype(np.int16).T[..., None]
    x, y = x.astype(np.int16), y.astype(np.int16)
    inside = (x >= x1) & (x < x2) & (y >= y1) & (y < y2)  # [T, pixels]
    hues, directions = np.split(inside.astype(np.float32) @ votes, [_HUES], axis=1)
    edge = directions.sum(1, keepdims=True)
    parts = [np.sqrt(hues), directions / (edge + 5000), np.sqrt(edge), boxes / _FRAME]
    return np.hstack(parts, dtype=np.float32)


def look(things: list[Thing], evidence: list[Thing], rng: np.random.Generator) -> NDArray[np.int64]:
    """[fixations, 4]: one viewer's x and y in pixels, and duration and start in ms."""
    count = rng.integers(7, 12)
    size = np.array([WIDTH, HEIGHT])
    on_evidence, on_any = (
        rng.choice([(thing.x, thing.y) for thing in targets], count)
        for targets in (evidence, things)
    )
    targets = np.where(rng.random((count, 1)) < _STRAY, on_any, on_evidence)
    spread = np.where(rng.random(count) < _SEARCHING, _SEARCH_PIXELS, _AIM_PIXELS)
    targets[0], spread[0] = size / 2, _START_PIXELS  # centre bias: each trial starts there
    points = rng.normal(targets, spread[:, None]).round().clip(1, size - 1)
    durations = rng.lognormal(np.log(np.where(spread == _AIM_PIXELS, 280, 170)), 0.3).round()
    return np.column_stack([points, durations, durations.cumsum() - durations]).astype(np.int64)


def read(words: list[str], rng: np.random.Generator) -> NDArray[np.int64]:
    """[words]: one viewer's dwell in ms. Long words and those that name the target take longer."""
    bare = [word.rstrip("?") for word in words]
    lengths = np.array([len(word) for word in bare])
    naming = np.array([word.removesuffix("s") in COLOURS | SHAPES for word in bare])
    dwell = rng.lognormal(np.log(110 + 18 * lengths + 160 * naming), 0.3)
    skipped = ~naming & (rng.random(len(words)) < 1 / lengths)
    return np.where(skipped, 0, dwell).round().astype(np.int64)
