"""What every source of human attention offers, and how it joins to questions."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import pandas as pd

from hvna.data.images import Size
from hvna.io import InputError, some
from hvna.maps.settings import ResizeSettings
from hvna.maps.store import Maps, Slices
from hvna.store import Metadata


@dataclass(frozen=True)
class Gaze:
    maps: Maps
    # question_id, viewer, x and y as fractions of the image, and whatever else was recorded
    fixations: pd.DataFrame | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    # question_id, viewer, position and dwell of each word of the question, and its text if known
    words: pd.DataFrame | None = None
    slices: Slices | None = None
    # Where gaze is maps by viewer: those of the questions that have several, for the ceiling.
    viewer_maps: Slices | None = None


@dataclass(frozen=True)
class Files:
    """What a source made of its files."""

    read: int
    unread: list[str] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)

    @property
    def left_out(self) -> dict[str, int]:
        return {"files_not_read": len(self.unread)}

    def metadata(
        self, fixations: pd.DataFrame | None = None, asked: Collection[str] = ()
    ) -> Metadata:
        """For the account that a run prints. `fixations` are all that the files have."""
        metadata: Metadata = {
            "files": self.read,
            "formats": self.formats,
            "unread": some(self.unread),
        }
        if fixations is not None:
            metadata |= {"fixations": len(fixations), "viewers": fixations["viewer"].nunique()}
            others = fixations["question_id"][~fixations["question_id"].isin(list(asked))]
            metadata |= {
                "of_other_questions": len(others),
                "other_questions": some(others.unique()),
            }
        return metadata


def path_pattern(files: str) -> re.Pattern[str]:
    """`gaze.files` as an expression for the end of a path. A field or `*` stays within one name."""
    fields = {f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in ("viewer", "question_id", "image")}
    marks = {"*": "[^/]*", **fields}
    parts = re.split(r"({\w+}|\*)", files.replace("\\", "/"))
    return re.compile("(?:.*/)?" + "".join(marks.get(p) or re.escape(p) for p in parts), re.I)


class Source(Protocol):
    path: Path
    question_ids: list[str]
    in_pixels: bool  # whether `read` needs the images' sizes

    def read(self, sizes: Mapping[str, Size | None], size: int, scored: ResizeSettings) -> Gaze:
        """Maps [N, size, size], and slices as `scored`, given each question's image size."""


def common_ids(source: Source, other_ids: Collection[str], other: str) -> list[str]:
    """The source's questions that are among `other_ids`, sorted. `other` names those."""
    ours, theirs = set(source.question_ids), set(other_ids)
    # A spreadsheet rewrites only some ids, and the rest would still join.
    mangled = {loosely(question_id): question_id for question_id in sorted(theirs - ours)}
    for question_id in sorted(ours - theirs):
        if twin := mangled.get(loosely(question_id)):
            raise InputError(
                f"{source.path} has question {question_id!r} where {other} has {twin!r}. Ids are "
                "text: restore the leading zeros or letter case, and save the column as text."
            )
    if not ours & theirs:
        raise InputError(
            f"{source.path} and {other} have no question in common: the first has "
            f"{some(sorted(ours))}; the second {some(sorted(theirs))}. Check that both are from "
            "the same data set, version and split."
        )
    return sorted(ours & theirs)


def loosely(question_id: str) -> str:
    """What is left of an id when a spreadsheet has rewritten it."""
    return question_id.casefold().removesuffix(".0").lstrip("0")
