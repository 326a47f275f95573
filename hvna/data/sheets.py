"""A table's columns as text, numbers and flags, refusing a cell by its line."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from hvna.data import tables
from hvna.data.tables import Header, no_header, open_tables
from hvna.io import InputError, some

MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "null")
_TRUE, _FALSE = ("1", "true", "yes", "y", "valid"), ("0", "false", "no", "n", "invalid")
_SEPARATORS = {".": ", '", ",": ". '"}  # of thousands, by decimal mark
_PLAIN_NUMBER = r"-?[0-9]{1,20}(?:\.[0-9]{1,2}|\.[0-9]{4,})?"
_OTHER_TITLES = {"image": "image_id"}  # as hvna's own tables have it
_PIXEL_COLUMNS, _MOST_PIXELS = ("x", "y"), 20_000


def _number(mark: str) -> str:
    whole = rf"[0-9]{{1,20}}|[1-9][0-9]{{0,2}}(?:[{_SEPARATORS[mark]}][0-9]{{3}})+"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?"


@dataclass(frozen=True)
class Sheet:
    header: Header
    # Trimmed text under our column names, indexed by line number. In a long table, a column that
    # repeats itself is categorical.
    cells: pd.DataFrame
    notes_below: int = 0

    def refuse(self, bad: "pd.Series[bool]", column: str, problem: str) -> None:
        """Stop at the first bad row, if there is one."""
        if bad.any():
            line = bad.idxmax()
            value = self.cells.at[line, column]
            raise InputError(f"{self.header.table}, line {line}: {column} {value!r} {problem}")

    def text(self, column: str) -> "pd.Series[str]":
        self.refuse(self.cells[column] == "", column, "is empty. Fill it in or remove the row.")
        return self.cells[column]

    def numbers(self, *columns: str) -> dict[str, NDArray[np.float64]]:
        """NaN where a value is missing. The decimal mark is a point or a comma."""
        given = {name: distinct(self.cells[name]) for name in columns}
        if all(text.str.fullmatch(_PLAIN_NUMBER).all() for text in given.values()):
            return {name: for_each_row(self.cells[name], _floats(given[name])) for name in columns}
        texts = {name: _without_oddities(text) for name, text in given.items()}
        values = {}
        marks = {name: self._marks(name, text.dropna()) for name, text in texts.items()}
        shown = {found[0] for found in marks.values() if len(found) == 1}
        for name, text in texts.items():
            if len(marks[name]) == 1 or len(shown) == 1:
                (mark,) = marks[name] if len(marks[name]) == 1 else shown
            else:
                mark = self._settle_mark(name, text.dropna())
            values[name] = for_each_row(self.cells[name], _parse(text, mark))
        return values

    def _marks(self, column: str, text: "pd.Series[str]") -> list[str]:
        """The decimal marks under which the whole column reads: 1,234.5 or 1.234,5."""
        text = text.drop_duplicates()
        fits = {mark: text.str.fullmatch(_number(mark)) for mark in ".,"}
        marks = [mark for mark in fits if fits[mark].all()]
        if not marks:
            self.refuse(~fits["."] & ~fits[","], column, "is not a number. Correct it.")
            rarer = ~max(fits.values(), key=lambda fit: fit.sum())
            self.refuse(rarer, column, "has another decimal mark than the rest. Use one.")
        if len(marks) == 2 and column in _PIXEL_COLUMNS:
            return [m for m in marks if (np.abs(_parse(text, m)) < _MOST_PIXELS).all()] or marks
        return marks

    def _settle_mark(self, column: str, text: "pd.Series[str]") -> str:
        """Where every mark has three digits after it, and no other column shows which it is."""
        marked, delimiter = text.str.contains("[.,]"), self.header.delimiter
        mark = "," if text.str.contains(",").any() else "."
        is_usual = mark == ("," if delimiter == ";" else ".")
        # Three decimals are a fixed format, except in a plain CSV, which programs write.
        if not (is_usual and (delimiter == "," or marked.all())):
            fix = "Save the column without thousands separators, or with 2 or 4 decimals."
            self.refuse(marked, column, f"may be thousands or a decimal. {fix}")
        return mark

    def flags(self, column: str) -> "pd.Series[bool]":
        """True, false, or NA where the value is missing."""
        cells = self.cells[column]
        text = distinct(cells).str.lower().str.replace(r"[.,]0+$", "", regex=True)
        yes, no = text.isin(_TRUE), text.isin(_FALSE)
        self.refuse(~(yes | no | text.isin(MISSING)), column, "is not 1 or 0. Correct it.")
        flags = pd.arrays.BooleanArray(for_each_row(cells, yes), ~for_each_row(cells, yes | no))
        return pd.Series(flags, cells.index)


def distinct(column: "pd.Series[str]") -> "pd.Series[str]":
    """A categorical column's values, each on its first line. Any other column as it is."""
    return column.drop_duplicates().astype("str") if column.dtype == "category" else column


def for_each_row(column: "pd.Series[str]", of_distinct: ArrayLike) -> NDArray[Any]:
    """From a value for each of the column's `distinct` ones."""
    if column.dtype != "category":
        return np.asarray(of_distinct)
    codes = column.cat.codes.to_numpy()
    by_code = np.zeros(len(column.cat.categories), np.asarray(of_distinct).dtype)
    by_code[pd.unique(codes)] = of_distinct
    return by_code[codes]


def _without_oddities(text: "pd.Series[str]") -> "pd.Series[str]":
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    return text.mask(text.str.lower().isin(MISSING))


def _floats(text: "pd.Series[str]") -> NDArray[np.float64]:
    return np.array(pc.cast(pa.array(text), pa.float64()))


def _parse(text: "pd.Series[str]", mark: str) -> NDArray[np.float64]:
    plain = text.str.replace(f"[{_SEPARATORS[mark]}]", "", regex=True).str.replace(",", ".")
    return _floats(plain)


def read_columns(header: Header, titles: Mapping[str, str]) -> Sheet:
    """`titles` has the file's title under each name that we give a column."""
    places = [header.titles.index(title) for title in titles.values()]
    lines, notes = list[pd.Index](), 0
    chunks: list[list[pa.Array]] = [[] for _ in places]
    # A tracker's export has a hundred columns and a row per sample, so only ours are kept.
    for block in header.blocks(places):
        first = int(not lines and _are_units([str(one[0]) for one in block.columns if len(one)]))
        lines.append(block.lines[first:])
        notes += block.notes
        for column, chunk in zip(chunks, block.columns, strict=True):
            if column:
                repeats = pa.types.is_dictionary(column[0].type)
            else:
                is_long = len(chunk) == tables.ROWS_AT_ONCE
                repeats = is_long and len(chunk.unique()) <= len(chunk) / 2
            column.append(chunk[first:].dictionary_encode() if repeats else chunk[first:])
    if not sum(map(len, lines)):
        raise InputError(f"{header.table} has a header and no rows. Export it again.")
    cells = {name: pa.chunked_array(chunks.pop(0)).to_pandas() for name in titles}
    frame = pd.DataFrame(cells, copy=False).set_axis(lines[0].append(lines[1:]))
    pa.default_memory_pool().release_unused()
    return Sheet(header, frame, notes)


def _are_units(cells: Sequence[str]) -> bool:
    """Such as px and ms, under the header."""
    return not any(cells[:1]) and not re.search(r"\d", "".join(cells))


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    names: Mapping[Any, str] | None = None,
) -> Sheet:
    """`names` maps our column names to the file's, where they differ; an empty one is not read."""
    titles = {column: (names or {}).get(column, column) for column in (*required, *optional)}
    titles = {column: title for column, title in titles.items() if title or column in required}
    needed = [column for column in titles if column in {*required, *(names or {})}]

    def find(header: Header, column: str) -> str | None:
        title = titles[column]
        return header.find(title, _OTHER_TITLES.get(title, title))

    def fits(header: Header) -> bool:
        return all(find(header, column) for column in needed)

    sheets = open_tables(path)
    found = [next(filter(fits, table.headers()), None) for table in sheets]
    headers = [header for header in found if header]
    if not headers:
        raise no_header(
            path, (h for table in sheets for h in table.headers()), [titles[c] for c in needed]
        )
    if len(headers) > 1:
        listed = some(header.table.sheet for header in headers)
        raise InputError(f"{path} has such a table on the sheets {listed}. Put them on one.")
    present = {column: find(headers[0], column) for column in titles}
    sheet = read_columns(headers[0], {column: title for column, title in present.items() if title})
    return replace(sheet, cells=sheet.cells.astype("str"))
