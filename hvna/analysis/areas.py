"""How much attention falls in a question's areas of interest, for model, people and centre bias."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.gaze_grid import rows_of
from hvna.analysis.information import Information
from hvna.data.areas import CORNERS
from hvna.maps.store import GRID, ReadRows
from hvna.metrics import AREA_SHARE, POINTING
from hvna.metrics.maps import Floats


def is_inside(points: Floats, boxes: Floats) -> NDArray[np.bool_]:
    """[n]: whether each of the points [n, 2] is in any of the boxes, or on its edge."""
    within = (points[:, None] >= boxes[:, :2] - 1e-9) & (points[:, None] <= boxes[:, 2:] + 1e-9)
    return np.asarray(within.all(2).any(1))


def _middles(edges: list[Floats]) -> Floats:
    """[rows * columns, 2]: of the cells between these edges across and down."""
    across, down = ((one[1:] + one[:-1]) / 2 for one in edges)
    return np.stack(np.meshgrid(across, down), -1).reshape(-1, 2)


def covered(boxes: Floats, size: int) -> Floats:
    """[size, size]: the share of each cell that the boxes cover. An overlap counts once."""
    grid = np.linspace(0, 1, size + 1)
    edges = [np.unique(boxes[:, axis::2]) for axis in (0, 1)]
    across, down = (np.diff(grid.clip(one[:-1, None], one[1:, None])) * size for one in edges)
    return np.asarray(
        down.T @ is_inside(_middles(edges), boxes).reshape(len(down), len(across)) @ across
    )


def _score(values: NDArray[np.floating], boxes: Floats) -> tuple[float, float]:
    """The map's share in the boxes, and the share of its highest cells whose middle is in one."""
    if not values.any():
        return np.nan, np.nan
    middles = _middles([np.linspace(0, 1, len(values) + 1)] * 2)
    peaks = middles[values.ravel() >= (1 - 1e-6) * values.max()]
    share = (values * covered(boxes, len(values))).sum() / values.sum(dtype=np.float64)
    return float(share), float(is_inside(peaks, boxes).mean())


def score_areas(
    areas: pd.DataFrame,
    questions: pd.DataFrame,
    machine: ReadRows,
    human: ReadRows,
    fixations: pd.DataFrame | None,
    information: Information,
) -> dict[str, pd.DataFrame]:
    """The blocks `image`, `people` and `centre_bias`."""
    scores = np.full((3, len(questions), 2), np.nan)
    corners = areas[CORNERS].to_numpy()
    biases = {
        fold: np.exp(one.log_density()).reshape(GRID, GRID)
        for fold, one in information.biases.items()
    }
    if fixations is not None:
        points, seen = fixations[["x", "y"]].to_numpy(), _grouped(rows_of(fixations, questions))
    for row, rows in _grouped(rows_of(areas, questions)).items():
        bias = biases.get(information.folds[row], np.zeros((1, 1)))
        maps = machine(slice(row, row + 1))[0], human(slice(row, row + 1))[0], bias
        scores[:, row] = [_score(values, corners[rows]) for values in maps]
        if fixations is not None and row in seen:  # which the blur would carry out of a small box
            scores[1, row, 0] = is_inside(points[seen[row]], corners[rows]).mean()
    scores[:, np.isnan(scores[:2]).any((0, 2))] = np.nan
    tables = (pd.DataFrame(one, columns=[AREA_SHARE.name, POINTING.name]) for one in scores)
    return dict(zip(("image", "people", "centre_bias"), tables, strict=True))


def _grouped(owners: NDArray[np.intp]) -> dict[int, NDArray[np.intp]]:
    order = np.argsort(owners, kind="stable")
    distinct, starts = np.unique(owners[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
