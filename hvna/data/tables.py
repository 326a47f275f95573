"""A user's tables, as spreadsheets and trackers save them: the header, and typed columns."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hvna.io import InputError, open_text, plain_suffix, some

SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".parquet")
NOTES = ("readme", "notes", "licen")  # how the names of files that may hold no table start
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100  # lines; titles and export settings may come first
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")
_UNIT = re.compile(r"[(\[_ ](ms|msec|[μu]s|ns|s|secs?|seconds|px|pixels)[)\]]?\s*$")

MISSING = ("", ".", "-", "na", "n/a", "#n/a", "nan", "null")
_TRUE, _FALSE = ("1", "true", "yes", "y", "valid"), ("0", "false", "no", "n", "invalid")
_SEPARATORS = {".": ", '", ",": ". '"}  # of thousands, by decimal mark
_PLAIN_NUMBER = r"-?[0-9]{1,20}(?:\.[0-9]{1,2}|\.[0-9]{4,})?"
_OTHER_TITLES = {"image": "image_id"}  # as hvna's own tables have it
_ROWS_AT_ONCE = 50_000
_PIXEL_COLUMNS, _MOST_PIXELS = ("x", "y"), 20_000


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
    needed = [column for column in titles if column in {*required, *(names or {})}]

    def find(header: Header, column: str) -> str | None:
        title = titles[column]
        return header.find(title, _OTHER_TITLES.get(title, title))

    def fits(header: Header) -> bool:
        return all(find(header, column) for column in needed)

    tables = open_tables(path)
    found = [next(filter(fits, table.headers()), None) for table in tables]
    headers = [header for header in found if header]
    if not headers:
        raise no_header(
            path, (h for table in tables for h in table.headers()), [titles[c] for c in needed]
        )
    if len(headers) > 1:
        sheets = some(header.table.sheet for header in headers)
        raise InputError(f"{path} has such a table on the sheets {sheets}. Put them on one.")
    present = {column: find(headers[0], column) for column in titles}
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
