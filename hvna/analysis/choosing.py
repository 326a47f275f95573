"""Choosing among ways to read a model on half of the images, and reporting on the other half."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.gaze_grid import GazeGrid
from hvna.analysis.information import Information
from hvna.analysis.statistics import estimate
from hvna.data.questions import shuffled_by_name
from hvna.metrics import INFORMATION_GAIN
from hvna.metrics.maps import Floats


def choosing_half(images: NDArray[Any]) -> NDArray[np.bool_]:
    """[N]: the questions on the half of the images that chooses."""
    return np.asarray(pd.Index(images).isin(shuffled_by_name(images, "sweep")[::2]))


class Halves:
    """The choosing half is calibrated on its own, so the other's gaze never sways a choice."""

    def __init__(self, gaze: GazeGrid, images: NDArray[Any]) -> None:
        self._rows = np.flatnonzero(choosing_half(images))
        self._whole = Information(gaze, images)
        self._half = Information(gaze.of_questions(self._rows), images[self._rows])

    def gains(self, maps: NDArray[np.float32]) -> Floats:
        """[N]: each question's information gain."""
        bits = self._whole.gain([maps.__getitem__]).bits
        bits[self._rows] = self._half.gain([maps[self._rows].__getitem__]).bits
        return bits


def pick_head(sweep: pd.DataFrame, images: NDArray[Any]) -> pd.DataFrame:
    """`sweep` has each question's information gain for each head. The best is chosen on one half
    of the images and reported on the other, so that the choice cannot flatter its score."""
    choosing = choosing_half(images)
    if sweep[choosing].isna().all(axis=None) or sweep[~choosing].isna().all(axis=None):
        return pd.DataFrame()
    table = estimate(sweep[~choosing], images[~choosing], INFORMATION_GAIN)
    table.insert(0, "choosing_half", sweep[choosing].mean())
    return table.assign(chosen=np.arange(len(table)) == table["choosing_half"].argmax())
