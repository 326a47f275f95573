"""Simulated viewers. They see the scene and the question's evidence, and never a model."""

import numpy as np
from numpy.typing import NDArray

from hvna.datasets.demo.scenes import COLOURS, HEIGHT, SHAPES, WIDTH, Thing

_STRAY = 0.05  # the share of fixations that go to any thing, evidence or not
_SEARCHING = 0.3  # the share that land only somewhere near their target
_AIM_PIXELS, _SEARCH_PIXELS, _START_PIXELS = 7, 30, 15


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
