"""Exact rendering without a full-size canvas.

A box, like an axis-aligned Gaussian, is a row profile times a column profile. With each profile
integrated over the map's cells, a sum of T of them is one [S, T] x [T, S] product.
Positions are fractions of the image, and profiles have shape [T, 2, S]: across, then down.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfc

from hvna.attention import Attention
from hvna.io import InputError
from hvna.maps.parallel import in_blocks
from hvna.maps.settings import RemapSettings

Floats = NDArray[np.float64]

# In cells. An edge at 1/7 must not leak a rounding error's worth of a heavy box next door.
_SNAP = 1e-4

_TOKENS_AT_ONCE = 2048  # their profiles stay in the CPU's cache


def box_profiles(boxes: Floats, size: int) -> Floats:
    """The share of each column and row that each box [T, 4] covers."""
    edges = boxes.clip(0, 1) * size
    nearest = edges.round()
    edges = np.where(np.abs(edges - nearest) < _SNAP, nearest, edges)
    # A box with no width or height still marks its place.
    low = np.minimum(edges[:, :2], size - _SNAP).ravel()
    high = np.maximum(edges[:, 2:].ravel(), low + _SNAP).clip(max=size)
    first, last = low.astype(int), np.ceil(high).astype(int) - 1
    # Five runs of equal cells: before the box, its first cell, inside, its last cell, and after.
    counts = first, 1, (last - first - 1).clip(0), last > first, size - 1 - last
    values = 0, np.minimum(high, first + 1) - low, 1, high - last, 0
    lengths, shares = (np.stack(np.broadcast_arrays(*runs), 1) for runs in (counts, values))
    return np.repeat(shares, lengths.ravel()).reshape(-1, 2, size)


def gaussian_profiles(centres: Floats, sigmas: Floats, size: int) -> Floats:
    """The mass in each column and row of Gaussians with centres and sigmas [T, 2]."""
    # Work from the nearer tail: beyond 8 sigma, differences of a CDF near 1 would all be 0.
    tails = np.linspace(0, 1, size + 1) - centres[..., None]  # [T, 2, S + 1], at the cell edges
    tails *= np.sqrt(0.5) / sigmas[..., None]
    erfc(np.abs(tails, out=tails), out=tails)  # twice the mass beyond each edge
    per_cell: Floats = np.diff(tails)
    np.abs(per_cell, out=per_cell)
    # The cell that holds the centre has a tail on each side.
    shape, axis = np.nonzero((centres > 0) & (centres < 1))
    cell = (centres[shape, axis] * size).astype(int)
    per_cell[shape, axis, cell] = 2 - tails[shape, axis, cell] - tails[shape, axis, cell + 1]
    per_cell *= 0.5
    return per_cell


def masses(profiles: Floats) -> Floats:
    """[T]: what each shape adds to the map's sum at weight 1."""
    return np.asarray(profiles.sum(2).prod(1))


def token_density(human: NDArray[np.float32], boxes: Floats) -> Floats:
    """[T]: the map's mean over each box. Its sum there would favour big boxes."""
    profiles = box_profiles(boxes, len(human))
    return np.asarray(((profiles[:, 1] @ human) * profiles[:, 0]).sum(1) / masses(profiles))


def pooled_on(human: NDArray[np.float32], boxes: Floats) -> NDArray[np.float32]:
    """[T]: those densities as a model's target, summing to 1 or all zero."""
    density = token_density(human, boxes)
    return np.asarray(density / (density.sum() or 1), np.float32)


def render(maps: NDArray[Any], owners: NDArray[np.intp], profiles: Floats, heights: Floats) -> None:
    """Set `maps[owner]` to the sum of its shapes times heights. `owners` [T] is ascending."""
    across, down = profiles[:, 0], profiles[:, 1] * heights[:, None]
    bounds = np.searchsorted(owners, np.arange(len(maps) + 1))
    for canvas, (start, end) in zip(maps, pairwise(bounds), strict=True):
        canvas[:] = down[start:end].T @ across[start:end]


def token_shapes(boxes: Floats, size: int) -> NDArray[np.float32]:
    """[T, size, size]: a weight of 1 spread over each box."""
    profiles = box_profiles(boxes, size)
    shapes = profiles[:, 1, :, None] * profiles[:, 0, None] / masses(profiles)[:, None, None]
    return np.asarray(shapes, np.float32)


def remap(attention: Sequence[Attention], params: RemapSettings) -> NDArray[np.float32]:
    """[N, S, S] maps, each summing to its tokens' total weight."""
    maps = np.empty((len(attention), params.size, params.size), np.float32)
    tokens = sum(len(question.weights) for question in attention)
    block = 1 + _TOKENS_AT_ONCE * len(attention) // (tokens + 1)
    in_blocks(lambda rows: _remap_block(attention[rows], params, maps[rows]), len(maps), block)
    return maps


def _remap_block(
    attention: Sequence[Attention], params: RemapSettings, maps: NDArray[np.float32]
) -> None:
    weights = np.concatenate([question.weights for question in attention], dtype=np.float64)
    boxes = np.concatenate([question.boxes for question in attention])
    region = np.concatenate([question.is_region for question in attention])
    owners = np.repeat(np.arange(len(attention)), [len(question.weights) for question in attention])

    spread = ~region | (params.kernel == "box" and params.fill == "spread")
    beneath = None
    if spread.any() or not len(spread):
        profiles = box_profiles(boxes[spread], params.size)
        render(maps, owners[spread], profiles, weights[spread] / masses(profiles))
        if spread.all():
            return
        beneath = maps.copy()

    weights, boxes, owners = weights[~spread], boxes[~spread], owners[~spread]
    totals = np.bincount(owners, weights)
    if params.kernel == "gaussian":
        heaviest = np.zeros(len(attention))
        np.maximum.at(heaviest, owners, weights)
        kept = weights >= np.minimum(params.threshold, heaviest[owners])
        weights, boxes, owners = weights[kept], boxes[kept], owners[kept]
        sigmas = params.sigma / _image_sizes(attention)[owners]
        profiles = gaussian_profiles((boxes[:, :2] + boxes[:, 2:]) / 2, sigmas, params.size)
    else:
        profiles = box_profiles(boxes, params.size)
    rendered = np.bincount(owners, weights * masses(profiles))
    render(maps, owners, profiles, weights * (totals / np.where(rendered, rendered, 1))[owners])
    if beneath is not None:
        maps += beneath


def _image_sizes(attention: Sequence[Attention]) -> Floats:
    for question in attention:
        if question.image_size is None:
            raise InputError(
                f"question {question.question_id} has no image size, which the gaussian kernel "
                "needs. Add the study's images, or set remap.kernel=box."
            )
    return np.array([question.image_size for question in attention], np.float64)
