"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvna.metrics.maps import Floats, paired, rounding_noise

NAMES = ("nss", "auc_fixations", "shuffled_auc")


@dataclass(frozen=True)
class FixationCounts:
    """Some fixations, as the cells that hold any and how many each holds."""

    cells: NDArray[np.intp]
    counts: NDArray[Any]

    @classmethod
    def of(cls, cells: NDArray[np.intp]) -> Self:
        return cls(*np.unique(cells, return_counts=True))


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

    def score(self, own: FixationCounts, on_image: FixationCounts) -> tuple[float, float, float]:
        """The metrics of `NAMES` for a question's fixations, among all those on its image."""
        if not self._defined or not len(own.cells):
            return np.nan, np.nan, np.nan
        fixated, weights = self._values[own.cells], own.counts / own.counts.sum()
        margin = self._noise * np.abs(fixated)
        below = self._ascending.searchsorted(fixated - margin, "left")
        through = self._ascending.searchsorted(fixated + margin, "right")
        # Ties count one half, and the image's own fixations are no negatives.
        beaten = self._counts_below[below] + self._counts_below[through]
        order = np.argsort(on_its_image := self._values[on_image.cells])
        ascending = on_its_image[order]
        counts_below = np.concatenate([[0], on_image.counts[order].cumsum()])
        beaten = beaten - counts_below[ascending.searchsorted(fixated - margin, "left")]
        beaten -= counts_below[ascending.searchsorted(fixated + margin, "right")]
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

    def sparse(row: Floats) -> FixationCounts:
        return FixationCounts(np.flatnonzero(row), row[row != 0])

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
