"""Maps as rows of cells, with one rule for ties and one for what is undefined."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Values this close, relative to their size, differ only by rounding. Being relative, the rule
# keeps the order of a Gaussian's far tail.
_NOISE_SINGLE, _NOISE_DOUBLE = 1e-6, 1e-12


@dataclass(frozen=True)
class Cells:
    """N maps of C cells. An empty or non-finite map is all NaN, and so is every score of it."""

    values: Floats  # [N, C]
    noise: float

    @classmethod
    def of(cls, maps: ArrayLike) -> Self:
        array = np.asarray(maps)
        if array.ndim != 3:
            raise ValueError(f"maps must have shape [N, H, W], not {list(array.shape)}")
        count, height, width = array.shape
        values = array.reshape(count, height * width).astype(np.float64)
        values[~(np.isfinite(values).all(1) & values.any(1))] = np.nan
        single = array.dtype.kind == "f" and array.dtype.itemsize < 8
        return cls(values, _NOISE_SINGLE if single else _NOISE_DOUBLE)

    def ranks(self, weights: Floats | None = None) -> Floats:
        """[N, C]: the weight of the cells below each cell, plus half that of its ties.

        With the default weight of 1 a cell, this is the average rank less one half.
        """
        order = np.argsort(self.values, axis=1)
        ascending = np.take_along_axis(self.values, order, axis=1)
        starts = np.ones(order.shape, bool)  # the places that start a group of tied cells
        starts[:, 1:] = np.diff(ascending, axis=1) > self.noise * np.abs(ascending[:, 1:])
        first = np.flatnonzero(starts)
        tied = np.diff(first, append=starts.size)
        if weights is None:
            below, level = first % self.values.shape[1], tied
        else:
            ordered = np.take_along_axis(weights, order, axis=1)
            below = (ordered.cumsum(1) - ordered).ravel()[first]
            level = np.add.reduceat(ordered.ravel(), first)
        ranks = np.empty_like(self.values)
        np.put_along_axis(ranks, order, np.repeat(below + level / 2, tied).reshape(order.shape), 1)
        ranks[np.isnan(self.values[:, 0])] = np.nan
        return ranks

    def standardised(self) -> Floats:
        """[N, C] z-scores; NaN for a constant map."""
        spread = np.ptp(self.values, axis=1, keepdims=True)
        varies = spread > self.noise * np.abs(self.values).max(1, keepdims=True)
        centred = self.values - self.values.mean(1, keepdims=True)
        centred /= np.where(varies, spread, np.nan)  # squares of tiny values would underflow
        scores: Floats = centred / centred.std(1, keepdims=True)
        return scores

    def distribution(self) -> Floats:
        """[N, C] summing to 1; NaN for a map with negative values."""
        non_negative = self.values.min(1, keepdims=True) >= 0
        return ratio(self.values, self.values.sum(1, keepdims=True) * non_negative)


def paired(first: ArrayLike, second: ArrayLike) -> tuple[Cells, Cells]:
    if np.shape(first) != np.shape(second):
        raise ValueError(f"shapes differ: {list(np.shape(first))} and {list(np.shape(second))}")
    return Cells.of(first), Cells.of(second)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, NaN where `bottom` is 0."""
    return top / np.where(bottom == 0, np.nan, bottom)
