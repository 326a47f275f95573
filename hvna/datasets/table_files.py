"""The header and rows of a table, whether it is delimited text, a workbook or Parquet."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import NoReturn
from unicodedata import normalize

import pandas as pd
import pyarrow.parquet as pq

from hvna.core.errors import InputError
from hvna.core.files import open_text, plain_suffix

SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".parquet")
NOTES = ("readme", "notes", "licen")  # how the names of files that may hold no table start
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100  # lines; titles and export settings may come first
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")
_UNIT = re.compile(r"[(\[_ ](ms|msec|[μu]s|ns|s|secs?|seconds|px|pixels)[)\]]?\s*$")


@dataclass(frozen=True)
class Table:
    path: Path
    sheet: str | None = None  # where a workbook has several
    text: str | None = None  # where the file is not delimited text itself

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    @contextmanager
    def lines(self) -> Iterator[Iterable[str]]:
        with open_text(self.path) if self.text is None else io.StringIO(self.text) as file:
            yield (normalize("NFC", line).replace("\N{NO-BREAK SPACE}", " ") for line in file)

    def headers(self) -> Iterator["Header"]:
        """Each way in which one of the first lines could be the header."""
        with self.lines() as lines:
            first = [line[: csv.field_size_limit()] for line in islice(lines, _HEADER_WITHIN)]
        for above, line in enumerate(first):
            for delimiter in filter(line.__contains__, _DELIMITERS):
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                yield Header(self, delimiter, [title.strip() for title in titles], first[:above])


def open_tables(path: Path) -> list[Table]:
    """The file's one table, or each sheet of a workbook."""
    suffix = plain_suffix(path)
    if suffix == ".xls":  # EyeLink gives this name to text
        with path.open("rb") as file:
            suffix = ".xlsx" if file.read(2) in _WORKBOOK_STARTS else ".txt"
    if suffix not in (".xlsx", ".parquet"):
        return [Table(path)]
    path.stat()  # so that a missing file is not called damaged
    try:
        if suffix == ".parquet":
            frame = pq.ParquetFile(path).read().to_pandas(ignore_metadata=True)
            return [Table(path, text=frame.to_csv(index=False))]
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except Exception as error:  # both readers fail on a damaged file with any type of error
        raise InputError(f"{path} is cut off or damaged ({error}). Save it again.") from error
    texts = {name: one.to_csv(index=False, header=False) for name, one in sheets.items()}
    filled = {name: text for name, text in texts.items() if text.strip()} or {"": ""}
    return [Table(path, name if len(filled) > 1 else None, text) for name, text in filled.items()]


def title_key(title: str) -> str:
    """`Question ID`, `question-id` and `questionId` name one column."""
    return re.sub(r"[\W_]", "", title.casefold())


def unit_of(title: str) -> str | None:
    """`ms` of `Duration [ms]` or `duration_ms`."""
    found = _UNIT.search(title.casefold())
    return found[1] if found else None


@dataclass(frozen=True)
class Header:
    table: Table
    delimiter: str
    titles: list[str]
    preamble: list[str]  # the lines above it

    @cached_property
    def _by_key(self) -> dict[tuple[bool, str], list[str]]:
        found = defaultdict(list)
        for title in self.titles:
            for key in _keys(title):
                found[key].append(title)
        return found

    def find(self, *titles: str) -> str | None:
        """The file's title for the first of these that it has. `x` finds `X (px)` too."""
        for title, key in ((one, key) for one in titles if one for key in _keys(one)):
            found = self._by_key.get(key, [])
            # EyeLink's reports have both TRIAL_INDEX and Trial_Index_.
            found = [one for one in found if one.casefold() == title.casefold()] or found
            if len(found) > 1:
                where = f"{self.table}, line {len(self.preamble) + 1}"
                raise InputError(f"{where}: two columns are called {title!r}.")
            if found:
                return found[0]
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and fields. A note below the table has no fields."""
        width = max(place for place, title in enumerate(self.titles, 1) if title)
        start = end = first = len(self.preamble) + 1
        last, note = "", None

        def refuse(problem: str) -> NoReturn:
            raise InputError(f"{self.table}, line {start}: {problem}")

        with self.table.lines() as lines:
            below = islice(lines, first - 1, None)
            reader = csv.reader(below, delimiter=self.delimiter, skipinitialspace=True)
            header = next(reader)
            try:
                for row in reader:
                    start, end = end + 1, first - 1 + reader.line_num
                    if row == header or not any(map(str.strip, row)):
                        continue
                    if len(row) < min(3, width) and last[:1].isdigit() and row[0][:1].isalpha():
                        note = note or (start, row)  # such as Tobii Studio's `Duration 2400`
                        yield start, []
                        continue
                    start, row = note or (start, row)
                    if len(row) < width or "".join(row[len(header) :]).strip():
                        refuse(
                            f"{len(row)} fields under a header of {width}. Check for a cut-off "
                            f"row, a note, or a value with {self.delimiter!r} and no quotes."
                        )
                    if end > start and any(
                        field.partition("\n")[2].count(self.delimiter) >= width - 1 for field in row
                    ):
                        refuse("a quote opens here and swallows the next rows. Close or remove it.")
                    last = row[0]
                    yield start, row
            except csv.Error as error:
                start = end + 1
                refuse(f"{error}. Check for a quote that is never closed.")


@lru_cache(4096)
def _keys(title: str) -> list[tuple[bool, str]]:
    """With its unit, and then without."""
    return [(True, title_key(title)), (False, title_key(_UNIT.sub("", title.casefold())))]
