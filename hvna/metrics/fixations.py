"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvna.metrics.cells import Floats, paired, ratio, rounding_noise

NAMES = ("nss", "auc_fixations", "shuffled_auc")


def look_up(values: NDArray[Any], all_counts: Floats, cells: NDArray[np.intp]) -> Floats:
    """[3, F]: how one map [C] stands at each of `cells`.

    Its z-score, the share of cells that it beats, and how many of every question's fixations,
    `all_counts` [C], it beats. Ties count one half.
    """
    order = np.argsort(values)
    ascending, noise = values[order], rounding_noise(values)
    low, high = float(ascending[0]), float(ascending[-1])
    found = np.full((3, len(cells)), np.nan)
    if not np.isfinite(high - low) or low == high == 0:
        return found
    fixated = values[cells]
    if high - low > noise * max(-low, high):
        mean = values.mean(dtype=float)
        centred = (values - mean) / (high - low)  # squares of tiny values would underflow
        found[0] = centred[cells] / np.sqrt(centred @ centred / len(values))
    margin = noise * np.abs(fixated)
    below = ascending.searchsorted(fixated - margin, "left")
    through = ascending.searchsorted(fixated + margin, "right")
    counts_below = np.concatenate([[0], all_counts[order].cumsum()])
    found[1] = (below + through) / (2 * len(values))
    found[2] = (counts_below[below] + counts_below[through]) / 2
    return found


def from_means(means: Floats, own: NDArray[Any], everyone: float) -> Floats:
    """The metrics of `NAMES` [3, N], from `look_up`'s means over `own` fixations each."""
    # A set of fixations beats half of itself, which leaves the wins over the other questions'.
    return np.stack([means[0], means[1], ratio(means[2] - own / 2, everyone - own)])


def _scores(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    counts = np.nan_to_num(paired(machine, fixation_counts)[1].values)
    maps, all_counts = np.asarray(machine).reshape(counts.shape), counts.sum(0)
    sums = [
        look_up(values, all_counts, np.flatnonzero(own)) @ own[own != 0]
        for values, own in zip(maps, counts, strict=True)
    ]
    means = ratio(np.reshape(sums, (-1, len(NAMES))).T, counts.sum(1))
    return from_means(means, counts.sum(1), all_counts.sum())


def nss(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """The map's mean z-score at the fixations. Undefined for a constant map."""
    return np.asarray(_scores(machine, fixation_counts)[0])


def auc_fixations(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of the fixations against all cells; ties count one half."""
    return np.asarray(_scores(machine, fixation_counts)[1])


def shuffled_auc(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of each map's fixations against those of the other N - 1 maps."""
    return np.asarray(_scores(machine, fixation_counts)[2])
