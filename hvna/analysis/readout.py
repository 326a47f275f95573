"""The readout: a density of gaze fitted from all of a model's heads, in place of the calibration.

    density ∝ (the density without any map) * exp(weighted sum of each head's blurred log attention)

It says what the heads contain, and not where the model looks. The folds are the calibration's.
Shapes: n questions, K features, c = _SIDE * _SIDE coarse cells, C = GRID * GRID fine ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize
from scipy.special import logsumexp

from hvna.analysis.baselines import Pairs
from hvna.analysis.calibration import Rows, log_density
from hvna.analysis.information import Gain, Information, Mask, Questions, each_fold, mean_one
from hvna.attention import Attention
from hvna.maps.render import token_shapes
from hvna.maps.resize import resize
from hvna.maps.store import GRID, MapArray, MapStack, ReadRows, in_chunks
from hvna.metrics.maps import Floats

_SIDE = GRID // 2
_BLUR, _OFFSET = 1.0, 0.1  # in coarse cells; and of a head's mean
_RIDGES = (1.0, 0.1, 0.01, 0.001)  # tried in turn, while each is better than the last
_LEAST_GAIN = 0.005  # nats on the images that choose the ridge; else the heads get no weight


def _coarse(rows: NDArray[np.floating]) -> Rows:
    """[n, C] to [n, c], by sums."""
    return np.asarray(rows.reshape(-1, _SIDE, 2, _SIDE, 2).sum((2, 4)), np.float32).reshape(
        len(rows), -1
    )


@dataclass(frozen=True)
class _Problem:
    features: NDArray[np.float32]  # [K, n, c]
    log_base: Rows  # [n, c]
    gaze: Rows

    def of(self, rows: Mask) -> "_Problem":
        return _Problem(self.features.compress(rows, 1), self.log_base[rows], self.gaze[rows])

    def _log_density(self, weights: Floats) -> Rows:
        logits = np.tensordot(weights.astype(np.float32), self.features, 1) + self.log_base
        logits -= logits.max(1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(1, keepdims=True)))

    def gains(self, weights: Floats) -> Floats:
        """[n]: each question's log likelihood over the base's."""
        return np.asarray(np.vecdot(self.gaze, self._log_density(weights) - self.log_base))

    @cached_property
    def _covariance(self) -> Floats:
        sample = self.features[:, :, ::5].reshape(len(self.features), -1)
        return np.asarray(sample @ sample.T / sample.shape[1], np.float64)

    def fit(self, ridge: float, start: Floats) -> Floats:
        """Heads are much alike, so the search runs along whitened directions."""
        sizes, directions = np.linalg.eigh(self._covariance)
        scales = (sizes.clip(0) + ridge) ** -0.5

        def loss(place: Floats) -> tuple[float, Floats]:
            logs = self._log_density(weights := directions @ (scales * place))
            gain = np.vecdot(self.gaze, logs - self.log_base).mean(dtype=np.float64)
            slopes = np.tensordot(self.features, self.gaze - np.exp(logs), 2) / len(logs)
            return ridge * weights @ weights / 2 - gain, scales * (
                (ridge * weights - slopes) @ directions
            )

        found = minimize(loss, start @ directions / scales, jac=True, method="L-BFGS-B", tol=3e-5)
        return np.asarray(directions @ (scales * found.x))


def _fit(problem: _Problem, images: Questions) -> Floats:
    """The ridge is chosen on a quarter of the training images."""
    choosing = np.unique(images, return_inverse=True)[1] % 4 == 1
    rest, held = problem.of(~choosing), problem.of(choosing)
    weights, chosen, best = np.zeros(len(problem.features)), None, _LEAST_GAIN
    for ridge in _RIDGES:
        if (gain := held.gains(tried := rest.fit(ridge, weights)).mean()) <= best:
            break
        weights, chosen, best = tried, ridge, gain
    return weights if chosen is None else problem.fit(chosen, weights)


class Readout:
    def __init__(self, information: Information, attention: Sequence[Attention]) -> None:
        self._information, self._attention = information, attention
        self._blur = gaussian_filter1d(np.eye(_SIDE), _BLUR, mode="reflect")
        self._shapes: tuple[bytes, NDArray[np.float32]] = b"", np.empty(0, np.float32)
        rows = np.flatnonzero(self.usable())
        self._own, self._weights = self._gain(rows, rows)

    def usable(self) -> Mask:
        return self._information.usable([]) & [row.weights.any() for row in self._attention]

    def gain(self, questions: Mask) -> Gain:
        rows = np.flatnonzero(questions)
        return self._own if (questions == self.usable()).all() else self._gain(rows, rows)[0]

    def swapped_gain(self, pairs: Pairs) -> Gain:
        return self._gain(pairs[0], pairs[1])[0]

    def beyond(self, other: ReadRows, questions: Mask, ours: Gain, theirs: Gain) -> Floats:
        rows = np.flatnonzero(questions)
        return self._gain(rows, rows, (other, theirs))[0].bits

    def maps(self, size: int) -> MapArray:
        """[N, size, size]: each question's factor from the heads, under its own fold's weights."""
        maps, folds = MapStack(size), self._information.folds
        for row, is_usable in enumerate(self.usable()):
            logits = np.zeros(_SIDE**2)
            if (weights := self._weights.get(folds[row])) is not None:
                logits = weights[:-1] @ self._features(np.array([row]))[:, 0]
            values = is_usable * np.exp(logits - logsumexp(logits))
            maps.add(resize(values.reshape(1, _SIDE, _SIDE), size))
        return maps.finish()

    def _features(self, questions: Questions) -> NDArray[np.float32]:
        """[heads, n, c], each with a mean of 0."""
        found = []
        for row in map(self._attention.__getitem__, questions.tolist()):
            boxes, shapes = self._shapes  # which most models have alike for every image
            if boxes != row.boxes.tobytes():
                blurred = self._blur @ token_shapes(row.boxes, _SIDE) @ self._blur
                shapes = (blurred.reshape(len(blurred), -1) * _SIDE**2).astype(np.float32)
                self._shapes = row.boxes.tobytes(), shapes
            logs = np.log(row.head_weights() @ shapes + np.float32(_OFFSET))
            found.append(logs - logs.mean(1, keepdims=True))
        return np.stack(found, 1)

    def _gain(
        self, donors: Questions, receivers: Questions, other: tuple[ReadRows, Gain] | None = None
    ) -> tuple[Gain, dict[int, Floats]]:
        """Over the centre bias, or over the `other` maps' calibration. With each fold's weights."""
        information, nats = self._information, np.full(len(donors), np.nan)
        if not (trainings := information.training(receivers)):
            return Gain(np.full(len(self._attention), np.nan), {}), {}
        donor_of = np.zeros(len(self._attention), np.intp)
        donor_of[receivers[::-1]] = donors[::-1]

        def problem(fold: int, heads: Questions, questions: Questions, log_bias: Rows) -> _Problem:
            if other is None:
                base = log_density([log_bias], [trainings[fold].beta])
            else:
                base = (
                    other[1]
                    .calibrations[fold]
                    .log_density([mean_one(other[0], questions)], log_bias)
                )
            # The heads' factor is constant within a coarse cell, so these sums lose nothing.
            log_base = np.log(_coarse(np.exp(base)) + np.float32(1e-30)) * np.ones(
                (len(heads), 1), np.float32
            )
            # With the heads in the fit, the base may need another exponent.
            features = [self._features(heads), (log_base - log_base.mean(1, keepdims=True))[None]]
            return _Problem(
                np.concatenate(features), log_base, _coarse(information.gaze.pooled(questions))
            )

        def fit_and_test(fold: int) -> Floats:
            asked, log_bias = trainings[fold].questions, trainings[fold].log_bias
            weights = _fit(
                problem(fold, donor_of[asked], asked, log_bias), information.images[asked]
            )
            tested = np.flatnonzero(information.folds[receivers] == fold)
            nats[tested], log_bias = 0, information.biases[fold].log_density()
            for part in in_chunks(tested) if weights.any() else ():
                nats[part] = problem(fold, donors[part], receivers[part], log_bias).gains(weights)
            return weights

        weights = each_fold(fit_and_test, trainings)
        return Gain(information.by_question(nats, receivers), {}), weights
