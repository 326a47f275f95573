"""Maps that know less than the model: the baselines under its scores."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.maps.store import ReadRows, sum_by_group

# Two rows of question numbers: a map of the first is scored against the gaze of the second.
Pairs = NDArray[np.intp]

_CENTRE_SIGMA = 0.25  # of each side
_SWAPS = 5  # maps that each question gets from others, at most


def centre_map(size: int) -> NDArray[np.float64]:
    """[S, S]: a Gaussian that knows neither image nor question, taken at the cell centres."""
    offsets = (np.arange(size) + 0.5 - size / 2) / size
    profile = np.exp(-0.5 * (offsets / _CENTRE_SIGMA) ** 2)
    return np.outer(profile, profile)


def gaze_on_other_images(human: ReadRows, images: NDArray[Any]) -> ReadRows:
    """For each question, the sum of the human maps of the questions on every other image."""
    groups, names = pd.factorize(images)
    total = sum_by_group(human, np.zeros_like(groups), np.zeros(1, np.intp))

    def read(rows: slice | NDArray[np.intp]) -> NDArray[np.float32]:
        wanted, places = np.unique(groups[rows], return_inverse=True)
        others = (total - sum_by_group(human, groups, wanted)).clip(0) * (len(names) > 1)
        return np.asarray(others.astype(np.float32)[places])

    return read


def swap_between_images(images: NDArray[Any]) -> Pairs:
    """Each round is a permutation, so that the swapped maps are just the model's own, moved."""
    codes, names = pd.factorize(images, sort=True)
    count, largest, rng = len(codes), np.bincount(codes).max(), np.random.default_rng(0)
    rounds = []
    for _ in range(_SWAPS):
        # With each image's questions side by side, a long enough shift leaves every image.
        order = np.lexsort((rng.random(count), rng.permutation(len(names))[codes]))
        shift = rng.integers(largest, max(largest, count - largest), endpoint=True)
        rounds.append([np.roll(order, shift), order])
    pairs = np.concatenate(rounds, axis=1)
    return pairs[:, codes[pairs[0]] != codes[pairs[1]]]


def letters_of(text: str) -> str:
    """What two spellings must share to be the same text: no case, spaces or punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def swap_within_wordings(images: NDArray[Any], wordings: "pd.Series[str]") -> Pairs:
    """Only the image changes, so a model that looks left whenever it reads "left" gains nothing."""
    same = wordings.map(letters_of)
    groups = (np.asarray(rows) for rows in same.groupby(same).indices.values() if len(rows) > 1)
    pairs = [rows[swap_between_images(images[rows])] for rows in groups]
    return np.concatenate([np.empty((2, 0), np.intp), *pairs], axis=1)


def swap_within_images(images: NDArray[Any]) -> Pairs:
    """A calibration is fitted on each question's first pair, so that is not always the next one."""
    pairs = [
        (rows[(place + shift) % len(rows)], row)
        for rows in pd.Series(images).groupby(images).indices.values()
        for place, row in enumerate(rows)
        for shift in np.roll(np.arange(1, min(len(rows), 1 + _SWAPS)), row).tolist()
    ]
    return np.array(pairs, np.intp).reshape(-1, 2).T
