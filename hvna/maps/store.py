"""A set of maps by question, and its file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Self
from weakref import finalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hvna.store import Metadata, map_arrays, write_arrays

ReadRows = Callable[[slice | NDArray[np.intp]], NDArray[np.float32]]

GRID = 56  # cells a side where information gain is measured
MOST_IN_MEMORY = 2**25  # bytes of one set of maps
_ROWS_AT_ONCE = 128


class MapsOnDisk:
    """[N, S, S]. Each reading maps the file afresh, so that memory does not grow with it."""

    def __init__(self, open_mapping: Callable[[], NDArray[np.float32]]) -> None:
        self._open, self.shape = open_mapping, open_mapping().shape

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        return np.array(self._open()[rows])

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (one for rows in in_chunks(np.arange(len(self))) for one in self[rows])


MapArray = NDArray[np.float32] | MapsOnDisk  # `[:]` gives all of either as an array


class MapStack:
    """Maps that are made a few at a time. A large study's wait in a scratch file."""

    def __init__(self, size: int) -> None:
        self._size, self._file = size, SpooledTemporaryFile(MOST_IN_MEMORY)  # noqa: SIM115

    def add(self, maps: NDArray[Any]) -> None:
        self._file.write(maps.astype(np.float32, copy=False).tobytes())

    def finish(self) -> MapArray:
        file, shape = self._file, (-1, self._size, self._size)
        is_large = file.tell() > MOST_IN_MEMORY
        file.seek(0)
        if is_large:
            whole = np.memmap(file, np.float32, "r").reshape(shape).shape
            maps = MapsOnDisk(lambda: np.memmap(file, np.float32, "r", shape=whole))
            finalize(maps, file.close)
            return maps
        with file:
            return np.frombuffer(bytearray(file.read()), np.float32).reshape(shape)


def _load(path: Path, kind: str) -> tuple[MapArray, dict[str, NDArray[Any]], Metadata]:
    """A file's maps, its other arrays, and its metadata."""
    arrays, metadata = map_arrays(path, kind)
    if (maps := arrays.pop("maps")).nbytes <= MOST_IN_MEMORY:
        return maps, arrays, metadata
    return MapsOnDisk(lambda: map_arrays(path, kind, check=False)[0]["maps"]), arrays, metadata


@dataclass(frozen=True)
class Maps:
    question_ids: list[str]  # sorted, so the rows of all of a run's files line up
    values: MapArray  # [N, S, S]
    # How they were made, which travels on to the results.
    metadata: Metadata = field(default_factory=dict)

    def save(self, path: Path) -> None:
        question_ids = np.array(self.question_ids, np.str_)
        arrays = {"question_ids": question_ids, "maps": self.values}
        write_arrays(path, "maps", arrays, **self.metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        values, arrays, metadata = _load(path, "maps")
        return cls(arrays["question_ids"].tolist(), values, metadata)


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
    values: MapArray  # [N, S, S]

    def save(self, path: Path) -> None:
        labels = {str(name): np.array(self.labels[name].tolist(), np.str_) for name in self.labels}
        write_arrays(path, "slices", {"maps": self.values, **labels})

    @classmethod
    def load(cls, path: Path) -> Self:
        values, labels, _ = _load(path, "slices")
        return cls(pd.DataFrame(labels, dtype="str"), values)


class SliceStack:
    def __init__(self, size: int) -> None:
        self._maps, self._labels = MapStack(size), list[pd.DataFrame]()

    def add(self, question_ids: ArrayLike, by: str, groups: ArrayLike, maps: NDArray[Any]) -> None:
        """One of `question_ids` and `groups` may be a single name for all."""
        labels = {"question_id": question_ids, "by": by, "group": groups}
        self._labels.append(pd.DataFrame(labels, dtype="str"))
        self._maps.add(maps)

    def finish(self) -> Slices | None:
        values = self._maps.finish()
        return Slices(pd.concat(self._labels, ignore_index=True), values) if len(values) else None
