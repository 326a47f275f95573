"""The attention table: what every model writes, and all that later steps know of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hvna.store import Metadata, opening, read_table, write_table

_LARGE = ("weight", "kind", "box", "heads")  # columns that are read as arrays


@dataclass(frozen=True)
class Attention:
    """One question's attention over T image tokens and W words."""

    question_id: str
    image_size: tuple[int, int] | None  # width and height in pixels, where known
    weights: NDArray[np.float32]  # [T]
    boxes: NDArray[np.float64]  # [T, 4]: x1, y1, x2, y2 as fractions of the image
    is_region: NDArray[np.bool_]  # [T]; the other tokens are cells
    words: list[str]  # [W]: the question, split at white space
    word_weights: NDArray[np.float32]  # [W]
    # [K, T], for the method `readout`: each head's weights over their mean, to the power 1/4, which
    # keeps small ones within float16's range.
    heads: NDArray[np.float16] | None = None
    repeats_neutral: bool = False  # whether `contrast` divided it by nearly itself

    def with_heads(self, weights: NDArray[np.float32]) -> Self:
        """`weights` [K, T] each sum to 1."""
        return replace(self, heads=((weights * weights.shape[1]) ** 0.25).astype(np.float16))

    def head_weights(self) -> NDArray[np.float32]:
        assert self.heads is not None
        return np.square(np.square(self.heads, dtype=np.float32)) / np.float32(len(self.weights))

    def uniform(self) -> Self:
        return replace(self, weights=np.full_like(self.weights, 1 / len(self.weights)))


def cell_boxes(rows: int, columns: int) -> NDArray[np.float64]:
    """[rows * columns, 4]: the boxes of a grid over the whole image, row by row."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    return np.column_stack([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows])


def write_attention(path: Path, attention: Sequence[Attention], **metadata: Any) -> None:
    offsets = np.cumsum([0, *(len(row.weights) for row in attention)])
    weights = _joined([row.weights for row in attention], np.float32)
    corners = _joined([row.boxes.ravel() for row in attention], np.float64)
    is_region = _joined([row.is_region for row in attention], np.int8)
    sizes = [row.image_size or (None, None) for row in attention]
    columns = {
        "question_id": pa.array([row.question_id for row in attention], pa.string()),
        "image_width": pa.array([width for width, _ in sizes], pa.int32()),
        "image_height": pa.array([height for _, height in sizes], pa.int32()),
        "weight": pa.ListArray.from_arrays(offsets, weights),
        "kind": pa.ListArray.from_arrays(offsets, pa.array(["cell", "region"]).take(is_region)),
        "box": pa.ListArray.from_arrays(offsets, pa.FixedSizeListArray.from_arrays(corners, 4)),
        "word": pa.array([row.words for row in attention], pa.list_(pa.string())),
        "word_weight": pa.array([row.word_weights for row in attention], pa.list_(pa.float32())),
    }
    if heads := [row.heads.ravel() for row in attention if row.heads is not None]:
        ends = np.cumsum([0, *map(len, heads)])
        columns["heads"] = pa.LargeListArray.from_arrays(ends, np.concatenate(heads))
    if any(flags := [row.repeats_neutral for row in attention]):
        columns["repeats_neutral"] = pa.array(flags)
    write_table(path, "attention", pa.table(columns), **metadata)


def _joined(parts: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate(parts or [np.empty(0, dtype)], dtype=dtype)


def read_attention(path: Path) -> tuple[list[Attention], Metadata]:
    table, metadata = read_table(path, "attention")
    with opening(path, pa.ArrowException):
        return _rows(table), metadata


def _rows(table: pa.Table) -> list[Attention]:
    weight, kind, box = (table[name].combine_chunks() for name in ("weight", "kind", "box"))
    offsets = weight.offsets.to_numpy()
    weights = weight.flatten().to_numpy()
    boxes = box.flatten().flatten().to_numpy().reshape(-1, 4)
    is_region = np.asarray(pc.equal(kind.flatten(), "region"))
    rows = table.select([name for name in table.column_names if name not in _LARGE]).to_pylist()
    heads = table["heads"] if "heads" in table.column_names else None
    return [
        Attention(
            row["question_id"],
            (row["image_width"], row["image_height"]) if row["image_width"] else None,
            weights[start:end],
            boxes[start:end],
            is_region[start:end],
            row["word"],
            np.array(row["word_weight"], np.float32),
            None if heads is None else heads[at].values.to_numpy().reshape(-1, end - start),
            row.get("repeats_neutral", False),
        )
        for at, (row, start, end) in enumerate(zip(rows, offsets[:-1], offsets[1:], strict=True))
    ]
