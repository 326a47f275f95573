"""A user's table of reading: `question_id, viewer, position, word, dwell`."""

from pathlib import Path

import pandas as pd

from hvna.core.files import plain_suffix
from hvna.datasets.spreadsheet import read_sheet
from hvna.datasets.table_files import SUFFIXES


def is_reading_table(path: Path) -> bool:
    return path.name.lower().partition(".")[0] == "words" and plain_suffix(path) in SUFFIXES


def read_reading_table(path: Path) -> tuple[pd.DataFrame, bool]:
    """The table, with a row for every word on screen, and whether it is simulated."""
    sheet = read_sheet(path, ("question_id", "viewer", "position", "word", "dwell"), ("simulated",))
    rows = pd.DataFrame({name: sheet.text(name) for name in ("question_id", "viewer", "word")})
    rows = rows.assign(**sheet.numbers("position", "dwell"))
    sheet.refuse(rows["position"] % 1 != 0, "position", "is not a whole number. Correct it.")
    sheet.refuse(rows["dwell"] < 0, "dwell", "is negative. Correct it.")
    repeated = rows.duplicated(["question_id", "viewer", "position"])
    sheet.refuse(
        repeated, "position", "appears twice for this viewer. Give each word's total dwell."
    )
    first = rows.groupby(["question_id", "position"])["word"].transform("first")
    sheet.refuse(rows["word"] != first, "word", "is not the word that other viewers have there.")
    simulated = "simulated" in sheet.cells and bool(sheet.flags("simulated").any())
    return rows.fillna({"dwell": 0}).astype({"position": int}), simulated
