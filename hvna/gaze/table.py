"""A user's table of fixations: `question_id, viewer, x, y[, duration, start, correct]`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hvna.core.errors import InputError, some
from hvna.core.files import find_file
from hvna.core.params import GazeSettings
from hvna.datasets.images import Size
from hvna.datasets.spreadsheet import PATTERNS, read_sheet
from hvna.gaze.fixations import fixation_maps
from hvna.gaze.source import Gaze
from hvna.maps.store import Maps


def open_fixation_table(folder: Path, settings: GazeSettings) -> "FixationTable":
    fix = "Put a table with the columns question_id, viewer, x and y there."
    return FixationTable(find_file(folder, *PATTERNS, fix=fix), settings)


class FixationTable:
    def __init__(self, path: Path, settings: GazeSettings) -> None:
        optional = ("duration", "start", "correct", "simulated")
        sheet = read_sheet(path, ("question_id", "viewer", "x", "y"), optional, settings.columns)
        rows = pd.DataFrame({name: sheet.text(name) for name in ("question_id", "viewer")})
        for name in ("x", "y", "duration", "start"):
            if name in sheet.cells:
                rows[name] = sheet.numbers(name)
        if "duration" in rows and rows["duration"].isna().all():
            del rows["duration"]
        if "duration" in rows:
            sheet.refuse(rows["duration"] < 0, "duration", "is negative. Correct it.")
        if "correct" in sheet.cells:
            rows["correct"] = sheet.flags("correct")
        if rows[["x", "y"]].abs().median().max() <= 1:
            raise InputError(f"{path}: x and y look like fractions. Give them in image pixels.")
        self.path, self._rows, self._blur = path, rows, settings.blur
        self._simulated = "simulated" in sheet.cells and bool(sheet.flags("simulated").any())
        self.question_ids: list[str] = rows["question_id"].unique().tolist()

    def read(self, sizes: Mapping[str, Size | None], size: int) -> Gaze:
        if unknown := [question_id for question_id, known in sizes.items() if known is None]:
            raise InputError(
                f"{self.path} is in pixels, but the image of question {some(unknown)} was not "
                "found, so its size is unknown. Add it to the images folder."
            )
        rows = self._rows[self._rows["question_id"].isin(list(sizes))].reset_index(drop=True)
        places = pd.Index(list(sizes)).get_indexer(pd.Index(rows["question_id"]))
        pixels = np.array(list(sizes.values()), np.float64)[places]  # [T, 2]
        points = rows[["x", "y"]].to_numpy() / pixels
        recorded = ~np.isnan(points).any(1) & np.asarray(rows.get("duration", 1) > 0)
        kept = recorded & ((points >= 0) & (points <= 1)).all(1)
        if kept.sum() <= recorded.sum() / 2:
            raise InputError(
                f"{self.path}: only {kept.sum():,} of {len(rows):,} fixations lie on their image. "
                "Give x and y in the image's own pixels from its top left, not the screen's."
            )
        fixations = rows.assign(x=points[:, 0], y=points[:, 1])[kept]
        values = fixation_maps(fixations, self._blur / pixels[kept], list(sizes), size)
        notes = {"blur": self._blur, "simulated": self._simulated}
        left_out = {
            "fixations_incomplete": int((~recorded).sum()),
            "fixations_off_image": int((recorded & ~kept).sum()),
        }
        return Gaze(Maps(list(sizes), values, notes), fixations, left_out)
