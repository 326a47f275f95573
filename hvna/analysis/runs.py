"""Finished runs and their maps, from folders or from DVC."""

import posixpath
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.evaluation import Evidence
from hvna.analysis.run_info import RunInfo
from hvna.io import InputError
from hvna.maps.resize import resize
from hvna.maps.store import GRID, ReadRows
from hvna.store import map_arrays, opening, read_frame, read_table, write_arrays

_AT_ONCE = 512


@dataclass(frozen=True)
class RunMaps:
    """In the order of the run's scores."""

    machine: NDArray[np.float32]  # [N, S, S]
    human: NDArray[np.float32]
    shown_machine: NDArray[np.uint8]  # each from 0 to its maximum, 255
    shown_human: NDArray[np.uint8]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        shown = (_shrink(evidence.fine[name], len(evidence.human)) for name in ("image", "human"))
        return cls(evidence.machine, evidence.human, *shown)

    @classmethod
    def empty(cls) -> Self:
        scored, shown = np.empty((0, 0, 0), np.float32), np.empty((0, 0, 0), np.uint8)
        return cls(scored, scored, shown, shown)

    def save(self, path: Path) -> None:
        write_arrays(path, "run maps", vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**map_arrays(path, "run maps")[0])


def _shrink(read: ReadRows, count: int) -> NDArray[np.uint8]:
    parts = []
    for start in range(0, count, _AT_ONCE):
        maps = read(slice(start, start + _AT_ONCE))
        maps = resize(maps, GRID) if maps.shape[1] > GRID else maps
        highest = maps.max((1, 2), keepdims=True)
        parts.append((255 * maps / np.where(highest, highest, 1)).round().astype(np.uint8))
    return np.concatenate(parts)


@dataclass(frozen=True)
class Results:
    name: str
    scores: pd.DataFrame  # of the questions with gaze, by question id
    info: RunInfo
    answers: pd.DataFrame | None = None  # of all graded questions, likewise
    file: Callable[[str], Path] = Path  # from a path relative to the results' folder

    @cached_property
    def maps(self) -> RunMaps:
        if not (path := self.file("maps.npz")).exists():
            raise InputError(f"{self.name} has no maps.npz. Score it again with this hvna.")
        return RunMaps.load(path)


class _Revision:
    """Files of a DVC experiment or git revision, copied out of the cache when asked for."""

    def __init__(self, name: str) -> None:
        self._name, self._scratch = name, tempfile.TemporaryDirectory()

    def __call__(self, name: str) -> Path:
        from dvc.api import DVCFileSystem  # slow to import

        source, copy = (
            posixpath.normpath(f"reports/{name}"),
            Path(self._scratch.name, Path(name).name),
        )
        try:
            files = DVCFileSystem(rev=self._name)
            if name == "scores.parquet" or files.exists(source):
                copy.write_bytes(files.read_bytes(source))
        except Exception as error:  # DVC and its git backends share no base class
            raise InputError(
                f"{self._name} is neither a folder with a scores.parquet nor an experiment or "
                "revision whose results are in DVC's cache. `dvc exp list --all-commits` lists "
                "experiments; a revision needs a committed dvc.lock, and a `dvc repro` while it "
                "is checked out."
            ) from error
        return copy


def load_results(name: str) -> Results:
    """A folder of results, `workspace`, or a DVC experiment or git revision."""
    given = Path("reports" if name == "workspace" else name).absolute()
    folders = [one for one in (given, given / "reports") if (one / "scores.parquet").is_file()]
    file = folders[0].joinpath if folders else _Revision(name)
    table, stored = read_table(path := file("scores.parquet"), "scores")
    with opening(path):
        info = RunInfo.from_stored(stored)
    graded = file("answers.parquet") if info.accuracy else None
    answers = (
        read_frame(graded, "answers").set_index("question_id")
        if graded and graded.exists()
        else None
    )
    return Results(name, table.to_pandas().set_index("question_id"), info, answers, file)
