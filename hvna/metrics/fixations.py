"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvna.metrics.maps import Floats, paired, rounding_noise

NAMES = ("nss", "auc_fixations", "shuffled_auc")


@dataclass(frozen=True)
class Fixated:
    """The cell of each of some fixations. With no `weights`, each counts once."""

    cells: NDArray[np.integer]
    weights: Floats | None = None

    def on(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The map's values there, in ascending order, and their weights."""
        found = values.take(self.cells)
        if self.weights is None:
            return np.sort(found), np.ones(len(found), np.intp)
        order = np.argsort(found)
        return found[order], self.weights[order]


class RankedMap:
    """One map [C], sorted once for all the questions that it is scored on.

    `everyone` [C] counts the fixations of the whole study.
    """

    def __init__(self, values: NDArray[Any], everyone: NDArray[Any]) -> None:
        order = np.argsort(values)
        self._values, self._ascending = values, values[order]
        self._counts_below = np.concatenate([[0], everyone[order].cumsum()])
        self._noise = rounding_noise(values)
        low, high = float(self._ascending[0]), float(self._ascending[-1])
        self._defined = np.isfinite(high - low) and not low == high == 0
        self._mean = self._deviation = np.nan
        if self._defined and high - low > self._noise * max(-low, high):
            self._mean = values.mean(dtype=float)
            centred = (values - self._mean) / (high - low)  # squares of tiny values would underflow
            self._deviation = (high - low) * np.sqrt(centred @ centred / len(values))

    def score(self, own: Fixated, on_image: Fixated) -> tuple[float, float, float]:
        """The metrics of `NAMES` for a question's fixations, among all those on its image."""
        if not self._defined or not len(own.cells):
            return np.nan, np.nan, np.nan
        fixated, counts = own.on(self._values)
        weights = counts / counts.sum()
        margin = self._noise * np.abs(fixated)
        lows, highs = fixated - margin, fixated + margin
        below = self._ascending.searchsorted(lows, "left")
        through = self._ascending.searchsorted(highs, "right")
        # Ties count one half, and the image's own fixations are no negatives.
        beaten = self._counts_below[below] + self._counts_below[through]
        ascending, counts = on_image.on(self._values)
        counts_below = np.concatenate([[0], counts.cumsum()])
        beaten = beaten - counts_below[ascending.searchsorted(lows, "left")]
        beaten -= counts_below[ascending.searchsorted(highs, "right")]
        negatives = self._counts_below[-1] - counts_below[-1]
        return (
            weights @ (fixated - self._mean) / self._deviation,
            weights @ (below + through) / (2 * len(self._values)),
            weights @ beaten / (2 * negatives) if negatives > 1e-9 else np.nan,
        )


def _scores(
    machine: ArrayLike, fixation_counts: ArrayLike, images: ArrayLike | None = None
) -> Floats:
    """[3, N]"""
    counts = np.nan_to_num(paired(machine, fixation_counts)[1].values)
    maps, everyone = np.asarray(machine).reshape(counts.shape), counts.sum(0)
    if images is not None and np.shape(images) != (len(maps),):
        raise ValueError(f"give one image for each of the {len(maps)} maps")
    names = np.arange(len(maps)) if images is None else np.asarray(images)
    groups = np.unique(names, return_inverse=True)[1]
    by_image = np.zeros((groups.max(initial=0) + 1, counts.shape[1]))
    np.add.at(by_image, groups, counts)

    def sparse(row: Floats) -> Fixated:
        return Fixated(np.flatnonzero(row), row[row != 0])

    scores = [
        RankedMap(values, everyone).score(sparse(own), sparse(by_image[group]))
        for values, own, group in zip(maps, counts, groups, strict=True)
    ]
    return np.reshape(scores, (-1, len(NAMES))).T


def nss(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """The map's mean z-score at the fixations. Undefined for a constant map."""
    return np.asarray(_scores(machine, fixation_counts)[0])


def auc_fixations(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of the fixations against all cells; ties count one half."""
    return np.asarray(_scores(machine, fixation_counts)[1])


def shuffled_auc(
    machine: ArrayLike, fixation_counts: ArrayLike, images: ArrayLike | None = None
) -> Floats:
    """ROC area of each map's fixations against those on other images.

    `images` [N] names each map's image. Without it, each map is of an image of its own.
    """
    return np.asarray(_scores(machine, fixation_counts, images)[2])
