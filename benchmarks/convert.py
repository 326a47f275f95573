"""`python -m benchmarks.convert`: time and peak memory of converting large generated features."""

import base64
import json
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import typer

from benchmarks.timing import peak_gigabytes
from hvna.data.features.convert import convert
from hvna.data.features.settings import FeatureSettings

_WIDTH, _REGIONS = 2048, 100


def _write_h5(folder: Path, size: float) -> None:
    features = np.random.default_rng(0).random((_REGIONS, _WIDTH), np.float32)
    count = int(size / features.nbytes) + 1
    with h5py.File(folder / "gqa_objects_0.h5", "w") as file:
        file["bboxes"] = np.tile(np.array([1, 2, 30, 40], np.float32), (count, _REGIONS, 1))
        rows = file.create_dataset("features", (count, *features.shape), "f4")
        for index in range(count):
            rows[index] = features
    about = {"file": 0, "objectsNum": _REGIONS, "width": 640, "height": 480}
    info = {str(index): about | {"idx": index} for index in range(count)}
    (folder / "gqa_objects_info.json").write_text(json.dumps(info))


def _write_tsv(folder: Path, size: float) -> None:
    features = np.random.default_rng(0).random((36, _WIDTH), np.float32)
    boxes = np.tile(np.array([1, 2, 30, 40], np.float32), (36, 1))
    tail = b"\t".join(base64.b64encode(array.tobytes()) for array in (boxes, features))
    with (folder / "features.tsv").open("wb") as file:
        for index in range(int(size / len(tail)) + 1):
            file.write(b"%d\t640\t480\t36\t%s\r\n" % (index, tail))


def _convert(raw: Path) -> tuple[float, float]:
    start = time.perf_counter()
    convert(raw, raw, {"region": None}, FeatureSettings(), raw.with_name("shards"))
    return time.perf_counter() - start, peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def main(gigabytes: float = 5) -> None:
    for name, write in (("h5", _write_h5), ("tsv", _write_tsv)):
        with tempfile.TemporaryDirectory() as scratch:
            raw = Path(scratch) / "raw"
            raw.mkdir()
            write(raw, gigabytes * 1e9)
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds, peak = fresh.apply(_convert, (raw,))
        print(f"{name}: {gigabytes:g} GB in {seconds:.0f} s, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    typer.run(main)
