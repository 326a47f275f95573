"""Simulated viewers. They see the scene and the question's evidence, and never a model."""

import numpy as np
from numpy.typing import NDArray

from hvna.datasets.demo.scenes import HEIGHT, WIDTH, Thing

_ON_EVIDENCE, _ON_ANY_THING = 0.6, 0.2  # other fixations drift about the centre
_AIM_PIXELS = 7
_CENTRE_SPREAD = 0.17  # of each side


def look(things: list[Thing], evidence: list[Thing], rng: np.random.Generator) -> NDArray[np.int64]:
    """[fixations, 4]: one viewer's x and y in pixels, and duration and start in ms."""
    count = rng.integers(6, 11)
    size = np.array([WIDTH, HEIGHT])
    draw = rng.random(count)
    draw[0] = 1  # a trial starts near the middle of the screen
    points = rng.normal(size / 2, _CENTRE_SPREAD * size, (count, 2))
    for limit, targets in ((_ON_EVIDENCE + _ON_ANY_THING, things), (_ON_EVIDENCE, evidence)):
        centres = np.array([(thing.x, thing.y) for thing in targets])
        aimed = rng.normal(centres[rng.integers(len(targets), size=count)], _AIM_PIXELS)
        points[draw < limit] = aimed[draw < limit]
    durations = rng.lognormal(np.log(np.where(draw < _ON_EVIDENCE, 280, 190)), 0.3).round()
    starts = durations.cumsum() - durations
    return np.column_stack([points.round().clip(0, size - 1), durations, starts]).astype(np.int64)
