"""Gaze and maps on the grid where information is measured."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hvna.analysis.calibration import Rows, blur_at
from hvna.data.questions import places_of
from hvna.maps.resize import resize
from hvna.maps.store import GRID, MapArray, ReadRows, Slices

CELLS = GRID * GRID


def on_grid(maps: NDArray[Any]) -> Rows:
    """[n, H, W] to [n, C], each summing to 1. An empty or broken map is all zero."""
    if maps.shape[1:] != (GRID, GRID):
        maps = resize(maps, GRID)
    rows = maps.reshape(len(maps), CELLS)
    totals = rows.sum(1, np.float64, keepdims=True)
    usable = np.isfinite(totals) & (totals > 0)
    return np.asarray(np.divide(rows, totals, out=np.zeros(rows.shape, np.float32), where=usable))


def cells_of(points: NDArray[np.float64], size: int) -> NDArray[np.int32]:
    """The cell of each point [T, 2], given as fractions of the image, in a square of `size`."""
    columns, rows = (np.minimum((axis * size).astype(np.int32), size - 1) for axis in points.T)
    return np.asarray(rows * size + columns)


@dataclass(frozen=True)
class GazeGrid:
    """Each question's gaze and, where they are known, its viewings: one viewer's part of it."""

    pooled: ReadRows  # [n, C], each summing to 1 or all zero
    viewings: csr_array  # [V, C]; a question's viewings are adjacent, and together sum to 1
    bounds: NDArray[np.intp]  # [N + 1]: where each question's viewings start

    @classmethod
    def of_fixations(
        cls, points: NDArray[np.float64], owners: NDArray[np.intp], viewers: Any, count: int
    ) -> Self:
        """Each fixation counts once. `owners` [T] are the rows of their questions."""
        cells = cells_of(points, GRID)
        weights = (1 / np.bincount(owners).clip(1)).astype(np.float32)[owners]
        pooled = csr_array((weights, (owners.astype(np.int32), cells)), (count, CELLS))
        codes, names = pd.factorize(viewers, sort=True)
        codes += owners * len(names)
        viewing = (keys := np.sort(pd.unique(codes))).searchsorted(codes).astype(np.int32)
        return cls(
            lambda rows: pooled[rows].toarray(),
            csr_array((weights, (viewing, cells)), (len(keys), CELLS)),
            np.searchsorted(keys // len(names), np.arange(count + 1)),
        )

    @classmethod
    def of_maps(
        cls,
        human: ReadRows,
        count: int,
        viewer_maps: MapArray | None = None,
        owners: NDArray[np.intp] | None = None,
    ) -> Self:
        """Each of a question's `viewer_maps` [V, H, W] weighs the same."""
        viewings: Any  # SciPy's types cannot tell that it has two dimensions
        viewings, bounds = csr_array((0, CELLS)), np.zeros(count + 1, np.intp)
        if viewer_maps is not None and owners is not None:
            order = np.argsort(owners, kind="stable")
            shares = (1 / np.bincount(owners)[owners[order], None]).astype(np.float32)
            viewings = csr_array(on_grid(viewer_maps[order]) * shares)
            bounds = np.searchsorted(owners[order], np.arange(count + 1))
        return cls(lambda rows: on_grid(human(rows)), viewings, bounds)

    def of_questions(self, rows: NDArray[np.intp]) -> Self:
        """The pooled gaze of these questions alone."""
        return type(self).of_maps(
            lambda some: self.pooled(rows[some]).reshape(-1, GRID, GRID), len(rows)
        )

    @property
    def viewers(self) -> NDArray[np.intp]:
        """[N]: each question's number of viewers; 0 where that is unknown."""
        return np.diff(self.bounds)

    def entries_of(self, question: int) -> tuple[NDArray[np.intp], NDArray[Any], Rows]:
        """For each cell that one of the question's viewers looked at: who, where and how much."""
        ends = self.viewings.indptr[self.bounds[question] : self.bounds[question + 1] + 1]
        entries = slice(ends[0], ends[-1])
        viewers = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        return viewers, self.viewings.indices[entries], self.viewings.data[entries]

    def seen_by_others(self, question: int, sigma: float) -> Rows:
        """At each of `entries_of`, the blurred density of the question's other viewers."""
        viewers, cells, weights = self.entries_of(question)
        viewings = np.zeros((viewers[-1] + 1, CELLS), np.float32)
        viewings[viewers, cells] = weights
        others = np.subtract(viewings.sum(0), viewings, out=viewings)
        return np.asarray(blur_at(others, sigma, viewers, cells) / others.sum(1)[viewers])


def rows_of(table: pd.DataFrame, questions: pd.DataFrame) -> NDArray[np.intp]:
    """The place among `questions` of each row's question."""
    return places_of(table["question_id"], questions["question_id"])


def gaze_grid(
    questions: pd.DataFrame,
    human: ReadRows,
    fixations: pd.DataFrame | None = None,
    viewer_maps: Slices | None = None,
) -> GazeGrid:
    """From the fixations if there are any, and else from the maps."""
    if fixations is not None:
        points, owners = fixations[["x", "y"]].to_numpy(), rows_of(fixations, questions)
        return GazeGrid.of_fixations(points, owners, fixations["viewer"], len(questions))
    if viewer_maps is None:
        return GazeGrid.of_maps(human, len(questions))
    owners = rows_of(viewer_maps.labels, questions)
    return GazeGrid.of_maps(human, len(questions), viewer_maps.values, owners)
