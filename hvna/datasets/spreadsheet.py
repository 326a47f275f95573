"""A table's cells as text, numbers and flags, however people and spreadsheets write them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.core.errors import InputError, some
from hvna.datasets.table_files import Header, open_tables

MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "null")
_TRUE, _FALSE = ("1", "true", "yes", "y", "valid"), ("0", "false", "no", "n", "invalid")
_SEPARATORS = {".": ", '", ",": ". '"}  # of thousands, by decimal mark
_PLAIN_NUMBER = r"-?[0-9]{1,20}(?:\.[0-9]{1,2}|\.[0-9]{4,})?"
_ROWS_AT_ONCE = 50_000
_PIXEL_COLUMNS, _MOST_PIXELS = ("x", "y"), 20_000


def _number(mark: str) -> str:
    whole = rf"[0-9]{{1,20}}|[1-9][0-9]{{0,2}}(?:[{_SEPARATORS[mark]}][0-9]{{3}})+"
    return rf"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?"


@dataclass(frozen=True)
class Sheet:
    header: Header
    cells: pd.DataFrame  # trimmed text under our column names, indexed by line number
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
        plain = [name for name in columns if self.cells[name].str.fullmatch(_PLAIN_NUMBER).all()]
        values = {name: np.asarray(self.cells[name].astype(float), np.float64) for name in plain}
        if len(plain) == len(columns):
            return values
        texts = {name: self._without_oddities(name) for name in columns}
        marks = {name: self._marks(name, text.dropna()) for name, text in texts.items()}
        shown = {found[0] for found in marks.values() if len(found) == 1}
        for name, text in texts.items():
            if len(marks[name]) == 1 or len(shown) == 1:
                (mark,) = marks[name] if len(marks[name]) == 1 else shown
            else:
                mark = self._settle_mark(name, text.dropna())
            values[name] = _parse(text, mark)
        return values

    def _without_oddities(self, column: str) -> "pd.Series[str]":
        text = self.cells[column].str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        return text.mask(text.str.lower().isin(MISSING))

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
        text = self.cells[column].str.lower().str.replace(r"[.,]0+$", "", regex=True)
        yes, no = text.isin(_TRUE), text.isin(_FALSE)
        self.refuse(~(yes | no | text.isin(MISSING)), column, "is not 1 or 0. Correct it.")
        return yes.astype("boolean").where(yes | no)


def _parse(text: "pd.Series[str]", mark: str) -> NDArray[np.float64]:
    plain = text.str.replace(f"[{_SEPARATORS[mark]}]", "", regex=True).str.replace(",", ".")
    return np.asarray(plain.astype(float), np.float64)


def read_columns(header: Header, titles: Mapping[str, str]) -> Sheet:
    """`titles` has the file's title under each name that we give a column."""
    places = [header.titles.index(title) for title in titles.values()]
    rows, blocks, notes = header.rows(), list[pd.DataFrame](), 0
    # A tracker's export has a hundred columns and a row per sample, so only ours are kept.
    while block := {
        line: [row[at].strip() for at in places] if row else None
        for line, row in islice(rows, _ROWS_AT_ONCE)
    }:
        kept = {line: row for line, row in block.items() if row}
        notes += len(block) - len(kept)
        if not blocks and kept and _are_units(kept[min(kept)]):
            del kept[min(kept)]
        blocks.append(pd.DataFrame(list(kept.values()), list(kept), list(titles), dtype="str"))
    if not sum(map(len, blocks)):
        raise InputError(f"{header.table} has a header and no rows. Export it again.")
    return Sheet(header, blocks[0] if len(blocks) == 1 else pd.concat(blocks), notes)


def _are_units(cells: list[str]) -> bool:
    """Such as px and ms, under the header."""
    return not cells[0] and not re.search(r"\d", "".join(cells))


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    names: Mapping[Any, str] | None = None,
) -> Sheet:
    """`names` maps our column names to the file's, where they differ; an empty one is not read."""
    titles = {column: (names or {}).get(column, column) for column in (*required, *optional)}
    titles = {column: title for column, title in titles.items() if title or column in required}
    needed = [title for column, title in titles.items() if column in {*required, *(names or {})}]
    tables = open_tables(path)
    found = [next((h for h in t.headers() if all(map(h.find, needed))), None) for t in tables]
    headers = [header for header in found if header]
    if not headers:
        raise no_header(path, (h for table in tables for h in table.headers()), needed)
    if len(headers) > 1:
        sheets = some(header.table.sheet for header in headers)
        raise InputError(f"{path} has such a table on the sheets {sheets}. Put them on one.")
    present = {column: headers[0].find(title) for column, title in titles.items()}
    return read_columns(headers[0], {column: title for column, title in present.items() if title})


def no_header(
    where: object, headers: Iterable[Header], titles: list[str], more: str = ""
) -> InputError:
    lacking = ([title for title in titles if not header.find(title)] for header in headers)
    fewest: list[str] = min(lacking, key=len, default=titles)
    return InputError(
        f"{where} has no column {some(fewest, 6)}. It needs a "
        f"header row with {', '.join(titles)}, separated by commas, semicolons or tabs.{more}"
    )
