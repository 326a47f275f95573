"""From a tracker's rows to fixations: one row for each, and one eye's."""

from collections import Counter

import numpy as np
import pandas as pd

from hvna.data.gaze.trackers import Layout

MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_USUAL_GAP_MS = 300  # from one fixation's start to the next's
_QUESTIONS_TIMED = 500
_ROUNDING_MS = 20  # a sample or so, by which a duration and the next row's time may disagree


def _present(rows: pd.DataFrame, *columns: str) -> list[str]:
    return [column for column in columns if column in rows]


def _differs_from_last(rows: pd.DataFrame) -> "pd.Series[bool]":
    differs = pd.Series(False, rows.index)
    for _, column in rows.items():  # one at a time, since a study may have millions of rows
        last = column.shift()
        differs |= (column != last) & (column.notna() | last.notna())
    return differs


def time_unit_of(rows: pd.DataFrame) -> str:
    """The unit of `start` that puts fixations a usual time apart. Units differ a thousandfold."""
    is_placed = rows["x"].notna() & rows["y"].notna()
    first = rows["question_id"][is_placed].unique()[:_QUESTIONS_TIMED]
    placed = rows[is_placed & rows["question_id"].isin(first)]
    moved = placed[_differs_from_last(placed[["x", "y"]])].sort_values("start")
    gaps = moved.groupby(["viewer", "question_id"])["start"].diff()
    if not (gaps > 0).any():
        return "ms"
    gap = gaps[gaps > 0].median()
    return min(MILLISECONDS, key=lambda unit: abs(np.log(gap * MILLISECONDS[unit] / _USUAL_GAP_MS)))


def one_row_each(
    rows: pd.DataFrame, usable: "pd.Series[bool]", layout: Layout, left_out: Counter[str]
) -> pd.DataFrame:
    """The `usable` rows, with those of one fixation on one question joined."""
    recording = _present(rows, "viewer", "recording")
    if layout.samples == "timed" and "start" in rows:
        same = ~_differs_from_last(rows[recording])
        rows = rows.assign(next_start=rows["start"].where(same).shift(-1))
    rows = rows if usable.all() else rows[usable]
    if "fixation_id" in rows and (rows["fixation_id"] != "").any():
        # Ids may start again with each stimulus, so only neighbouring rows are joined.
        alike = ["fixation_id"]
        alike += _present(rows, "duration") if layout.samples == "timed" else ["question_id"]
    elif "duration" in rows or layout.samples:
        alike = _present(rows, "x", "y", "duration")
        alike += ["question_id"] * (layout.samples != "timed")
    else:
        return rows
    is_first = _differs_from_last(rows[recording + alike])
    repeats = int((~is_first).sum())
    # In a user's own table without ids, two fixations may be alike by chance.
    by_chance = "fixation_id" not in rows and not layout.samples and repeats <= len(rows) / 4
    if not repeats or by_chance:
        return rows.drop(columns="next_start", errors="ignore")

    rows = rows.assign(fixation=is_first.cumsum())
    position = "last" if layout.samples == "running" else "mean"
    ways = dict.fromkeys(rows.columns, "first") | {"x": position, "y": position}
    ways |= dict.fromkeys(_present(rows, "duration"), "last")
    groups = rows.groupby(["fixation", "question_id"], sort=False)
    joined = groups.agg(ways).reset_index(drop=True)
    if "next_start" in joined and "duration" in joined:
        next_starts = groups["next_start"].last(skipna=False).reset_index(drop=True)
        joined["duration"] = _time_on_question(joined, next_starts)
    left_out["repeated_samples"] += len(rows) - len(joined)
    return joined.drop(columns=["fixation", "next_start"], errors="ignore")


def _time_on_question(parts: pd.DataFrame, next_starts: "pd.Series[float]") -> "pd.Series[float]":
    """A fixation may outlast a stimulus, and Tobii gives its whole duration on every row."""
    ends = parts.groupby("fixation")["start"].transform("first") + parts["duration"]
    later = next_starts.where(next_starts > parts["start"], np.inf)
    spent: pd.Series[float] = (ends.clip(upper=later) - parts["start"]).clip(lower=0)
    return spent.where(spent < parts["duration"] - _ROUNDING_MS, parts["duration"])


def of_one_eye(
    rows: pd.DataFrame, usable: "pd.Series[bool]", left_out: Counter[str]
) -> "pd.Series[bool]":
    """Where both eyes' fixations are listed, each viewing keeps the eye with more `usable` rows."""
    if "eye" not in rows:
        return usable
    labels = rows["eye"].str.upper().str.replace(r"_|EYE", " ", regex=True).str.strip()
    codes = sorted(filter(str.isdecimal, labels.unique()))  # the left eye's comes first
    labels = labels.replace({"OS": "L", "OD": "R", **dict(zip(codes, "LR", strict=False))})
    eyes = labels.str.extract(r"\b([LR])(?:EFT|IGHT)?$", expand=False)
    votes = ((eyes == "R").astype(int) - (eyes == "L")) * (usable & rows["x"].notna())
    viewings = [rows[name] for name in _present(rows, "viewer", "recording", "question_id")]
    better = np.where(votes.groupby(viewings).transform("sum") < 0, "L", "R")
    other: pd.Series[bool] = usable & eyes.notna() & (eyes != better)
    left_out["rows_of_other_eye"] += int(other.sum())
    return usable & ~other
