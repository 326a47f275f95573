"""A stand-in for a detector and a backbone: boxes, and descriptors of the pixels in them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from hvna.datasets.demo.scenes import HEIGHT, WIDTH, Thing

_HUES, _DIRECTIONS = 6, 12
DESCRIPTOR_WIDTH = _HUES + _DIRECTIONS + 1 + 4
MAX_REGIONS = 14
_FRAME = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])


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
