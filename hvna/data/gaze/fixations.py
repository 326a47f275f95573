"""Fixations as they were recorded, and from them those that lie on their images."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from hvna.data.gaze.fixation_maps import fixation_maps
from hvna.data.gaze.frames import (
    DEFAULT_BLUR,
    blur_of,
    combinations,
    find_frames,
    refuse_wrong_frame,
)
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Files, Gaze
from hvna.data.images import Size
from hvna.io import InputError, some
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps
from hvna.store import Metadata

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

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        if unknown := [question_id for question_id, known in sizes.items() if known is None]:
            raise InputError(
                f"{self.path} is in pixels, but the image of question {some(unknown)} was not "
                "found, so its size is unknown. Add it to the images folder."
            )
        rows, incomplete = self._complete_rows(sizes)
        frames = find_frames(rows, sizes, self.settings)
        points = frames.place(rows)
        kept = ((points >= 0) & (points <= 1)).all(1)
        if self.settings.check_frame:
            refuse_wrong_frame(rows, points, frames, self.settings, self.path)
        if not kept.any():
            raise InputError(f"{self.path}: no fixation lies on its image. See docs/custom.md.")
        unplaced = (rows["on_screen"] & rows.reindex(columns=["left"])["left"].isna()).any()
        sigmas = blur_of(self.settings, frames, self.path)
        frame_of = frames.of_row.astype(np.min_scalar_type(len(sigmas)))[kept]
        columns = {name: rows[name].array for name in _KEPT if name in rows}
        columns |= {"x": points[:, 0], "y": points[:, 1]}
        del rows, points, frames  # and each column in turn, so that no second copy is held
        fixations = pd.DataFrame(
            {name: columns.pop(name)[kept] for name in list(columns)}, copy=False
        )
        values, slices = fixation_maps(
            fixations, lambda some: sigmas[frame_of[some]], list(sizes), size, scored
        )
        left_out = {
            **self.left_out,
            **self.files.left_out,
            "fixations_incomplete": incomplete,
            "fixations_off_image": int((~kept).sum()),
        }
        metadata: Metadata = self._blur() | {
            "weighted_by_duration": "duration" in fixations,
            "simulated": self.simulated,
            "read": self.files.metadata(self.rows, sizes),
        }
        if unplaced and not (self.settings.shown or self.settings.units):
            metadata["read"]["taken_to_fill_screen"] = True
        words = self.words
        if words is not None:  # reading with no fixations stays, to be counted
            words = words[~words["question_id"].isin(set(self.question_ids) - sizes.keys())]
        return Gaze(Maps(list(sizes), values, metadata), fixations, left_out, words, slices)

    def _complete_rows(self, question_ids: Collection[str]) -> tuple[pd.DataFrame, int]:
        """These questions' fixations that can be used, and the number of their others."""
        rows = self.rows
        asked = rows["question_id"].isin(list(question_ids))
        # Trackers write exactly (0, 0) when they lose the eye.
        is_lost = (rows["x"] == 0) & (rows["y"] == 0) & (rows["origin"] != "centre")
        complete = asked & rows["x"].notna() & rows["y"].notna() & ~is_lost
        complete &= rows.get("duration", 1) > 0
        if not complete.any():
            raise InputError(f"{self.path}: no fixation has a position and a duration above 0.")
        rows = (rows if complete.all() else rows[complete]).reset_index(drop=True)
        return _with_recordings_joined(rows), int((asked & ~complete).sum())

    def _blur(self) -> Metadata:
        if self.settings.blur_degrees:
            return self.settings.model_dump(include={"blur_degrees", "pixels_per_degree"})
        return {"blur": self.settings.blur or DEFAULT_BLUR}


def _with_recordings_joined(rows: pd.DataFrame) -> pd.DataFrame:
    """A viewer's question may be in two files only as two recordings that the tracker named."""
    keys = ["question_id", "viewer", *["recording"] * ("recording" in rows)]
    viewings = rows[[*keys, "file"]].iloc[combinations(rows[[*keys, "file"]])[1]]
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
