"""`python -m benchmarks.scale`: `hvna score` on generated studies of several shapes."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from PIL import Image

from benchmarks.timing import timed

_PER_IMAGE, _SIZE = 3, (640, 480)
# Questions, viewers, and each viewer's fixations on each question.
_SHAPES = ["4000x3x10", "4000x50x10", "20000x50x10", "8x50x2500"]


def write_study(folder: Path, count: int, viewers: int, fixations: int) -> None:
    rng = np.random.default_rng(0)
    for name in ("maps", "images"):
        (folder / name).mkdir()
    Image.new("L", _SIZE).save(folder / "blank.jpg")
    images = [f"{question // _PER_IMAGE}.jpg" for question in range(count)]
    for name in set(images):
        (folder / "images" / name).hardlink_to(folder / "blank.jpg")
    questions = pd.DataFrame({"question_id": range(count), "image": images, "question": "Why?"})
    questions.assign(type=rng.integers(10, size=count)).to_csv(folder / "q.csv", index=False)
    for question in range(count):
        np.save(folder / f"maps/{question}.npy", rng.random((24, 24), np.float32))
    levels = [range(count), range(viewers), range(0, 300 * fixations, 300)]
    rows = pd.MultiIndex.from_product(levels, names=["question_id", "viewer", "start"]).to_frame()
    rows[["x", "y"]] = (rng.beta(3, 3, (len(rows), 2)) * _SIZE).round(1)
    rows["duration"] = rng.integers(80, 300, len(rows))
    rows["correct"] = rng.integers(2, size=count * viewers).repeat(fixations)
    rows.to_csv(folder / "f.csv", index=False)


def main(
    shapes: Annotated[list[str] | None, typer.Argument(help="Such as 4000x50x10.")] = None,
) -> None:
    command = "hvna score --machine maps --human f.csv --images images --questions q.csv --out out"
    for shape in shapes or _SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            # In a process of its own, since a child starts with its parent's peak memory.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_study, Path(scratch), *map(int, shape.split("x"))).result()
            megabytes = Path(scratch, "f.csv").stat().st_size / 1e6
            print(f"{shape:14}{megabytes:5.0f} MB {timed(command, Path(scratch))}", flush=True)


if __name__ == "__main__":
    typer.run(main)
