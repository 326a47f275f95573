"""A user's tables, as spreadsheets and trackers save them: the header, and the rows below it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import islice
from pathlib import Path
from typing import NoReturn, TextIO
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from hvna.io import InputError, open_text, plain_suffix, some

SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".parquet")
NOTES = ("readme", "notes", "licen")  # how the names of files that may hold no table start
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100  # lines; titles and export settings may come first
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")
_UNIT = re.compile(r"[(\[_ ](ms|msec|[μu]s|ns|s|secs?|seconds|px|pixels)[)\]]?\s*$")

ROWS_AT_ONCE = 50_000
_TEXT = pa.large_string()


@dataclass(frozen=True)
class Table:
    path: Path
    sheet: str | None = None  # where a workbook has several
    text: str | None = None  # where the file is not delimited text itself

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    def open(self) -> AbstractContextManager[TextIO]:
        return open_text(self.path) if self.text is None else io.StringIO(self.text)

    def headers(self) -> Iterator["Header"]:
        """Each way in which one of the first lines could be the header."""
        with self.open() as file:
            first = [_tidy(line)[: csv.field_size_limit()] for line in islice(file, _HEADER_WITHIN)]
        for above, line in enumerate(first):
            for delimiter in filter(line.__contains__, _DELIMITERS):
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                yield Header(self, delimiter, [title.strip() for title in titles], first[:above])


def _tidy(text: str) -> str:
    return normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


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
class Block:
    lines: pd.Index  # each row's line number
    columns: list[pa.Array]  # of trimmed text
    notes: int = 0  # lines below the table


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

    def blocks(self, places: Sequence[int]) -> Iterator[Block]:
        """The columns at these places, for many rows at a time."""
        done = 0
        with self.table.open() as file:
            below = islice(file, len(self.preamble) + 1, None)
            while len(lines := list(islice(below, ROWS_AT_ONCE))) == ROWS_AT_ONCE and (
                columns := self._split_regular(_tidy("".join(lines)), places)
            ):
                start, done = len(self.preamble) + 2 + done, done + ROWS_AT_ONCE
                yield Block(pd.RangeIndex(start, start + ROWS_AT_ONCE), columns)
        rows = self.rows(done)
        while block := {
            line: row and [row[at] for at in places] for line, row in islice(rows, ROWS_AT_ONCE)
        }:
            kept = {line: row for line, row in block.items() if row}
            texts = ([row[at] for row in kept.values()] for at in range(len(places)))
            columns = [pc.utf8_trim_whitespace(pa.array(one, _TEXT)) for one in texts]
            yield Block(pd.Index(list(kept), dtype="int64"), columns, len(block) - len(kept))

    def _split_regular(self, text: str, places: Sequence[int]) -> list[pa.Array] | None:
        """With Arrow, which is ten times as fast. None unless each line is an ordinary row."""
        if text.count('"') % 2 or ' "' in text:
            return None
        names = list(map(str, range(len(self.titles))))
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(text.encode()),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, _TEXT),
                    include_columns=[names[at] for at in places],
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [pc.utf8_trim_whitespace(one.combine_chunks()) for one in table.columns]
        is_blank = reduce(pc.and_, (pc.equal(one, "") for one in columns))
        is_header = pc.equal(columns[0], self.titles[places[0]])
        is_odd = len(table) != ROWS_AT_ONCE or pc.any(pc.or_(is_blank, is_header)).as_py()
        return None if is_odd else columns

    def rows(self, skipped: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and fields. A note below the table has no fields."""
        width = max(place for place, title in enumerate(self.titles, 1) if title)
        start = end = first = len(self.preamble) + 1 + skipped
        note = None

        def refuse(problem: str) -> NoReturn:
            raise InputError(f"{self.table}, line {start}: {problem}")

        with self.table.open() as file:
            lines = map(_tidy, islice(file, first - 1, None))
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            above = next(reader)  # the header, or the last row that was skipped
            last = above[0]
            try:
                for row in reader:
                    start, end = end + 1, first - 1 + reader.line_num
                    if (trimmed := list(map(str.strip, row))) == self.titles or not any(trimmed):
                        continue
                    if len(row) < min(3, width) and last[:1].isdigit() and row[0][:1].isalpha():
                        note = note or (start, row)  # such as Tobii Studio's `Duration 2400`
                        yield start, []
                        continue
                    start, row = note or (start, row)
                    if len(row) < width or "".join(row[len(above) :]).strip():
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


def no_header(
    where: object, headers: Iterable[Header], titles: list[str], more: str = ""
) -> InputError:
    lacking = ([title for title in titles if not header.find(title)] for header in headers)
    fewest: list[str] = min(lacking, key=len, default=titles)
    return InputError(
        f"{where} has no column {some(fewest, 6)}. It needs a "
        f"header row with {', '.join(titles)}, separated by commas, semicolons or tabs.{more}"
    )
