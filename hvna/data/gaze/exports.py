"""A study's files of fixations, each of which is read or accounted for."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from hvna.data.gaze.fixations import PixelFixations
from hvna.data.gaze.logs import rewrite_log
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import Files, path_pattern
from hvna.data.gaze.stimuli import QuestionFinder
from hvna.data.gaze.table import Export, read_fixations, recognise, unrecognised
from hvna.data.gaze.trackers import COMPANIONS, TWINS
from hvna.data.sheets import read_sheet
from hvna.data.tables import NOTES, SUFFIXES, Header, open_tables
from hvna.io import InputError, files_under, plain_suffix, progress, some

FIXATION_SUFFIXES = (*SUFFIXES, ".asc", ".json")


def open_fixations(
    path: Path, settings: GazeSettings, questions: pd.DataFrame | None = None
) -> PixelFixations:
    """One file, or a folder of them. A tracker's stimuli are looked up among the `questions`."""
    alone = path.is_file()
    paths = {path.name: path} if alone else {_within(p, path): p for p in files_under(path)}
    reading = [one for one in paths.values() if is_reading_table(one)]
    if len(reading) > 1:
        raise InputError(f"{path} holds {some(reading)}; only one can be used. Remove the others.")
    ids = {
        name: _ids_in_path(file.absolute().as_posix() if alone else name, settings)
        for name, file in paths.items()
    }
    finder, left_out = QuestionFinder(questions), Counter[str]()
    tables: dict[str, pd.DataFrame] = {}
    formats, unread = {}, []
    for name, file in progress(paths.items(), "Reading gaze", len(paths)):
        if file in reading:
            continue
        if (in_path := ids[name]) is None or not (alone or _may_hold_fixations(name, ids)):
            unread.append(name)
            continue
        found = _exports(file, name, settings, in_path, finder, left_out, alone)
        for label, export in found.items():
            if export and not alone and not any(True for _ in export.header.rows()):
                export = None
            if export:
                known = _usual_ids(name, export) | in_path
                rows = read_fixations(export, settings, known, finder, left_out)
            if export is None or rows.empty:  # such as a recording that never found the eyes
                unread.append(label)
            else:
                tables[str(export.header.table)], formats[name] = rows, export.layout.name
    if not tables:
        others = f" It has {some(unread)}." if unread and not alone else ""
        pattern = f" that fits gaze.files, {settings.files!r}" if settings.files else ""
        raise InputError(
            f"{path} has no fixations{pattern}.{others} Put a tracker's export there, or a "
            "table with the columns question_id, viewer, x, y. For heat maps set gaze.format: maps."
        )
    rows = _join(tables)
    tables.clear()
    rows["question_id"] = finder.as_in_the_study(rows["question_id"])
    words, simulated = read_reading_table(reading[0]) if reading else (None, False)
    simulated |= "simulated" in rows and bool(rows.pop("simulated").any())
    question_ids = rows["question_id"].unique().tolist()
    if words is not None and not words["question_id"].isin(question_ids).any():
        raise InputError(
            f"{path}: the table of words has no question in common with the fixations. "
            "Check its ids, and their leading zeros."
        )
    files = Files(len(formats) + len(reading), unread, sorted(set(formats.values())))
    where = paths[next(iter(formats))] if len(formats) == 1 else path
    return PixelFixations(where, question_ids, rows, settings, files, +left_out, simulated, words)


def _within(file: Path, folder: Path) -> str:
    return file.relative_to(folder).as_posix()


def _ids_in_path(name: str, settings: GazeSettings) -> dict[str, str] | None:
    """None if the file does not fit `gaze.files`."""
    found = path_pattern(settings.files or "*").fullmatch(name)
    return found.groupdict() if found else None


def _usual_ids(name: str, export: Export) -> dict[str, str]:
    """What this tracker's own way of naming files says. The file's content comes first."""
    found = re.fullmatch(export.layout.path, name)
    ids = {key: value for key, value in (found.groupdict() if found else {}).items() if value}
    if found:
        ids["usual viewer"] = ids.pop("viewer", "1")
    return ids


def _may_hold_fixations(name: str, ids: dict[str, dict[str, str] | None]) -> bool:
    twins = (name.removesuffix(end) + other for end, other in TWINS.items() if name.endswith(end))
    has_twin = any(ids.get(twin) is not None for twin in twins)
    return plain_suffix(Path(name)) in FIXATION_SUFFIXES and not has_twin


def _exports(
    file: Path,
    name: str,
    settings: GazeSettings,
    in_path: dict[str, str],
    finder: QuestionFinder,
    left_out: Counter[str],
    alone: bool,
) -> dict[str, Export | None]:
    """The file's tables by name; None for one that is known to hold something else."""
    lower = file.name.lower()
    is_companion = lower.startswith(NOTES) or any(fnmatchcase(lower, one) for one in COMPANIONS)
    # Pupil's fixations.csv, whose positions are on no surface
    is_companion |= lower == "fixations.csv" and (file.parent / "surfaces").is_dir()
    try:
        tables = rewrite_log(file, finder.knows, left_out)
        tables = open_tables(file) if tables is None else tables
        found = {table: recognise(table, settings, in_path) for table in tables}
    except InputError:
        if lower.startswith(NOTES) and plain_suffix(file) == ".txt":  # prose, in any encoding
            return {name: None}
        raise
    for table in (table for table, export in found.items() if export is None):
        may_be_other = (is_companion and not alone) or any(found.values())
        if not may_be_other or any(map(_has_positions, table.headers())):
            raise unrecognised(table, settings, in_path)
    named = {f"{name} ({one.sheet})" if one.sheet else name: found[one] for one in found}
    return named or {name: None}


def _has_positions(header: Header) -> bool:
    """Such a table is gaze, whatever its name and whichever sheet it is on."""
    return bool(header.find("x", "fix_x", "x_fix", "x_pos", "pos_x", "x_coord"))


def _join(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """With each row's `file`. Names are categories, which take a tenth of the memory."""
    timed = {"duration" in rows: name for name, rows in tables.items()}
    if len(timed) > 1:
        raise InputError(
            f"{timed[True]} has durations and {timed[False]} has none. Give both or neither, or "
            "set gaze.columns.duration to ''."
        )
    rows = pd.concat(tables.values(), ignore_index=True)
    for name in filter(rows.__contains__, ("question_id", "viewer", "recording", "origin")):
        names = rows[name].astype("category").cat
        rows[name] = names.reorder_categories(names.categories.sort_values())
    files = pd.Series(list(tables), dtype="category")
    return rows.assign(file=files.array.repeat([len(one) for one in tables.values()]))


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
