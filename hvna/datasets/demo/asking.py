"""Questions about a scene, each with the things that settle it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hvna.datasets.demo.scenes import COLOURS, HEIGHT, SHAPES, WIDTH, Thing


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
