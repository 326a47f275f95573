"""Fixations to maps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.maps.paint import Floats, gaussian_profiles, masses, paint
from hvna.maps.parallel import in_blocks


def fixation_maps(
    fixations: pd.DataFrame, sigmas: Floats, question_ids: Sequence[str], size: int
) -> NDArray[np.float32]:
    """[N, S, S]: each viewer's blurred fixations scaled to sum 1, then averaged.

    `x`, `y` and `sigmas` [T, 2] are fractions of the image. Each Gaussian's peak is its fixation's
    `duration`, or 1 where there are none.
    """
    maps = np.zeros((len(question_ids), size, size), np.float32)
    owners = pd.Index(question_ids).get_indexer(pd.Index(fixations["question_id"]))
    order = np.argsort(owners, kind="stable")
    owners, sigmas, fixations = owners[order], sigmas[order], fixations.iloc[order]
    centres = fixations[["x", "y"]].to_numpy(np.float64)
    weights = np.broadcast_to(fixations.get("duration", 1.0), len(owners)) * sigmas.prod(1)
    viewings = fixations.groupby(["question_id", "viewer"]).ngroup().to_numpy()

    # A Gaussian near the edge keeps only part of its mass inside the image.
    inside = masses(gaussian_profiles(centres, sigmas, 1))
    viewers = np.bincount(owners[np.unique(viewings, return_index=True)[1]])
    heights = weights / np.bincount(viewings, weights * inside)[viewings] / viewers[owners]

    def paint_block(rows: slice) -> None:
        part = slice(*np.searchsorted(owners, [rows.start, rows.stop]))
        profiles = gaussian_profiles(centres[part], sigmas[part], size)
        paint(maps[rows], owners[part] - rows.start, profiles, heights[part])

    in_blocks(paint_block, len(maps), 8)
    return maps
