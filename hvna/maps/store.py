"""A set of maps by question, and its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hvna.core.store import Notes, map_arrays, write_arrays


@dataclass(frozen=True)
class Maps:
    question_ids: list[str]
    values: NDArray[np.float32]  # [N, S, S]
    notes: Notes = field(default_factory=dict)  # how they were made; travels on to the results

    def select(self, question_ids: list[str]) -> NDArray[np.float32]:
        row_of = {question_id: row for row, question_id in enumerate(self.question_ids)}
        return self.values[[row_of[question_id] for question_id in question_ids]]

    def save(self, path: Path) -> None:
        arrays = {"question_ids": np.array(self.question_ids, np.str_), "maps": self.values}
        write_arrays(path, "maps", arrays, **self.notes)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, notes = map_arrays(path, "maps")
        return cls(arrays["question_ids"].tolist(), arrays["maps"], notes)
