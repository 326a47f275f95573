"""Resizing as two matrix products."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hvna.maps.parallel import in_blocks
from hvna.maps.settings import ResizeMethod
from hvna.store import Sliceable

_CELLS_AT_ONCE = 2**21  # keeps a band's float64 copy in the CPU's cache
_FEW_CELLS = 2**14  # for which one whole product is quicker than one for each band


def resize(maps: Sliceable, size: int, method: ResizeMethod = "area") -> NDArray[np.float32]:
    """[N, H, W] to [N, size, size]. `area` keeps each map's sum."""
    count, height, width = maps.shape
    bands, across = _bands(height, size, method), resize_matrix(width, size, method)
    if count * height * width <= _FEW_CELLS:
        return np.asarray(resize_matrix(height, size, method) @ maps[:] @ across.T, np.float32)
    resized = np.empty((count, size, size), np.float32)

    def resize_block(rows: slice) -> None:
        block = maps[rows]
        shorter = np.empty((len(block), size, width))
        for row, (band, weights) in enumerate(bands):
            np.matmul(weights, block[:, band], out=shorter[:, row])
        resized[rows] = (shorter.reshape(-1, width) @ across.T).reshape(-1, size, size)

    in_blocks(resize_block, count, max(1, _CELLS_AT_ONCE // (height * width)))
    return resized


@lru_cache(maxsize=64)
def _bands(
    source: int, target: int, method: ResizeMethod
) -> list[tuple[slice, NDArray[np.float64]]]:
    """Each target row draws on a few source rows, so most of the full product would be zeros."""
    matrix = resize_matrix(source, target, method)
    spans = (slice(used[0], used[-1] + 1) for used in map(np.flatnonzero, matrix))
    return [(span, weights[span]) for span, weights in zip(spans, matrix, strict=True)]


@lru_cache(maxsize=64)
def resize_matrix(source: int, target: int, method: ResizeMethod) -> NDArray[np.float64]:
    """[target, source]: what each source cell gives to each target cell."""
    sources, targets = np.arange(source), np.arange(target)[:, None]
    if method == "area":
        # In units of 1 / (source * target) every edge is a whole number, so overlaps are exact.
        high = np.minimum((sources + 1) * target, (targets + 1) * source)
        low = np.maximum(sources * target, targets * source)
        return np.asarray((high - low).clip(0) / target)
    # Cell centres line up and nothing is smoothed first, as in VQA-MHUG's published script.
    positions = ((targets + 0.5) * source / target - 0.5).clip(0, source - 1)
    return np.asarray((1 - np.abs(positions - sources)).clip(0))
