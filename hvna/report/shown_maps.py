"""The maps that stay with a run's results: those that were scored, and finer ones to look at."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hvna.core.store import map_arrays, write_arrays
from hvna.maps.resize import resize
from hvna.maps.store import GRID, ReadRows
from hvna.metrics.evaluation import Evidence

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
