"""Information gain: how many bits a map adds to knowing where people usually look.

The measure is Kümmerer, Wallis and Bethge's (2015). All that is fitted comes from the other folds
of images, so an image's own gaze never shapes its questions' densities.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.baselines import Pairs
from hvna.analysis.calibration import (
    Calibration,
    Mixture,
    Rows,
    blur,
    calibrate,
    fit_exponents,
    fit_mixture,
    log_density,
)
from hvna.analysis.gaze_grid import CELLS, GazeGrid, on_grid
from hvna.data.questions import shuffled_by_name
from hvna.maps.parallel import in_blocks
from hvna.maps.store import GRID, ReadRows, in_chunks, sum_by_group
from hvna.metrics.maps import Floats, ratio

T = TypeVar("T")
Questions = NDArray[np.intp]
Mask = NDArray[np.bool_]

FOLDS = 5
MAX_FITTED = 256  # questions in a fold's fit: plenty for four numbers, and the time stays flat
_FEW_IMAGES = 25  # below this, each image is a fold


def assign_folds(images: NDArray[Any]) -> tuple[Questions, Questions]:
    """Each question's image as a number, and its fold. Only the images' names decide."""
    names = images.astype(str)
    numbers = pd.Index(shuffled_by_name(names, "folds")).get_indexer(pd.Index(names))
    return numbers, numbers if numbers.max() + 1 < _FEW_IMAGES else numbers % FOLDS


def can_fit(images: NDArray[Any], folds: Questions) -> bool:
    """Whether each fold leaves two images to fit on: each is left out of its own centre bias."""
    sizes = pd.Series(images).groupby(folds).nunique()
    return len(sizes) > 0 and sizes.sum() - sizes.max() >= 2


def in_bits(nats: Floats) -> Floats:
    """Rounded, so that what float32 adds is never taken for a difference."""
    return np.asarray((nats / np.log(2)).round(5) + 0.0)


@dataclass(frozen=True)
class CentreBias:
    """Where people looked on one fold's training images."""

    total: Floats  # [C]: the sum of their questions' gaze
    mixture: Mixture

    def log_density(self, without: Floats | None = None) -> Rows:
        """[1, C]; or a row for each row of `without`, an image's gaze that is left out."""
        others = _remainder(self.total, without)
        return np.asarray(np.log(self.mixture.of(blur(others, self.mixture.blur), 1 / CELLS)))


def _remainder(total: Floats, parts: NDArray[Any] | None) -> Rows:
    """[n, C]: the total minus each part, as a density."""
    rest = total[None] if parts is None else (total - parts).clip(0)
    return np.asarray(rest / rest.sum(1, keepdims=True), np.float32)


@dataclass(frozen=True)
class Training:
    """The questions that one fold's fit reads, and their fit without any map."""

    questions: Questions
    gaze: Rows
    log_bias: Rows  # each without its own image
    beta: float


@dataclass(frozen=True)
class Gain:
    bits: Floats  # [N]; NaN where undefined
    calibrations: dict[int, Calibration]  # by fold

    def medians(self) -> dict[str, float]:
        """Over the folds, for the first map."""
        fits = [
            (one.blurs[0], one.offsets[0], one.exponents[0], one.exponents[-1])
            for one in self.calibrations.values()
        ]
        if not fits:
            return {}
        medians = np.median(fits, 0).round(3).tolist()
        names = "folds", "blur", "offset", "gamma", "beta"
        return dict(zip(names, [len(fits), *medians], strict=True))


class Information:
    """One study's gaze, against which any maps can be measured."""

    def __init__(self, gaze: GazeGrid, images: NDArray[Any]) -> None:
        self.gaze, self._count = gaze, len(images)
        self.images, self.folds = assign_folds(images)
        # Every image's first question comes before any image's second, for the widest choice.
        turns = pd.Series(self.images).groupby(self.images).cumcount().to_numpy()
        self._order = np.lexsort((self.images, turns))
        self._has_gaze = self._not_empty(gaze.pooled)
        self.biases: dict[int, CentreBias] = {}
        self._trainings: dict[bytes, dict[int, Training]] = {}
        if self._can_fit(np.flatnonzero(self._has_gaze)):
            self._fit_centre_biases()

    def usable(self, maps: Sequence[ReadRows]) -> Mask:
        """[N]: the questions that have gaze and none of whose `maps` is empty."""
        return np.asarray(np.all([self._has_gaze, *map(self._not_empty, maps)], axis=0))

    def gain(
        self, maps: Sequence[ReadRows], questions: Mask | None = None, alone: Sequence[Gain] = ()
    ) -> Gain:
        """Of one set of maps [N, H, W], or of several in one fit, given the gain of each `alone`.

        It is fitted and measured on `questions`, by default all that are `usable`.
        """
        rows = np.flatnonzero(self.usable(maps) if questions is None else questions)
        return self._gain(maps, rows, rows, alone)

    def swapped_gain(self, maps: ReadRows, pairs: Pairs) -> Gain:
        """Each question's mean over the other questions' maps that `pairs` gives it."""
        return self._gain([maps], pairs[0], pairs[1], ())

    def _gain(
        self,
        maps: Sequence[ReadRows],
        donors: Questions,
        receivers: Questions,
        alone: Sequence[Gain],
    ) -> Gain:
        if not (trainings := self.training(receivers)):
            return Gain(np.full(self._count, np.nan), {})
        # The fit takes one map a question, so that swapped maps get the same chance as its own.
        donor_of = np.zeros(self._count, np.intp)
        donor_of[receivers[::-1]] = donors[::-1]
        fitted = np.unique(np.concatenate([one.questions for one in trainings.values()]))
        blurred = [cache(partial(blur, mean_one(read, donor_of[fitted]))) for read in maps]
        nats = np.full(len(donors), np.nan)

        def fit_and_test(fold: int) -> Calibration:
            training, log_bias = trainings[fold], self.biases[fold].log_density()
            places = np.searchsorted(fitted, training.questions)
            calibration = calibrate(
                [partial(_rows_under, one, places) for one in blurred],
                training.log_bias,
                training.gaze,
                training.beta,
                [gain.calibrations[fold] for gain in alone],
            )
            tested = np.flatnonzero(self.folds[receivers] == fold)
            if not calibration.exponents[:-1].any():  # which is the fit without the maps
                nats[tested] = 0
                return calibration
            without = log_density([log_bias], [training.beta])
            for part in in_chunks(tested):
                given = [mean_one(read, donors[part]) for read in maps]
                added = calibration.log_density(given, log_bias) - without
                nats[part] = np.vecdot(self.gaze.pooled(receivers[part]), added)
            return calibration

        calibrations = each_fold(fit_and_test, trainings)
        return Gain(self.by_question(nats, receivers), calibrations)

    def by_question(self, nats: Floats, receivers: Questions) -> Floats:
        """[N]: each question's mean, in bits."""
        sums = np.bincount(receivers, nats, self._count)
        return in_bits(ratio(sums, np.bincount(receivers, None, self._count)))

    def density(self, maps: ReadRows, gain: Gain, question: int) -> Floats:
        """[GRID, GRID]: where `gain`'s calibration of `maps` expects this question's gaze."""
        fold = self.folds[question]
        given, log_bias = mean_one(maps, np.array([question])), self.biases[fold].log_density()
        return np.exp(gain.calibrations[fold].log_density([given], log_bias)).reshape(GRID, GRID)

    def ceiling(self) -> Floats:
        """[N]: the gain of the other viewers' gaze for each viewer's."""
        questions = np.flatnonzero(self.gaze.viewers > 1)
        trainings, nats = self.training(questions), np.full(self._count, np.nan)
        remembered = cache(self.gaze.seen_by_others)  # the folds share most fitted questions

        def fit_and_test(fold: int) -> None:
            training = trainings[fold]
            _, cells, weights = zip(*map(self.gaze.entries_of, training.questions), strict=True)
            biases = [row[at] for row, at in zip(training.log_bias, cells, strict=True)]
            mixture = fit_mixture(
                lambda sigma: np.concatenate([remembered(q, sigma) for q in training.questions]),
                np.exp(np.concatenate(biases)),
                np.concatenate(weights),
            )
            log_bias = self.biases[fold].log_density()
            bias, without = np.exp(log_bias[0]), log_density([log_bias], [training.beta])[0]
            for question in questions[self.folds[questions] == fold]:
                _, at, weight = self.gaze.entries_of(question)
                density = mixture.of(self.gaze.seen_by_others(question, mixture.blur), bias[at])
                nats[question] = weight @ (np.log(density) - without[at])

        each_fold(fit_and_test, trainings)
        return in_bits(nats)

    def _not_empty(self, maps: ReadRows) -> Mask:
        totals = [
            maps(part).reshape(len(part), -1).sum(1) for part in in_chunks(np.arange(self._count))
        ]
        return np.asarray(np.isfinite(found := np.concatenate(totals)) & (found > 0))

    def _can_fit(self, questions: Questions) -> bool:
        return can_fit(self.images[questions], self.folds[questions])

    def _fitted(self, questions: Questions) -> dict[int, Questions]:
        """For each fold that has some of `questions`, those of the other folds that it fits on."""
        ordered = self._order[np.isin(self._order, questions)]
        return {
            fold: np.sort(ordered[self.folds[ordered] != fold][:MAX_FITTED])
            for fold in np.unique(self.folds[ordered]).tolist()
        }

    def _gaze_by_image(self, fitted: dict[int, Questions]) -> Callable[[Questions], Floats]:
        """A function from some of these questions to all the gaze on the image of each."""
        wanted = np.unique(self.images[np.concatenate(list(fitted.values()))])
        sums = sum_by_group(self.gaze.pooled, self.images, wanted)
        return lambda questions: sums[np.searchsorted(wanted, self.images[questions])]

    def _fit_centre_biases(self) -> None:
        fitted = self._fitted(np.flatnonzero(self._has_gaze))
        by_image, folds = self._gaze_by_image(fitted), np.array(list(fitted))
        by_fold = sum_by_group(self.gaze.pooled, self.folds, folds)

        def fit(fold: int) -> CentreBias:
            total, gaze = by_fold[folds != fold].sum(0), self.gaze.pooled(fitted[fold])
            others, seen = _remainder(total, by_image(fitted[fold])), np.flatnonzero(gaze)
            mixture = fit_mixture(
                lambda sigma: blur(others, sigma).take(seen), 1 / CELLS, gaze.take(seen)
            )
            return CentreBias(total, mixture)

        self.biases = each_fold(fit, fitted)

    def training(self, questions: Questions) -> dict[int, Training]:
        """By fold, for maps of these questions; nothing if they are on too few images."""
        questions = np.unique(questions)
        if not self.biases or not self._can_fit(questions):
            return {}
        if (key := questions.tobytes()) not in self._trainings:
            fitted = self._fitted(questions)
            by_image = self._gaze_by_image(fitted)

            def fit(fold: int) -> Training:
                gaze = self.gaze.pooled(fitted[fold])
                log_bias = self.biases[fold].log_density(by_image(fitted[fold]))
                (beta,), _ = fit_exponents([log_bias], gaze, np.ones(1))
                return Training(fitted[fold], gaze, log_bias, beta)

            self._trainings[key] = each_fold(fit, fitted)
        return self._trainings[key]


@dataclass(frozen=True)
class Calibrated:
    """The model's maps, as they are usually measured. `Readout` has the same methods."""

    information: Information
    maps: ReadRows

    def usable(self) -> Mask:
        return self.information.usable([self.maps])

    def gain(self, questions: Mask) -> Gain:
        return self.information.gain([self.maps], questions)

    def swapped_gain(self, pairs: Pairs) -> Gain:
        return self.information.swapped_gain(self.maps, pairs)

    def beyond(self, other: ReadRows, questions: Mask, ours: Gain, theirs: Gain) -> Floats:
        """What they add to the `other` maps, given the gain of each alone."""
        both = self.information.gain([self.maps, other], questions, [ours, theirs])
        return np.asarray(both.bits - theirs.bits)


def mean_one(maps: ReadRows, questions: Questions) -> Rows:
    return on_grid(maps(questions)) * np.float32(CELLS)


def _rows_under(blurred: Callable[[float], Rows], rows: Questions, sigma: float) -> Rows:
    return blurred(sigma)[rows]


def each_fold[T](work: Callable[[int], T], folds: dict[int, Any]) -> dict[int, T]:
    names, found = list(folds), dict[int, T]()
    in_blocks(lambda part: found.update({fold: work(fold) for fold in names[part]}), len(names), 1)
    return {fold: found[fold] for fold in names}
