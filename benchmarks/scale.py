"""`python -m benchmarks.scale`: `hvna score` on generated studies with three viewers a question."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.timing import peak_gigabytes

_VIEWERS, _FIXATIONS, _PER_IMAGE, _SIZE = 3, 10, 3, (640, 480)


def _write_study(folder: Path, count: int) -> None:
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
    levels = [range(count), range(_VIEWERS), range(0, 300 * _FIXATIONS, 300)]
    rows = pd.MultiIndex.from_product(levels, names=["question_id", "viewer", "start"]).to_frame()
    rows[["x", "y"]] = (rng.beta(3, 3, (len(rows), 2)) * _SIZE).round(1)
    rows["duration"] = rng.integers(80, 300, len(rows))
    rows["correct"] = rng.integers(2, size=count * _VIEWERS).repeat(_FIXATIONS)
    rows.to_csv(folder / "f.csv", index=False)


def main() -> None:
    options = "score --machine maps --human f.csv --images images --questions q.csv --out out"
    for count in (4000, 40_000):
        with tempfile.TemporaryDirectory() as scratch:
            _write_study(Path(scratch), count)
            command = [str(Path(sys.executable).with_name("hvna")), *options.split()]
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status:
            sys.exit("hvna score failed")
        print(f"{count:,} questions: {seconds:.1f} s, peak memory {peak_gigabytes(usage):.2f} GB")


if __name__ == "__main__":
    main()
