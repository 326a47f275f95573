"""Intervals and paired tests. Images are the units, since their questions are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import stdtrit

from hvna.metrics import MIN_IMAGES, Metric
from hvna.metrics.maps import Floats, ratio

LEVEL = 0.05
_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**21
_UNBOUNDED = Metric(name="any")
# Resampling scores cannot see that another study would also fit another calibration. Measured on
# real gaze, that adds a tenth to a gain's spread, and about this many bits over the number of
# images to a gain near 0. `python -m benchmarks.validity` checks the result.
REFIT_FACTOR, REFIT_BITS = 1.1, 0.15


def _by_image(values: Floats, images: NDArray[Any]) -> tuple[Floats, Floats]:
    """[G, M]: each image's sum and count of the defined values among [N, M]."""
    grouped = pd.DataFrame(values).groupby(images)
    return grouped.sum().to_numpy(np.float64), grouped.count().to_numpy(np.float64)


def _student(units: Any, level: float = LEVEL) -> Any:
    return stdtrit(np.maximum(units - 1, 1), 1 - level / 2)


def estimate(
    columns: pd.DataFrame, images: NDArray[Any], metrics: Metric | Sequence[Metric] = _UNBOUNDED
) -> pd.DataFrame:
    """Each column's `mean`, 95% interval (`low`, `high`), `questions` and `images`; NaN is skipped.

    `metrics` says what each column holds. Where no interval would be valid, there is none.
    """
    metrics = [metrics] * columns.shape[1] if isinstance(metrics, Metric) else metrics
    sums, counts = _by_image(columns.to_numpy(np.float64), images)
    means, used = ratio(sums.sum(0), counts.sum(0)), (counts > 0).sum(0)
    margins = _margins(sums - np.nan_to_num(means) * counts, counts)
    not_zero = (np.abs(sums) > 1e-9).sum(0)
    bounds = [_interval(*one) for one in zip(metrics, means, margins, used, not_zero, strict=True)]
    low, high = np.reshape(bounds, (-1, 2)).T
    summary = {"mean": means, "low": low, "high": high, "questions": counts.sum(0).astype(int)}
    return pd.DataFrame(summary | {"images": used}, index=columns.columns)


def _margins(residuals: Floats, counts: Floats) -> Floats:
    """[M]: the wider of Student's and the symmetric bootstrap-t's, which allows for skew."""
    error = ratio(np.sqrt((residuals**2).sum(0)), counts.sum(0))
    # All that a resample's mean and standard error need are these five weighted sums.
    terms = np.hstack([residuals, counts, residuals**2, residuals * counts, counts**2])
    rng, groups, resampled = np.random.default_rng(0), len(counts), []
    step = max(1, _WEIGHTS_AT_ONCE // groups)
    for start in range(0, _RESAMPLES, step):
        draws = rng.integers(groups, size=(min(step, _RESAMPLES - start), groups))
        draws += groups * np.arange(len(draws))[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        resampled.append(times_drawn.astype(float) @ terms)
    r, n, rr, rn, nn = np.split(np.concatenate(resampled), 5, axis=1)
    shifts = ratio(r, n)
    errors = ratio(np.sqrt((rr - 2 * shifts * rn + shifts**2 * nn).clip(0)), n)
    errors = np.fmax(errors, error / 4)  # without its one outlier, a resample has next to no spread
    bootstrap = np.quantile(np.nan_to_num(np.abs(ratio(shifts, errors))), 1 - LEVEL, axis=0)
    used = (counts > 0).sum(0)
    student = _student(used) * np.sqrt(used / np.maximum(used - 1, 1))
    return np.asarray(np.maximum(bootstrap, student) * error)


def _interval(
    metric: Metric, mean: float, margin: float, images: int, not_zero: int
) -> tuple[float, float]:
    if images < metric.min_images:
        return np.nan, np.nan
    if metric.needs == "calibration":
        margin = np.hypot(REFIT_FACTOR * margin, REFIT_BITS / images)
    # Equal scores, or differences that are nearly all 0, say nothing about their spread.
    elif margin < 1e-9 or (np.isinf(metric.range[0]) and not_zero < MIN_IMAGES):
        return np.nan, np.nan
    return _around(mean, margin, metric)


def _around(mean: float, margin: float, metric: Metric) -> tuple[float, float]:
    """Wilson's interval, for any range: a score near an end varies less, so it leans away.

    It holds each x with (x - mean)^2 <= margin^2 * room(x) / room(mean), so it stays in range.
    """
    least, most = metric.range
    if np.isinf(least):
        return mean - margin, mean + margin
    height = mean - least
    inverse = 1 / (most - least)  # room(x) = x * (1 - inverse * x), with x from the lower end
    if (room := height * (1 - inverse * height)) <= 0:
        return np.nan, np.nan
    k = margin**2 / room
    centre, half = height + k / 2, np.sqrt(margin**2 + k**2 / 4)
    return least + (centre - half) / (1 + k * inverse), least + (centre + half) / (1 + k * inverse)


def paired_test(
    differences: pd.DataFrame, images: NDArray[Any], draws: int = 10_000, seed: int = 0
) -> Floats:
    """Each column's two-sided p for a mean of 0, from flipping the signs of whole images."""
    sums, counts = _by_image(differences.to_numpy(np.float64), images)
    # One random byte flips eight images at once, by picking from their 256 signed sums.
    moved = sums[sums.any(1)]  # most images have no difference in accuracy
    observed = np.abs(sums.sum(0)) - 1e-9 * counts.sum(0)  # rounding is no difference
    if 2 ** len(moved) <= draws:  # then every way, since a draw's noise could tip a verdict
        flips = (np.arange(2 ** len(moved))[:, None] >> np.arange(len(moved))) & 1
        p = (np.abs((1 - 2 * flips) @ moved) >= observed).mean(0)
        return np.asarray(np.where(counts.any(0), p, np.nan))
    eights = np.pad(moved, ((0, -len(moved) % 8), (0, 0))).reshape(-1, 8, sums.shape[1])
    signs = 1.0 - 2 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    rng, totals = np.random.default_rng(seed), np.zeros((draws, sums.shape[1]))
    for eight in eights:
        totals += (signs @ eight).take(rng.integers(256, size=draws, dtype=np.uint8), axis=0)
    p = (1 + (np.abs(totals) >= observed).sum(0)) / (1 + draws)
    return np.where(counts.any(0), p, np.nan)


def holm(p: Floats) -> Floats:
    """Holm's correction over the tests that are not NaN."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


@dataclass(frozen=True)
class SeedNoise:
    """The variance that the choice of training seeds gives a mean, beyond that of the images."""

    variance: float
    seeds: int

    @classmethod
    def of(cls, by_seed: pd.DataFrame, images: NDArray[Any]) -> Self:
        """`by_seed` has a column of scores for each seed."""
        seeds = by_seed.shape[1]
        if seeds == 1 or by_seed.isna().all(axis=None):
            return cls(0.0, seeds)
        sums, counts = _by_image(by_seed.sub(by_seed.mean(axis=1), axis=0).to_numpy(), images)
        means, used = sums.sum(0) / counts.sum(0), int((counts[:, 0] > 0).sum())
        # Seeds also differ by chance on each image, and the interval over images holds that part.
        by_chance = ((sums - means * counts) ** 2).sum(0) / counts.sum(0) ** 2
        excess = (means**2).sum() - by_chance.sum() * used / max(used - 1, 1)
        return cls(max(excess, 0) / (seeds - 1) / seeds, seeds)

    def margin(self, level: float = LEVEL) -> float:
        return float(_student(self.seeds, level) * np.sqrt(self.variance))


def estimate_over_seeds(
    values: "pd.Series[float]", noises: Sequence[SeedNoise], images: NDArray[Any], metric: Metric
) -> dict[str, float]:
    """As `estimate`, for scores that are means over seeds, with an interval that covers those too.

    `p_seeds` is the level at which that interval would reach 0.
    """
    found = dict(estimate(values.to_frame(), images, metric).iloc[0]) | {"p_seeds": 0.0}
    if not any(noise.variance for noise in noises):
        return found
    mean, count = found["mean"], found["images"]
    of_images = estimate(values.to_frame(), images, metric.of_differences())["high"].iloc[0] - mean

    def margin(level: float) -> float:
        parts = [np.nan_to_num(of_images) * _student(count, level) / _student(count)]
        return float(np.linalg.norm(parts + [noise.margin(level) for noise in noises]))

    if not np.isnan(found["low"]):
        found["low"], found["high"] = _around(mean, margin(LEVEL), metric)
    least = 1e-9
    if margin(least) > abs(mean):
        found["p_seeds"] = brentq(lambda p: margin(p) - abs(mean), least, 1) if mean else 1.0
    return found
