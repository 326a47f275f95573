"""Machine maps against fixation counts: arrays [N, H, W] in, [N] out, NaN where undefined."""

import numpy as np
from numpy.typing import ArrayLike

from hvna.metrics.cells import Cells, Floats, paired, ratio


def nss(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """The map's mean z-score at the fixations. Undefined for a constant map."""
    ours, counts = paired(machine, fixation_counts)
    return _mean_at(ours.standardised(), counts)


def auc_fixations(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of the fixations against all cells; ties count one half."""
    ours, counts = paired(machine, fixation_counts)
    return _mean_at(ours.ranks() / ours.values.shape[1], counts)


def shuffled_auc(machine: ArrayLike, fixation_counts: ArrayLike) -> Floats:
    """ROC area of each map's fixations against those of the other N - 1 maps."""
    ours, counts = paired(machine, fixation_counts)
    own = np.nan_to_num(counts.values)
    others = own.sum(0) - own
    return ratio(_mean_at(ours.ranks(others), counts), others.sum(1))


def _mean_at(values: Floats, counts: Cells) -> Floats:
    return np.asarray((values * counts.distribution()).sum(1))
