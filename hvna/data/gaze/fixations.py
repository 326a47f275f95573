"""From fixations as they were recorded to maps: pooled, and by viewer, answer and second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.data.gaze.frames import DEFAULT_BLUR, blur_of, place, refuse_wrong_frame
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Files, Gaze
from hvna.data.images import Size
from hvna.io import InputError, some
from hvna.maps.parallel import in_blocks
from hvna.maps.render import Floats, gaussian_profiles, masses, render
from hvna.maps.resize import resize_matrix
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps, Slices
from hvna.store import Metadata

_KEPT = ("question_id", "viewer", "x", "y", "duration", "start", "correct")

_SECONDS = np.array(["0-1", "1-2", "2-3", "3+"])


@dataclass
class PixelFixations:
    path: Path
    question_ids: list[str]
    # question_id, viewer, x, y[, duration, start, correct], their file, and their frame's columns
    rows: pd.DataFrame
    settings: GazeSettings
    files: Files
    left_out: Mapping[str, int] = field(default_factory=dict)
    simulated: bool = False
    words: pd.DataFrame | None = None
    in_pixels: bool = True

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        if unknown := [question_id for question_id, known in sizes.items() if known is None]:
            raise InputError(
                f"{self.path} is in pixels, but the image of question {some(unknown)} was not "
                "found, so its size is unknown. Add it to the images folder."
            )
        asked = self.rows[self.rows["question_id"].isin(list(sizes))]
        given = asked[["x", "y"]].to_numpy()
        # Trackers write exactly (0, 0) when they lose the eye.
        is_lost = ~given.any(1) & (asked["origin"] != "centre").to_numpy()
        complete = ~np.isnan(given).any(1) & ~is_lost & np.asarray(asked.get("duration", 1) > 0)
        rows = _with_recordings_joined(asked[complete].reset_index(drop=True))
        if rows.empty:
            raise InputError(f"{self.path}: no fixation has a position and a duration above 0.")
        places = pd.Index(list(sizes)).get_indexer(pd.Index(rows["question_id"]))
        own = np.array(list(sizes.values()), np.float64)[places]  # [T, 2]
        points, shown = place(rows, own, self.settings)
        kept = ((points >= 0) & (points <= 1)).all(1)
        if self.settings.check_frame:
            refuse_wrong_frame(rows, points, own, self.settings, self.path)
        if not kept.any():
            raise InputError(f"{self.path}: no fixation lies on its image. See docs/custom.md.")
        sigmas = blur_of(self.settings, own, shown, self.path)[kept]
        columns = [column for column in _KEPT if column in rows]
        fixations = rows[columns].assign(x=points[:, 0], y=points[:, 1])
        fixations = fixations.iloc[np.flatnonzero(kept)]
        values, slices = fixation_maps(fixations, sigmas, list(sizes), size, scored)
        left_out = {
            **self.left_out,
            **self.files.left_out,
            "fixations_incomplete": int((~complete).sum()),
            "fixations_off_image": int((~kept).sum()),
        }
        metadata: Metadata = self._blur() | {
            "weighted_by_duration": "duration" in rows,
            "simulated": self.simulated,
            "read": self.files.metadata(self.rows, sizes),
        }
        unplaced = rows["on_screen"] & rows.reindex(columns=["left"])["left"].isna()
        if unplaced.any() and not (self.settings.shown or self.settings.units):
            metadata["read"]["taken_to_fill_screen"] = True
        words = self.words
        if words is not None:  # reading with no fixations stays, to be counted
            words = words[~words["question_id"].isin(set(self.question_ids) - sizes.keys())]
        return Gaze(Maps(list(sizes), values, metadata), fixations, left_out, words, slices)

    def _blur(self) -> Metadata:
        if self.settings.blur_degrees:
            return self.settings.model_dump(include={"blur_degrees", "pixels_per_degree"})
        return {"blur": self.settings.blur or DEFAULT_BLUR}


def _with_recordings_joined(rows: pd.DataFrame) -> pd.DataFrame:
    """A viewer's question may be in two files only as two recordings that the tracker named."""
    keys = ["question_id", "viewer", *["recording"] * ("recording" in rows)]
    viewings = rows[[*keys, "file"]].drop_duplicates()
    repeated = viewings[viewings.duplicated(keys, keep=False)].sort_values(keys, kind="stable")
    if len(repeated):
        first, second = repeated.iloc[0], repeated.iloc[1]
        raise InputError(
            f"{first['file']} and {second['file']} both have viewer {first['viewer']} on question "
            f"{first['question_id']}. If one is a copy, remove it. If they are two people, name "
            "them apart, or take the viewer from the files' names with gaze.files. If one person "
            "saw it twice, put both in one table."
        )
    if "recording" in rows and "start" in rows:  # each recording has a clock of its own
        rows["start"] -= rows.groupby(keys, dropna=False)["start"].transform("min")
    return rows


def fixation_maps(
    fixations: pd.DataFrame,
    sigmas: Floats,
    question_ids: Sequence[str],
    size: int,
    scored: ResizeSettings,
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
    # Resizing is separable too, so slices are rendered from resized profiles.
    shrink = resize_matrix(size, scored.size, scored.method).T
    small = np.empty((len(owners), 2, scored.size))

    def render_block(rows: slice) -> None:
        part = slice(*np.searchsorted(owners, [rows.start, rows.stop]))
        profiles = gaussian_profiles(centres[part], sigmas[part], size)
        render(pooled[rows], owners[part] - rows.start, profiles, pooled_heights[part])
        small[part] = (profiles.reshape(-1, size) @ shrink).reshape(-1, 2, scored.size)

    in_blocks(render_block, len(pooled), 16)

    slices = []
    for by, groups in _groupings(fixations).items():
        codes, names = pd.factorize(groups, sort=True)
        rows = np.flatnonzero(codes >= 0)
        rows = rows[np.lexsort((codes[rows], owners[rows]))]
        keys, targets = np.unique(owners[rows] * len(names) + codes[rows], return_inverse=True)
        values = np.zeros((len(keys), scored.size, scored.size), np.float32)
        render(values, targets, small[rows], heights(rows, targets))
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
