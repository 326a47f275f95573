"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvna.metrics.maps import Floats, paired, ratio, rounding_noise

NAMES = ("nss", "auc_fixations", "shuffled_auc")


@dataclass(frozen=True)
class Fixated:
    """The cell of each of some fixations. With no `weights`, each counts once."""

    cells: NDArray[np.integer]
    weights: Floats | None = None


class RankedMap:
    """One map [C], sorted once for all the questions that it is scored on.

    `everyone` [C] counts the fixations of the whole study.
    """

    def __init__(self, values: NDArray[Any], everyone: NDArray[Any]) -> None:
        order = np.argsort(values)
        self._ascending, self._ranks = values[order], np.empty(len(values), np.int32)
        self._ranks[order] = np.arange(len(values), dtype=np.int32)
        self._counts_below = np.concatenate([[0], everyone[order].cumsum()])
        self._noise = rounding_noise(values)
        low, high = float(self._ascending[0]), float(self._ascending[-1])
        self._defined = np.isfinite(high - low) and not low == high == 0
        self._mean = self._deviation = np.nan
        if self._defined and high - low > self._noise * max(-low, high):
            self._mean = values.mean(dtype=float)
            centred = (values - self._mean) / (high - low)  # squares of tiny values would underflow
            self._deviation = (high - low) * np.sqrt(centred @ centred / len(values))

    def score(self, own: Sequence[Fixated], on_image: Sequence[Fixated]) -> Floats:
        """[n, `NAMES`]: for n questions' fixations, among all those on each one's image.

        They go together, since one by one the time would be Python's.
        """
        if not self._defined:
            return np.full((len(own), len(NAMES)), np.nan)
        size, (keys, lengths, weights) = len(self._ranks), self._in_order(own)
        starts = np.arange(len(own) + 1, dtype=np.int32) * size
        offsets, owners = starts[:-1].repeat(lengths), np.arange(len(own)).repeat(lengths)
        fixated = self._ascending.take(keys - offsets)
        margin = self._noise * np.abs(fixated)
        below = self._ascending.searchsorted(fixated - margin, "left").astype(np.int32)
        through = self._ascending.searchsorted(fixated + margin, "right").astype(np.int32)
        image_keys, _, image_weights = self._in_order(on_image)
        sums = None if image_weights is None else np.concatenate([[0], image_weights.cumsum()])

        def before(keys: NDArray[np.int32]) -> NDArray[Any]:
            places = image_keys.searchsorted(keys)
            return places if sums is None else sums[places]

        def mean(values: NDArray[Any]) -> Floats:
            weighted = values if weights is None else values * weights
            return ratio(*(np.bincount(owners, one, len(own)) for one in (weighted, weights)))

        # Ties count one half, and the image's own fixations are no negatives.
        beaten = sum(self._counts_below[at] - before(at + offsets) for at in (below, through))
        earlier = before(starts)
        negatives = self._counts_below[-1] - np.diff(earlier)
        scores = (
            (mean(fixated) - self._mean) / self._deviation,
            mean(below + through) / (2 * size),
            ratio(mean(np.asarray(beaten)) / 2 + earlier[:-1], negatives * (negatives > 1e-9)),
        )
        return np.transpose(scores)

    def _in_order(
        self, parts: Sequence[Fixated]
    ) -> tuple[NDArray[np.int32], list[int], Floats | None]:
        """Their cells' ranks, ascending, each part's after the last one's; lengths; weights."""
        lengths, size = [len(part.cells) for part in parts], len(self._ranks)
        keys = self._ranks.take(np.concatenate([part.cells for part in parts]))
        keys += (np.arange(len(parts), dtype=np.int32) * size).repeat(lengths)
        if not (weights := [part.weights for part in parts if part.weights is not None]):
            return np.sort(keys), lengths, None
        order = np.argsort(keys)
        return keys[order], lengths, np.concatenate(weights)[order]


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
        RankedMap(values, everyone).score([sparse(own)], [sparse(by_image[group])])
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
