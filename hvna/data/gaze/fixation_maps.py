"""From fixations on their images to maps: pooled, and by viewer, answer and second."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.data.questions import places_of
from hvna.maps.parallel import in_blocks
from hvna.maps.render import Floats, gaussian_profiles, masses, render
from hvna.maps.resize import resize_matrix
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import MapArray, MapStack, Slices, SliceStack

Places = NDArray[np.intp]

_SECONDS = np.array(["0-1", "1-2", "2-3", "3+"])
_FIXATIONS_AT_ONCE = 40_000
_CELLS_AT_ONCE = 2**22  # of their maps


def fixation_maps(
    fixations: pd.DataFrame,
    sigmas_of: Callable[[Places], Floats],
    question_ids: Sequence[str],
    size: int,
    scored: ResizeSettings,
) -> tuple[MapArray, Slices | None]:
    """[N, size, size]: each viewer's blurred fixations scaled to sum 1, then averaged.

    `x` and `y` are fractions of the image, as are the sigmas [n, 2] that `sigmas_of` gives for any
    rows. Each Gaussian's peak is its fixation's `duration`, or 1 where there are none.
    """
    owners = places_of(fixations["question_id"], question_ids).astype(np.int32)
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners, None, len(question_ids))
    del owners  # a study may have ten million fixations
    ends = counts.cumsum()
    loads = ends / _FIXATIONS_AT_ONCE + np.arange(len(ends)) * size**2 / _CELLS_AT_ONCE
    pooled, slices = MapStack(size), SliceStack(scored.size)
    for block in np.split(np.arange(len(ends)), 1 + np.flatnonzero(np.diff(loads.astype(int)))):
        rows = order[ends[block[0]] - counts[block[0]] : ends[block[-1]]]
        names = np.array([question_ids[place] for place in block.tolist()])
        some = fixations.iloc[rows].assign(question_id=np.arange(len(block)).repeat(counts[block]))
        pooled.add(_render_questions(some, sigmas_of(rows), names, size, scored, slices))
    return pooled.finish(), slices.finish()


def _render_questions(
    fixations: pd.DataFrame,
    sigmas: Floats,
    question_ids: NDArray[np.str_],
    size: int,
    scored: ResizeSettings,
    slices: SliceStack,
) -> Floats:
    """Their pooled maps; their `slices` are added. `question_id` is a place here, ascending."""
    owners, centres = fixations["question_id"].to_numpy(), fixations[["x", "y"]].to_numpy(float)
    weights = np.broadcast_to(fixations.get("duration", 1.0), len(owners)) * sigmas.prod(1)
    viewings = fixations.groupby(["question_id", "viewer"]).ngroup().to_numpy()
    inside = masses(gaussian_profiles(centres, sigmas, 1))  # less than 1 near the image's edge

    def heights(rows: Places, targets: Places) -> Floats:
        """Of these fixations, so that the viewers of each target map weigh the same."""
        keys = targets * len(owners) + viewings[rows]
        _, first, shares = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(shares, (weights * inside)[rows])
        return np.asarray(weights[rows] / totals[shares] / np.bincount(targets[first])[targets])

    pooled, small = _render_pooled(
        centres,
        sigmas,
        heights(np.arange(len(owners)), owners),
        owners,
        len(question_ids),
        size,
        scored,
    )
    for by, groups in _groupings(fixations).items():
        codes, names = pd.factorize(groups, sort=True)
        rows = np.flatnonzero(codes >= 0)
        rows = rows[np.lexsort((codes[rows], owners[rows]))]
        keys, targets = np.unique(owners[rows] * len(names) + codes[rows], return_inverse=True)
        values = np.zeros((len(keys), scored.size, scored.size), np.float32)
        render(values, targets, small[rows], heights(rows, targets))
        questions, members = np.divmod(keys, len(names))
        slices.add(question_ids[questions], by, names[members], values)
    return pooled


def _render_pooled(
    centres: Floats,
    sigmas: Floats,
    heights: Floats,
    owners: Places,
    count: int,
    size: int,
    scored: ResizeSettings,
) -> tuple[Floats, Floats]:
    """The `count` maps, and each fixation's profiles resized: resizing is separable too."""
    pooled, small = np.zeros((count, size, size)), np.empty((len(owners), 2, scored.size))
    shrink = resize_matrix(size, scored.size, scored.method).T

    def add(part: slice) -> None:
        profiles, places = _distinct_profiles(centres[part], sigmas[part], size)
        small[part] = (profiles @ shrink)[places]

        def render_block(maps: slice) -> None:
            rows = slice(*np.searchsorted(owners[part], [maps.start, maps.stop]))
            more, targets = np.empty_like(pooled[maps]), owners[part][rows] - maps.start
            render(more, targets, profiles[places[rows]], heights[part][rows])
            pooled[maps] += more

        in_blocks(render_block, count, 4)

    for start in range(0, len(owners), 2 * _FIXATIONS_AT_ONCE):  # one question may have millions
        add(slice(start, start + 2 * _FIXATIONS_AT_ONCE))
    return pooled, small


def _distinct_profiles(centres: Floats, sigmas: Floats, size: int) -> tuple[Floats, Places]:
    """[n, size], and each fixation's two [T, 2]. Trackers round, so that positions repeat."""
    places, pairs = pd.factorize((centres + 1j * sigmas).ravel())
    profiles = np.empty((len(pairs), 1, size))

    def compute(rows: slice) -> None:
        profiles[rows] = gaussian_profiles(pairs.real[rows, None], pairs.imag[rows, None], size)

    in_blocks(compute, len(pairs), 1024)
    return profiles[:, 0], places.reshape(-1, 2)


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
