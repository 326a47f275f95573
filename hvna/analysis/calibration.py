"""Turning maps into densities of gaze, by maximum likelihood.

    density ∝ (blurred map / its mean + offset) ^ gamma * (centre bias) ^ beta

Each map thus gets its best sharpness, blur and mix with the centre bias before it is judged.
Shapes: n questions, C = GRID * GRID cells.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import nnls

from hvna.maps.store import GRID
from hvna.metrics.maps import Floats

Rows = NDArray[np.float32]  # [n, C]
Place = tuple[int, ...]  # an index into each of several ladders, such as BLURS and OFFSETS

BLURS = (0.0, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0, 11.0, 16.0)  # sigma, in cells
OFFSETS = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_SHARES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9)
_FIRST_TRIES = ((3, 3), (7, 3))  # a sharp and a broad blur

_ROUGH, _EXACT = 2e-3, 1e-6  # nats that one more step of Newton's method would still gain
_DAMPING = 1e-7  # keeps a constant map's exponent where it is
_MAX_STEPS = 60


@cache
def _blur_matrix(sigma: float) -> NDArray[np.float32]:
    """Mirrored at the borders, so that a map keeps its sum and a flat map stays flat."""
    return gaussian_filter1d(np.eye(GRID), sigma, mode="reflect").astype(np.float32)


def blur(maps: Rows, sigma: float) -> Rows:
    if not sigma:
        return maps
    matrix = _blur_matrix(sigma)
    across = (maps.reshape(-1, GRID) @ matrix).reshape(-1, GRID, GRID)
    return np.asarray(matrix @ across).reshape(maps.shape)


def blur_at(maps: Rows, sigma: float, which: NDArray[Any], cells: NDArray[Any]) -> Rows:
    """`blur(maps, sigma)[which, cells]`, for half of the work if those are few."""
    if not sigma:
        return np.asarray(maps[which, cells])
    matrix, (rows, columns) = _blur_matrix(sigma), np.divmod(cells, GRID)
    across = (maps.reshape(-1, GRID) @ matrix).reshape(-1, GRID, GRID)
    return np.asarray(np.vecdot(matrix[rows], across[which, :, columns]))


def log_density(
    features: Sequence[Rows], exponents: Iterable[float], padding: Rows | None = None
) -> Floats:
    """[n, C]: the log of the product of exp(feature) ^ exponent, scaled to sum 1 in each row."""
    logits = _logits(features, exponents, padding)
    return np.asarray(logits - np.log(np.exp(logits).sum(1, np.float64, keepdims=True)))


def _logits(features: Sequence[Rows], exponents: Iterable[float], padding: Rows | None) -> Rows:
    terms = (
        feature * np.float32(power) for feature, power in zip(features, exponents, strict=True)
    )
    logits = next(terms)
    for term in terms:
        logits += term
    if padding is not None:
        logits += padding
    logits -= logits.max(1, keepdims=True)
    return logits


def fit_exponents(
    features: Sequence[Rows],
    gaze: Rows,
    start: Floats,
    tolerance: float = _EXACT,
    padding: Rows | None = None,
) -> tuple[Floats, float]:
    """The exponents under which `gaze` is likeliest, and its mean log likelihood in nats.

    All but the last are at least 0. The likelihood is concave in them, so Newton's method finds
    the maximum. `padding` is -inf in the cells that a row lacks, and 0 elsewhere.
    """
    observed = np.array([np.vecdot(gaze, one).mean(dtype=np.float64) for one in features])

    def evaluate(exponents: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its gradient and its negated Hessian."""
        logits = _logits(features, exponents, padding)
        highest = logits.argmax(1)[:, None]
        density = np.exp(logits, out=logits)
        totals = density.sum(1).astype(np.float64)
        peaks = np.array([np.take_along_axis(one, highest, 1)[:, 0] for one in features])
        weighted = [density * one for one in features]
        means = np.array([np.vecdot(density, one) for one in features]) / totals
        curvature = np.empty((len(features), len(features)))
        for i, j in combinations_with_replacement(range(len(features)), 2):
            covariance = np.vecdot(weighted[i], features[j]) / totals - means[i] * means[j]
            curvature[i, j] = curvature[j, i] = covariance.mean()
        likelihood = observed @ exponents - (exponents @ peaks + np.log(totals)).mean()
        return likelihood, observed - means.mean(1), curvature

    exponents = start
    likelihood, gradient, curvature = evaluate(exponents)
    for _ in range(_MAX_STEPS):
        step = _newton_step(exponents, gradient, curvature)
        promised = float(gradient @ step - step @ curvature @ step / 2)
        if promised < tolerance:
            return exponents + step, likelihood + promised
        for halvings in range(_MAX_STEPS):
            tried = evaluate(exponents + step / 2**halvings)
            if tried[0] > likelihood:
                break
            if promised / 2**halvings < _EXACT:  # only rounding is left
                return exponents, likelihood
        exponents, (likelihood, gradient, curvature) = exponents + step / 2**halvings, tried
    return exponents, likelihood


def _newton_step(exponents: Floats, gradient: Floats, curvature: Floats) -> Floats:
    """To the top of the local quadratic, where no exponent but the last is negative."""
    sizes, directions = np.linalg.eigh(curvature)
    roots = np.sqrt(np.abs(sizes) + _DAMPING)
    root = roots[:, None] * directions.T
    target = root @ exponents + directions.T @ gradient / roots
    # The last exponent is free, as the difference of two that are not negative.
    *found, negative = nnls(np.column_stack([root, -root[:, -1]]), target)[0]
    found[-1] -= negative
    return np.asarray(found - exponents)


def climb(score: Callable[[Place], float], starts: Iterable[Place], sizes: Sequence[int]) -> Place:
    """From the best of `starts`, go a rung at a time on any ladder until none scores higher."""
    score = cache(score)
    best = max(starts, key=score)
    while True:
        before = best
        for ladder, size in enumerate(sizes):
            for direction in (1, -1):
                while 0 <= (rung := best[ladder] + direction) < size:
                    place = (*best[:ladder], rung, *best[ladder + 1 :])
                    if score(place) <= score(best) + 10 * _EXACT:
                        break
                    best = place
        if best == before:
            return best


@dataclass(frozen=True)
class Calibration:
    """For one or more maps of a question, whose factors multiply."""

    place: Place  # each map's rungs of BLURS and OFFSETS
    exponents: Floats  # each map's gamma, then beta

    @property
    def blurs(self) -> list[float]:
        return [BLURS[rung] for rung in self.place[::2]]

    @property
    def offsets(self) -> list[float]:
        return [OFFSETS[rung] for rung in self.place[1::2]]

    def log_density(self, maps: Sequence[Rows], log_bias: Rows) -> Floats:
        """[n, C]. Each map has a mean of 1, and `log_bias` may be one row for all."""
        parts = zip(maps, self.blurs, self.offsets, strict=True)
        features = [np.log(blur(one, sigma) + np.float32(offset)) for one, sigma, offset in parts]
        return log_density([*features, log_bias], self.exponents)


def calibrate(
    blurred: Sequence[Callable[[float], Rows]],
    log_bias: Rows,
    gaze: Rows,
    beta: float,
    alone: Sequence[Calibration] = (),
) -> Calibration:
    """`blurred` gives each map under a sigma, with a mean of 1. `beta` is the best without them.

    For several maps, the search starts from each one's calibration `alone`.
    """
    starts = [sum((one.place for one in alone), ())] if alone else _FIRST_TRIES
    best, effects = -np.inf, np.append(np.zeros(len(blurred)), beta)
    found: dict[Place, Floats] = {}

    def features_at(place: Place) -> list[Rows]:
        parts = zip(blurred, place[::2], place[1::2], strict=True)
        return [np.log(one(BLURS[b]) + np.float32(OFFSETS[o])) for one, b, o in parts] + [log_bias]

    def score(place: Place) -> float:
        nonlocal best, effects
        features = features_at(place)
        # An exponent times its feature's spread changes little between rungs: a good first guess.
        spreads = np.array([one[:32, ::5].std(1).mean() + 1e-3 for one in features[:-1]] + [1])
        found[place], likelihood = fit_exponents(features, gaze, effects / spreads, _ROUGH)
        if likelihood > best:
            best, effects = likelihood, found[place] * spreads
        return likelihood

    place = climb(score, starts, (len(BLURS), len(OFFSETS)) * len(blurred))
    exponents = fit_exponents(features := features_at(place), gaze, found[place])[0]
    exponents[:-1] *= [np.ptp(one) > 1e-5 for one in features[:-1]]  # flat maps have no exponent
    return Calibration(place, exponents)


@dataclass(frozen=True)
class Mixture:
    """Other people's gaze, blurred, with a `share` of a fallback for where none of them looked."""

    blur: float
    share: float

    def of(self, blurred: NDArray[Any], fallback: NDArray[Any] | float) -> NDArray[Any]:
        return np.asarray((1 - self.share) * blurred + self.share * fallback)


def fit_mixture(
    blurred: Callable[[float], NDArray[Any]], fallback: NDArray[Any] | float, gaze: NDArray[Any]
) -> Mixture:
    """`blurred` gives, under a sigma, the others' density at each cell that `gaze` weighs."""
    blurred = cache(blurred)

    def mixture_at(place: Place) -> Mixture:
        return Mixture(BLURS[place[0]], _SHARES[place[1]])

    def score(place: Place) -> float:
        mixture = mixture_at(place)
        logs = np.log(mixture.of(blurred(mixture.blur), fallback))
        return float((gaze * logs).sum(dtype=np.float64) / total)

    total = gaze.sum(dtype=np.float64)
    return mixture_at(climb(score, [(5, 3)], (len(BLURS), len(_SHARES))))
