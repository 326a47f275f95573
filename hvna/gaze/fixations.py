"""Fixations to maps: pooled, and sliced by viewer, by their answers and by second."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.params import ResizeParams
from hvna.maps.paint import Floats, gaussian_profiles, masses, paint
from hvna.maps.parallel import in_blocks
from hvna.maps.resize import resize_matrix
from hvna.maps.store import Slices

_SECONDS = np.array(["0-1", "1-2", "2-3", "3+"])


def fixation_maps(
    fixations: pd.DataFrame,
    sigmas: Floats,
    question_ids: Sequence[str],
    size: int,
    scored: ResizeParams,
) -> tuple[NDArray[np.float32], Slices]:
    """[N, size, size]: each viewer's blurred fixations scaled to sum 1, then averaged.

    `x`, `y` and `sigmas` [T, 2] are fractions of the image. Each Gaussian's peak is its fixation's
    `duration`, or 1 where there are none.
    """
    owners = pd.Index(question_ids).get_indexer(pd.Index(fixations["question_id"]))
    order = np.argsort(owners, kind="stable")
    owners, sigmas, fixations = owners[order], sigmas[order], fixations.iloc[order]
    centres = fixations[["x", "y"]].to_numpy(np.float64)
    weights = np.broadcast_to(fixations.get("duration", 1.0), len(owners)) * sigmas.prod(1)
    viewings = fixations.groupby(["question_id", "viewer"]).ngroup().to_numpy()
    inside = masses(gaussian_profiles(centres, sigmas, 1))  # less than 1 near the image's edge

    def heights(rows: NDArray[np.intp], targets: NDArray[np.intp]) -> Floats:
        """Of these fixations, so that the viewers of each target map weigh the same."""
        keys = targets * len(owners) + viewings[rows]
        _, first, shares = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(shares, (weights * inside)[rows])
        return np.asarray(weights[rows] / totals[shares] / np.bincount(targets[first])[targets])

    pooled = np.zeros((len(question_ids), size, size), np.float32)
    pooled_heights = heights(np.arange(len(owners)), owners)
    # Resizing is separable too, so slices are painted from resized profiles.
    shrink = resize_matrix(size, scored.size, scored.method).T
    small = np.empty((len(owners), 2, scored.size))

    def paint_block(rows: slice) -> None:
        part = slice(*np.searchsorted(owners, [rows.start, rows.stop]))
        profiles = gaussian_profiles(centres[part], sigmas[part], size)
        paint(pooled[rows], owners[part] - rows.start, profiles, pooled_heights[part])
        small[part] = (profiles.reshape(-1, size) @ shrink).reshape(-1, 2, scored.size)

    in_blocks(paint_block, len(pooled), 16)

    slices = []
    for by, groups in _groupings(fixations).items():
        codes, names = pd.factorize(groups, sort=True)
        rows = np.flatnonzero(codes >= 0)
        rows = rows[np.lexsort((codes[rows], owners[rows]))]
        keys, targets = np.unique(owners[rows] * len(names) + codes[rows], return_inverse=True)
        values = np.zeros((len(keys), scored.size, scored.size), np.float32)
        paint(values, targets, small[rows], heights(rows, targets))
        questions, members = np.divmod(keys, len(names))
        slices.append(Slices.of(np.array(question_ids)[questions], by, names[members], values))
    return pooled, Slices.join(slices)


def _groupings(fixations: pd.DataFrame) -> "dict[str, pd.Series[str]]":
    """Each fixation's group, or NA, under each way of slicing that the data allows."""
    groupings = {"viewer": fixations["viewer"]}
    if "correct" in fixations:
        groupings["viewer_answer"] = fixations["correct"].map({True: "right", False: "wrong"})
    if "start" in fixations:
        # From each viewing's first fixation, since exports often count from the recording's start.
        first = fixations.groupby(["question_id", "viewer"])["start"].transform("min")
        seconds = ((fixations["start"] - first) // 1000).clip(upper=len(_SECONDS) - 1)
        groupings["second"] = seconds.map(dict(enumerate(_SECONDS.tolist())))
    return {by: groups for by, groups in groupings.items() if groups.notna().any()}
