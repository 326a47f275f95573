"""Fixations as they were recorded, whose maps need each image's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.params import ResizeParams
from hvna.core.preset import GazeSettings
from hvna.core.store import Notes
from hvna.datasets.images import Size
from hvna.gaze.fixations import fixation_maps
from hvna.gaze.frames import DEFAULT_BLUR, blur_of, place, refuse_wrong_frame
from hvna.gaze.source import Files, Gaze
from hvna.maps.store import Maps

_KEPT = ("question_id", "viewer", "x", "y", "duration", "start", "correct")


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

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeParams) -> Gaze:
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
        notes: Notes = self._blur() | {
            "weighted_by_duration": "duration" in rows,
            "simulated": self.simulated,
            "read": self.files.notes(self.rows, sizes),
        }
        unplaced = rows["on_screen"] & rows.reindex(columns=["left"])["left"].isna()
        if unplaced.any() and not (self.settings.shown or self.settings.units):
            notes["read"]["taken_to_fill_screen"] = True
        words = self.words
        if words is not None:  # reading with no fixations stays, to be counted
            words = words[~words["question_id"].isin(set(self.question_ids) - sizes.keys())]
        return Gaze(Maps(list(sizes), values, notes), fixations, left_out, words, slices)

    def _blur(self) -> Notes:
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
