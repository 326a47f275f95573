"""Machine maps against human maps: arrays [N, H, W] in, [N] out, NaN where undefined."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_MIT_EPSILON = 2.2204e-16


def rounding_noise(values: NDArray[Any]) -> float:
    """Values this close are equal. It is relative, so a Gaussian's far tail keeps its order."""
    return 1e-6 if values.dtype.kind == "f" and values.dtype.itemsize < 8 else 1e-12


class Cells:
    """N maps of C cells. An empty or non-finite map is all NaN, and so is every score of it."""

    def __init__(self, maps: ArrayLike) -> None:
        array = np.asarray(maps)
        if array.ndim != 3:
            raise ValueError(f"maps must have shape [N, H, W], not {list(array.shape)}")
        self.shape, self.noise = array.shape, rounding_noise(array)
        count, height, width = array.shape
        self.values: Floats = array.reshape(count, height * width).astype(np.float64)  # [N, C]
        self.values[~(np.isfinite(self.values).all(1) & self.values.any(1))] = np.nan
        self.divergences: dict[Cells, Floats] = {}  # from other maps; two metrics need them

    def take(self, rows: NDArray[np.intp]) -> "Cells":
        """These maps. One that is repeated is still ranked and scaled only once."""
        taken = copy(self)
        taken.shape, taken.divergences = (len(rows), *self.shape[1:]), {}
        for name in ("values", "ranks", "standardised", "distribution"):
            setattr(taken, name, getattr(self, name)[rows])
        return taken

    @cached_property
    def ranks(self) -> Floats:
        """[N, C]: the cells below each cell, plus half of its ties: its average rank - 1/2."""
        order = np.argsort(self.values, axis=1)
        ascending = np.take_along_axis(self.values, order, axis=1)
        starts = np.ones(order.shape, bool)  # the places that start a group of tied cells
        starts[:, 1:] = np.diff(ascending, axis=1) > self.noise * np.abs(ascending[:, 1:])
        first = np.flatnonzero(starts)
        tied = np.diff(first, append=starts.size)
        shared = np.repeat(first % self.values.shape[1] + tied / 2, tied)
        ranks = np.empty_like(self.values)
        np.put_along_axis(ranks, order, shared.reshape(order.shape), 1)
        ranks[np.isnan(self.values[:, 0])] = np.nan
        return ranks

    @cached_property
    def standardised(self) -> Floats:
        """[N, C] z-scores; NaN for a constant map."""
        spread = np.ptp(self.values, axis=1, keepdims=True)
        varies = spread > self.noise * np.abs(self.values).max(1, keepdims=True)
        centred = self.values - self.values.mean(1, keepdims=True)
        centred /= np.where(varies, spread, np.nan)  # squares of tiny values would underflow
        scores: Floats = centred / centred.std(1, keepdims=True)
        return scores

    @cached_property
    def distribution(self) -> Floats:
        """[N, C] summing to 1; NaN for a map with negative values."""
        non_negative = self.values.min(1, keepdims=True) >= 0
        return ratio(self.values, self.values.sum(1, keepdims=True) * non_negative)


# Passing `Cells` lets several metrics share one ranking.
MapsLike = ArrayLike | Cells


def paired(first: MapsLike, second: MapsLike) -> tuple[Cells, Cells]:
    ours, theirs = (maps if isinstance(maps, Cells) else Cells(maps) for maps in (first, second))
    if ours.shape != theirs.shape:
        raise ValueError(f"shapes differ: {list(ours.shape)} and {list(theirs.shape)}")
    return ours, theirs


def ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    """`top / bottom`, NaN where `bottom` is 0."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def rho(machine: MapsLike, human: MapsLike) -> Floats:
    """Spearman's correlation with average ranks. Undefined for a constant map."""
    ours, theirs = (cells.ranks - cells.values.shape[1] / 2 for cells in paired(machine, human))
    return ratio(
        np.vecdot(ours, theirs), np.sqrt(np.vecdot(ours, ours) * np.vecdot(theirs, theirs))
    )


def auc(machine: MapsLike, human: MapsLike) -> Floats:
    """ROC area for the cells above the human map's mean; ties count one half."""
    ours, theirs = paired(machine, human)
    mean = theirs.values.mean(1, keepdims=True)
    positive = theirs.values > mean + theirs.noise * np.abs(mean)
    positives = positive.sum(1)
    wins = (ours.ranks * positive).sum(1) - positives**2 / 2  # Mann-Whitney's U
    return ratio(wins, positives * (positive.shape[1] - positives))


def jsd(machine: MapsLike, human: MapsLike) -> Floats:
    """Jensen-Shannon divergence in nats, from 0 to ln 2."""
    ours, theirs = paired(machine, human)
    if theirs not in ours.divergences:
        ours.divergences[theirs] = _jensen_shannon(ours.distribution, theirs.distribution)
    return ours.divergences[theirs]


def _jensen_shannon(ours: Floats, theirs: Floats) -> Floats:
    both = ours + theirs  # halving this instead would turn the smallest floats into 0
    divergence = np.zeros(len(both))
    for one in (ours, theirs):  # as SciPy's rel_entr, whose logarithm is not vectorised
        ratios = np.divide(2 * one, both, out=np.ones_like(both), where=one > 0)
        divergence += np.vecdot(one, np.log(ratios, out=ratios)) / 2
    return np.maximum(divergence, 0)


def js_distance(machine: MapsLike, human: MapsLike) -> Floats:
    """The square root of `jsd`, which is what SciPy's `jensenshannon` returns."""
    return np.sqrt(jsd(machine, human))


def iou(machine: MapsLike, human: MapsLike, threshold: float = 0.5) -> Floats:
    """Intersection over union of the cells that reach `threshold` times their map's maximum."""
    ours, theirs = (
        cells.distribution >= threshold * (1 - cells.noise) * cells.distribution.max(1)[:, None]
        for cells in paired(machine, human)
    )
    return ratio((ours & theirs).sum(1), (ours | theirs).sum(1) * (ours.any(1) & theirs.any(1)))


def cc(machine: MapsLike, human: MapsLike) -> Floats:
    """Pearson's correlation. Undefined for a constant map."""
    ours, theirs = (cells.standardised for cells in paired(machine, human))
    return np.asarray(np.vecdot(ours, theirs) / ours.shape[1])


def kl(machine: MapsLike, human: MapsLike) -> Floats:
    """KL(human || machine) in nats, regularised as in the MIT saliency benchmark."""
    ours, theirs = (cells.distribution for cells in paired(machine, human))
    return np.asarray(np.vecdot(theirs, np.log(_MIT_EPSILON + theirs / (ours + _MIT_EPSILON))))


def sim(machine: MapsLike, human: MapsLike) -> Floats:
    """The mass that the two maps share once each sums to 1."""
    ours, theirs = (cells.distribution for cells in paired(machine, human))
    return np.asarray(np.minimum(ours, theirs).sum(1))
