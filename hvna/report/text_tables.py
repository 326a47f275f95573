"""Numbers as words, and tables as text, Markdown, CSV and LaTeX. Users' text stays text in each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from tabulate import tabulate

from hvna.store import opening

Format = Literal["text", "markdown", "csv", "latex"]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def interval(row: Any, decimals: int = 3) -> str:
    """Empty if the row's `low` and `high` are undefined."""
    if pd.isna(row["low"]):
        return ""
    return f"[{row['low']:z.{decimals}f}, {row['high']:z.{decimals}f}]"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    """`a, b and c`"""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def as_csv(table: pd.DataFrame) -> str:
    def inert(value: object) -> object:  # a spreadsheet would run these as formulas
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
        )

    return table.map(inert).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def read_csv(path: Path) -> pd.DataFrame:
    """A table that `as_csv` wrote."""
    with opening(path):
        table = pd.read_csv(path, dtype={"group": str}, keep_default_na=False, na_values=[""])
    if "group" in table:
        table["group"] = table["group"].str.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)
    return table


def as_text(header: list[str], rows: list[list[str]], notes: list[str], form: Format) -> str:
    """Any format but CSV, with `notes` below the table."""

    def escape(text: str) -> str:
        text = " ".join(text.split())
        if form == "latex":
            return "".join(_LATEX.get(mark, mark) for mark in text)
        return re.sub(r"([\\`*_<>|&$~]|\](?=\())", r"\\\1", text) if form == "markdown" else text

    style = {"text": "simple", "markdown": "github", "latex": "latex_raw"}[form]
    cells = [list(map(escape, row)) for row in rows]
    table: str = tabulate(cells, list(map(escape, header)), style, disable_numparse=True)
    return table + "\n\n" + "\n".join(map(escape, notes))


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def text(self, form: Format) -> str:
        return as_text(self.header, self.rows, self.notes, form)
