"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvna.metrics.cells import Floats, paired, rounding_noise

NAMES = ("nss", "auc_fixations", "shuffled_auc")


class SortedMap:
    """One map, ready to be scored against any question's fixations by looking up their cells."""

    def __init__(self, values: NDArray[Any], all_counts: Floats) -> None:
        """`values` and `all_counts`, every question's fixations, are [C]."""
        order = np.argsort(values)
        self._values, self._ascending, self._noise = values, values[order], rounding_noise(values)
        self._counts_below = np.concatenate([[0], all_counts[order].cumsum()])
        low, high = float(self._ascending[0]), float(self._ascending[-1])
        self._defined = np.isfinite(high - low) and (low, high) != (0, 0)
        self._mean = self._deviation = np.nan
        if self._defined and high - low > self._noise * max(-low, high):
            self._mean, self._deviation = values.mean(dtype=float), values.std(dtype=float)

    def score(self, cells: NDArray[np.intp], counts: Floats) -> tuple[float, float, float]:
        """The metrics of `NAMES`, for `counts` fixations in each of `cells`."""
        total = counts.sum()
        if not (self._defined and total > 0):
            return np.nan, np.nan, np.nan
        values = self._values[cells]
        margin = self._noise * np.abs(values)
        below = self._ascending.searchsorted(values - margin, "left")
        through = self._ascending.searchsorted(values + margin, "right")
        # A set of fixations beats half of itself, which leaves the wins over the other questions'.
        wins = counts @ (self._counts_below[below] + self._counts_below[through]) / 2 - total**2 / 2
        others = self._counts_below[-1] - total
        return (
            (counts @ values / total - self._mean) / self._deviation,
            counts @ (below + through) / (2 * total * len(self._values)),
            wins / (total * others) if others else np.nan,
        )


def _scores(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    counts = np.nan_to_num(paired(machine, fixation_counts)[1].values)
    maps, all_counts = np.asarray(machine).reshape(counts.shape), counts.sum(0)
    scores = [
        SortedMap(values, all_counts).score(np.flatnonzero(own), own[own != 0])
        for values, own in zip(maps, counts, strict=True)
    ]
    return np.array(scores).reshape(-1, len(NAMES)).T


def nss(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """The map's mean z-score at the fixations. Undefined for a constant map."""
    return np.asarray(_scores(machine, fixation_counts)[0])


def auc_fixations(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of the fixations against all cells; ties count one half."""
    return np.asarray(_scores(machine, fixation_counts)[1])


def shuffled_auc(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of each map's fixations against those of the other N - 1 maps."""
    return np.asarray(_scores(machine, fixation_counts)[2])
