"""`python -m benchmarks.pipeline`: every stage and command on a generated study shaped like VQA v2.

The features are narrow and the model tiny, so that the time is hvna's own and not arithmetic.
"""

import base64
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
import typer
import yaml
from PIL import Image

from benchmarks.shapes import vqa_lengths
from benchmarks.timing import timed
from hvna.pipeline.init import init

_SPLITS = {"train2014": (443_757, 82_783), "val2014": (214_354, 40_504)}  # questions, images
_WITH_GAZE, _SIZE, _WIDTH, _STEPS = 4000, (640, 480), 16, 100
_LINKS = 50_000  # to one file; ext4 allows 65,000
_NOTEBOOK = "from hvna.notebook import *; run = load_run(); score(run.machine, run.human)"
_KEY = "data/raw/vqa2-mhug/questions/v2_mscoco_val2014_annotations.json"
_COMMANDS = {
    "dvc commit": "dvc commit --force --quiet",
    "dvc repro": "dvc repro",
    "dvc exp run": "dvc exp run",
    "hvna --help": "hvna --help",
    "hvna check": "hvna check",
    "hvna accuracy": f"hvna accuracy --annotations {_KEY} --predictions reports/predictions.json",
    "hvna compare": "hvna compare reports workspace",
    "hvna compare --by-type": "hvna compare reports workspace --by-type",
    "load_run and score": f"python -c '{_NOTEBOOK}'",
}


def _write_questions(folder: Path, split: str, images: range, count: int) -> list[int]:
    rng = np.random.default_rng(count)
    rows = np.sort(np.r_[images, rng.choice(images, count - len(images))])
    ids = (1000 * rows + pd.Series(rows).groupby(rows).cumcount()).tolist()
    words = iter(f"w{number}" for number in rng.zipf(1.3, 15 * count) % 15_000)
    texts = (" ".join(next(words) for _ in range(n)) + "?" for n in vqa_lengths(rng, count)[1])
    asked = [
        {"question_id": i, "image_id": i // 1000, "question": t}
        for i, t in zip(ids, texts, strict=True)
    ]
    votes = (
        np.where(
            rng.random((count, 10)) < 0.7, rng.zipf(1.4, (count, 1)), rng.zipf(1.2, (count, 10))
        )
        % 150_000
    )
    annotations = [
        {
            "question_id": question_id,
            "question_type": f"type {question_id % 65}",
            "answer_type": ("yes/no", "number", "other")[question_id % 3],
            "answers": [
                {"answer": f"a{vote}", "answer_confidence": "yes", "answer_id": at}
                for at, vote in enumerate(given, 1)
            ],
        }
        for question_id, given in zip(ids, votes.tolist(), strict=True)
    ]
    for name, content in (
        (f"v2_OpenEnded_mscoco_{split}_questions", {"questions": asked}),
        (f"v2_mscoco_{split}_annotations", {"annotations": annotations}),
    ):
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(content))
    return list(map(int, ids))


def _write_images_and_features(raw: Path, split: str, images: range) -> None:
    rng = np.random.default_rng(len(images))
    with (raw / f"features/{split}.tsv").open("wb") as table:
        for image, count in zip(images, vqa_lengths(rng, len(images))[0], strict=True):
            if (image - images.start) % _LINKS == 0:
                picture = raw / f"{image}.jpg"  # noise is the hardest to fit in the page
                Image.fromarray(rng.integers(96, 160, (*_SIZE[::-1], 3), np.uint8)).save(
                    picture, quality=30
                )
            (raw / f"images/COCO_{split}_{image:012d}.jpg").hardlink_to(picture)
            boxes = np.sort(rng.random((count, 2, 2)) * _SIZE, 1)
            arrays = (
                base64.b64encode(one.astype("<f4").tobytes())
                for one in (boxes, rng.random((count, _WIDTH)))
            )
            table.write(b"\t".join([b"%d\t%d\t%d\t%d" % (image, *_SIZE, count), *arrays]) + b"\n")


def write_study(folder: Path, share: float) -> None:
    init(folder)
    if not share:
        return
    raw, first = folder / "data/raw/vqa2-mhug", 1
    for name in ("questions", "features", "images", "gaze"):
        (raw / name).mkdir(parents=True)
    for split, counts in _SPLITS.items():
        questions, images = (round(share * count) for count in counts)
        ids = _write_questions(raw / "questions", split, range(first, first + images), questions)
        _write_images_and_features(raw, split, range(first, first + images))
        first += images
    rng = np.random.default_rng(0)
    levels: list[Any] = [
        rng.choice(ids, round(share * _WITH_GAZE), False),
        range(3),
        range(0, 3000, 300),
    ]
    gaze = pd.MultiIndex.from_product(levels, names=["question_id", "viewer", "start"]).to_frame()
    gaze[["x", "y"]] = (rng.beta(3, 3, (len(gaze), 2)) * _SIZE).round(1)
    gaze.assign(duration=200, simulated=1).to_csv(raw / "gaze/fixations.csv", index=False)
    edits: dict[str, dict[str, Any]] = {
        "params.yaml": {"model": {"feature": "region"}},
        "studies/demo.yaml": {"demo": {"train_scenes": 1, "val_scenes": 1}},
        "studies/vqa2-mhug.yaml": {
            "gaze": {"format": "table"},
            "mcan": {"size": "tiny"},
            "train": {"max_steps": _STEPS},
        },
    }
    for name, changes in edits.items():
        values = yaml.safe_load(
            (folder / name).read_text().replace("study: demo", "study: vqa2-mhug")
        )
        (folder / name).write_text(
            yaml.safe_dump(values | {key: values[key] | changes[key] for key in changes})
        )


def main(
    share: Annotated[float, typer.Option(min=0, help="Of VQA v2's size; 0 is the demo.")] = 1.0,
    keep: Annotated[Path | None, typer.Option(help="Make the study here and keep it.")] = None,
    write_only: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        if write_only:
            return write_study(folder, share)
        if not (folder / "dvc.yaml").exists():
            # In a process of its own, since a child starts with its parent's peak memory.
            options = ["--share", str(share), "--keep", str(folder), "--write-only"]
            subprocess.run([sys.executable, "-m", "benchmarks.pipeline", *options], check=True)
        stages = yaml.safe_load((folder / "dvc.yaml").read_text())["stages"]
        for name in stages:
            print(f"{name:28}{timed(f'hvna stage {name}', folder)}", flush=True)
        print(f"page: {(folder / 'reports/index.html').stat().st_size / 1e6:.1f} MB")
        for label, command in _COMMANDS.items():
            if share or _KEY not in command:
                print(f"{label:28}{timed(command, folder)}", flush=True)
    return None


if __name__ == "__main__":
    typer.run(main)
