"""A set of maps by question, and its file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hvna.store import Metadata, map_arrays, write_arrays

ReadRows = Callable[[slice | NDArray[np.intp]], NDArray[np.float32]]

GRID = 56  # cells a side where information gain is measured
_ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Maps:
    question_ids: list[str]  # sorted, so the rows of all of a run's files line up
    values: NDArray[np.float32]  # [N, S, S]
    metadata: Metadata = field(
        default_factory=dict
    )  # how they were made; travels on to the results

    def save(self, path: Path) -> None:
        arrays = {"question_ids": np.array(self.question_ids, np.str_), "maps": self.values}
        write_arrays(path, "maps", arrays, **self.metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, metadata = map_arrays(path, "maps")
        return cls(arrays["question_ids"].tolist(), arrays["maps"], metadata)


def row_reader(path: Path) -> ReadRows:
    """Reads some maps of a file. Each mapping ends at once, so memory does not grow with it."""
    map_arrays(path, "maps")
    return lambda rows: np.array(map_arrays(path, "maps", check=False)[0]["maps"][rows])


def in_chunks(rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """A few rows at a time, so that reading them takes little memory."""
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def sum_by_group(
    read: ReadRows, groups: NDArray[np.intp], wanted: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The sum of the maps of each `wanted` group, in ascending order. `groups` [N] says whose."""
    sums = np.zeros((len(wanted), *read(slice(1)).shape[1:]))
    for rows in in_chunks(np.flatnonzero(np.isin(groups, wanted))):
        for place, values in zip(np.searchsorted(wanted, groups[rows]), read(rows), strict=True):
            sums[place] += values
    return sums


@dataclass(frozen=True)
class Slices:
    """Human maps from a part of a question's gaze."""

    labels: pd.DataFrame  # question_id; `by`: viewer, viewer_answer or second; `group`: which one
    values: NDArray[np.float32]  # [N, S, S]

    @classmethod
    def of(
        cls, question_ids: ArrayLike, by: str, groups: ArrayLike, values: NDArray[np.float32]
    ) -> Self:
        labels = pd.DataFrame({"question_id": question_ids, "by": by, "group": groups}, dtype="str")
        return cls(labels, values)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        labels = pd.concat([part.labels for part in parts], ignore_index=True)
        return cls(labels, np.concatenate([part.values for part in parts]))

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return type(self)(self.labels[kept].reset_index(drop=True), self.values[kept])

    def save(self, path: Path) -> None:
        labels = {str(name): np.array(self.labels[name].tolist(), np.str_) for name in self.labels}
        write_arrays(path, "slices", {"maps": self.values, **labels})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, _ = map_arrays(path, "slices")
        values = arrays.pop("maps")
        return cls(pd.DataFrame(arrays, dtype="str"), values)
