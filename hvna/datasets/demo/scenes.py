"""Scenes of coloured shapes, and their pixels."""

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
