"""One table of gaze, a user's own or a tracker's export, as one row per fixation."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from hvna.data.gaze.events import MILLISECONDS, of_one_eye, one_row_each, time_unit_of
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.stimuli import QuestionFinder
from hvna.data.gaze.trackers import BOX, EYELINK_PREFIXES, PLAIN, SCREEN, TRACKERS, Layout
from hvna.data.sheets import Sheet, read_columns
from hvna.data.tables import Header, Table, no_header, title_key, unit_of
from hvna.io import InputError

_NUMBERS = ("x", "y", "duration", "start", *BOX, "centred", *SCREEN)
_ROWS_SEARCHED = 5000  # for a column of events
_FILE_NAME = "the file's name"
_IDS = ("question_id", "viewer")
_SHOWN = {"question_id", "image", "stimulus"}  # a user's table needs one of these
_ADDED_BY_USERS = (*_IDS, "duration", "start")  # to a tracker's columns, under plain titles
_UNITS = {"msec": "ms", "μs": "us", "sec": "s", "secs": "s", "seconds": "s"}
_FIXATION_EVENT = r"(?i)[es]?fix|f$|visual intake"
_OTHER_EVENT = re.compile(
    r"(?i)([es]?sacc?(ades?)?|[es]?blinks?|unclassified|(smooth.?)?pursuit|non.?fixation)(.?[lr])?"
)
_TITLE_OF_EVENTS = re.compile(r"(?i)event|type|kind|categ|class|label|move")
_LOOKS_LIKE_DURATION = re.compile(r"duration|(\b|_)dur(\b|_)", re.IGNORECASE)
_VIEWER_ABOVE = re.compile(r"^(?:Subject|Participant):[\s,;]*([^\t\n,;]+)", re.MULTILINE)
_SCREEN_ABOVE = re.compile(
    r"^(?:(?:Screen|Recording) resolution|Calibration Area):\s*(\d+)[\sx]+(\d+)", re.MULTILINE
)
_MAPPING = (
    " Map other titles with gaze.columns, and give ids that are in the file's name, or pass over "
    "files, with gaze.files."
)


@dataclass(frozen=True)
class Export:
    header: Header
    layout: Layout
    titles: dict[str, str]  # the file's title of each of our columns that it has


def recognise(table: Table, settings: GazeSettings, in_path: Mapping[str, str]) -> Export | None:
    """The first line that is a tracker's header, or a plain table's."""
    mapped = {column for column, title in settings.columns.items() if title}
    for header, layout in product(table.headers(), (*TRACKERS, PLAIN)):
        if not _find(header, layout, "x", settings):
            continue
        columns = dict.fromkeys([*_ADDED_BY_USERS, *layout.titles, *settings.columns])
        found = {column: _find(header, layout, column, settings) for column in columns}
        titles = {column: title for column, title in found.items() if title}
        given = {*titles, *in_path}
        if {"y", *layout.needs, *mapped} <= given and (layout is not PLAIN or given & _SHOWN):
            return Export(header, layout, titles)
    return None


def _find(header: Header, layout: Layout, column: Any, settings: GazeSettings) -> str | None:
    """A mapping counts for a tracker's column under any of the titles that the tracker has had."""
    usual = layout.titles.get(column, "").split("|")
    usual += PLAIN.titles[column].split("|") if column in _ADDED_BY_USERS else []
    if (given := settings.columns.get(column)) is None:
        return header.find(*usual)
    if title_key(given) in map(title_key, usual):
        return header.find(given, *usual)
    is_other_position = layout is not PLAIN and column in ("x", "y")
    return header.find(given) if given and not is_other_position else None


def unrecognised(table: Table, settings: GazeSettings, in_path: Mapping[str, str]) -> InputError:
    wanted = {name: name for name in (*_IDS, "x", "y") if name not in in_path} | settings.columns
    return no_header(table, table.headers(), list(filter(None, wanted.values())), _MAPPING)


def read_fixations(
    export: Export,
    settings: GazeSettings,
    in_path: Mapping[str, str],
    finder: QuestionFinder,
    left_out: Counter[str],
) -> pd.DataFrame:
    """question_id, viewer, x and y, with times in ms, and what the file says of their frame."""
    layout, table = export.layout, export.header.table
    has_ids = "question_id" in {*export.titles, *in_path}
    stimuli, trials = ([], []) if has_ids else _stimulus_titles(export, in_path)
    names = {f"title {title}": title for title in stimuli + trials}
    titles = export.titles | _event_column(export) | names
    sheet = read_columns(export.header, titles)
    left_out["notes_below_table"] += sheet.notes_below
    cells = sheet.cells
    rows = pd.DataFrame(
        sheet.numbers(*filter(cells.__contains__, _NUMBERS)), cells.index, copy=False
    )
    rows["viewer"] = _viewers(sheet, in_path)
    for name in filter(cells.__contains__, ("recording", "fixation_id", "eye")):
        rows[name] = cells[name]
    for name in filter(cells.__contains__, ("correct", "simulated")):
        rows[name] = sheet.flags(name)
    if has_ids:
        rows["question_id"] = in_path.get("question_id") or cells["question_id"]
        if layout is PLAIN and (rows["question_id"] == "")[rows["x"].notna()].mean() > 0.5:
            sheet.text("question_id")  # merged cells, not the odd row between trials
    else:
        named = cells[list(names)].rename(columns=names)
        named[_FILE_NAME] = in_path.get("image") or in_path.get("stimulus", "")
        images = [export.titles.get("image", ""), *[_FILE_NAME] * ("image" in in_path)]
        stimuli.append(_FILE_NAME)
        rows["question_id"] = finder.question_ids(table, named, rows["viewer"], stimuli, images)

    _convert_times(rows, sheet, export, settings)
    usable = _usable(sheet, rows, layout, left_out)
    del sheet, cells  # a long table's text is as large as its numbers
    rows = one_row_each(rows, of_one_eye(rows, usable, left_out), layout, left_out)
    between = rows["question_id"] == ""  # trackers also record between the trials
    left_out["rows_without_question_id"] += int(between.sum())
    return _with_frame(rows[~between] if between.any() else rows, export, settings)


def _stimulus_titles(export: Export, in_path: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The columns that name what was shown, and those that describe the trial."""
    header, layout = export.header, export.layout
    if "image" in in_path:
        return [], []
    if "image" in export.titles:
        return [export.titles["image"]], []
    stimuli, trials = (
        list(filter(None, map(header.find, layout.titles.get(column, "").split("|"))))
        for column in ("stimulus", "trial")
    )
    if layout.has_variables:
        trials += [one for one in header.titles if one and not one.startswith(EYELINK_PREFIXES)]
    return stimuli, trials


def _event_column(export: Export) -> dict[str, str]:
    """Whatever it is called, the column of a user's table that tells saccades from fixations."""
    if export.layout is not PLAIN or "event" in export.titles:
        return {}
    titles = export.header.titles
    others = [at for at, title in enumerate(titles) if title not in export.titles.values()]
    first = [row for _, row in islice(export.header.rows(), _ROWS_SEARCHED) if row]
    for at in others:
        values = {row[at].strip() for row in first if at < len(row)}
        has_others = any(map(_OTHER_EVENT.fullmatch, values))
        are_initials = {"F", "S"} <= {value.upper() for value in values} <= {"F", "S", "B", "U", ""}
        has_others |= are_initials and bool(_TITLE_OF_EVENTS.search(titles[at]))
        # The other events may all come later, if the table is sorted by them.
        has_others |= len(first) == _ROWS_SEARCHED and values in ({"fixation"}, {"Fixation"})
        if has_others and any(re.match(_FIXATION_EVENT, value) for value in values):
            return {"event": titles[at]}
    return {}


def _viewers(sheet: Sheet, in_path: Mapping[str, str]) -> "pd.Series[str] | str":
    if "viewer" in in_path:
        return in_path["viewer"]
    if "viewer" in sheet.cells:
        return sheet.text("viewer")
    if above := _VIEWER_ABOVE.search("".join(sheet.header.preamble)):
        return above[1].strip()
    if "usual viewer" in in_path:
        return in_path["usual viewer"]
    raise InputError(
        f"{sheet.header.table} does not say whose gaze it is. If its name does, give gaze.files, "
        "such as 'rec_{viewer}_fix_{question_id}.tsv'."
    )


def _convert_times(
    rows: pd.DataFrame, sheet: Sheet, export: Export, settings: GazeSettings
) -> None:
    layout, table = export.layout, export.header.table
    if layout is PLAIN and "duration" not in {*rows, *settings.columns}:
        for title in filter(_LOOKS_LIKE_DURATION.search, export.header.titles):
            raise InputError(
                f"{table}: the column {title!r} may hold durations, which weight the fixations. "
                "Call it duration, or set gaze.columns.duration to it, or to '' to use none."
            )
    for name, usual in (("duration", layout.duration_unit), ("start", layout.start_unit)):
        if name not in rows:
            continue
        if rows[name].isna().all():
            del rows[name]
            continue
        titled = unit_of(export.titles[name]) or ""
        unit = _UNITS.get(titled, titled)
        if unit not in MILLISECONDS:
            is_trackers = export.header.find(*layout.titles.get(name, "").split("|"))
            unit = (
                (usual if is_trackers and layout is not PLAIN else None) or settings.time_unit or ""
            )
        if not unit and name == "start":
            unit = time_unit_of(rows)
            if layout is PLAIN and unit != "ms":
                raise InputError(
                    f"{table}: start does not look like milliseconds. Set gaze.time_unit: it is "
                    f"{unit} if fixations begin a few tenths of a second apart."
                )
        rows[name] *= MILLISECONDS[unit or "ms"]
    if "duration" in rows:
        sheet.refuse(rows["duration"] < 0, "duration", "is negative. Correct it.")


def _usable(
    sheet: Sheet, rows: pd.DataFrame, layout: Layout, left_out: Counter[str]
) -> "pd.Series[bool]":
    """The rows that are of a fixation, and that the tracker trusts."""
    cells, usable = sheet.cells, pd.Series(True, rows.index)
    if "event" in cells:
        usable = cells["event"].str.match(_FIXATION_EVENT)
        if layout is PLAIN and not usable.any():
            sheet.refuse(~usable, "event", "is not 'fixation', and no other row's is.")
    elif "fixation_id" in cells:
        usable = (cells["fixation_id"] != "") | rows["x"].notna()
    left_out["rows_of_other_events"] += int((~usable).sum())
    if "valid" in cells:
        invalid = usable & ~sheet.flags("valid").fillna(True).astype(bool)
        left_out["rows_marked_invalid"] += int(invalid.sum())
        usable &= ~invalid
    return usable


def _with_frame(rows: pd.DataFrame, export: Export, settings: GazeSettings) -> pd.DataFrame:
    layout = export.layout
    has_unit = layout.in_fractions or "px" in export.titles["x"] or unit_of(export.titles["x"])
    frame: dict[str, Any] = {
        "in_fractions": layout.in_fractions if has_unit else settings.units == "fractions",
        "on_screen": layout.on_screen,
        "origin": settings.origin or ("bottom_left" if layout.y_upwards else "top_left"),
    }
    if above := _SCREEN_ABOVE.search("".join(export.header.preamble)):
        frame |= dict(zip(SCREEN, map(np.float64, above.groups()), strict=True))
    frame["origin"] = pd.Series(frame["origin"], rows.index, "category")
    return rows.drop(columns=["fixation_id", "eye"], errors="ignore").assign(**frame)
