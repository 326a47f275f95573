"""Writing the demo as a study's raw files, without losing what a user changed in them."""

import csv
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import h5py
import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from hvna.attention import cell_boxes
from hvna.config import Seed, Settings
from hvna.data.demo.scenes import (
    DESCRIPTOR_WIDTH,
    HEIGHT,
    MAX_REGIONS,
    WIDTH,
    Asked,
    Thing,
    ask,
    describe,
    detect,
    draw,
    look,
    make_scene,
    read,
)
from hvna.io import explaining_no_room, hash_files, progress, read_json, replacing, say, write_json

STAMP = "generated.json"  # the one file of the demo that DVC owns
_GRID = 7
_IMAGES_PER_FILE = 2000
# GQA's structural and semantic type of each kind of question.
_TYPES = {
    "colour": ("query", "attr"),
    "shape": ("query", "attr"),
    "existence": ("verify", "obj"),
    "count": ("query", "obj"),
    "position": ("choose", "attr"),
}

_RECORD = ".drawn.json"  # the content hashes of the files as they were drawn


@dataclass(frozen=True)
class _Scene:
    image_id: str
    things: list[Thing]
    questions: dict[str, Asked]
    boxes: NDArray[np.float64]  # [R, 4] in pixels

    def object_id(self, thing: Thing) -> str:
        return f"{self.image_id}{self.things.index(thing)}"


class DemoSettings(Settings):
    seed: Seed
    """Of the scenes, the questions and the simulated gaze."""
    train_scenes: PositiveInt
    """The number of training images."""
    val_scenes: PositiveInt
    """The number of evaluation images, which have gaze."""
    viewers: PositiveInt
    """Simulated viewers a question."""


def generate(folder: Path, settings: DemoSettings) -> None:
    # One random stream per part, so that more training scenes leave the scored ones as they are.
    train_rng, val_rng, gaze_rng = np.random.default_rng(settings.seed).spawn(3)
    val = [_scene(number, val_rng) for number in range(settings.val_scenes)]
    train = [_scene(len(val) + number, train_rng) for number in range(settings.train_scenes)]
    with replacing(folder) as scratch:
        for name in ("questions", "features", "images", "gaze"):
            (scratch / name).mkdir(parents=True)
        for split, scenes in (("train", train), ("val", val)):
            _dump(scratch / f"questions/{split}_balanced_questions.json", dict(_records(scenes)))
        _dump(scratch / "questions/val_sceneGraphs.json", {s.image_id: _graph(s) for s in val})
        _write_images_and_features(scratch, val + train)
        _write_gaze(scratch / "gaze", val, settings.viewers, gaze_rng)
        write_json(scratch / STAMP, settings.model_dump())
    say(f"Drew {len(train) + len(val):,} scenes, with simulated gaze on {len(val):,}.")


def _scene(number: int, rng: np.random.Generator) -> _Scene:
    things = make_scene(rng)
    questions = {f"{number:07d}{index}": asked for index, asked in enumerate(ask(things, rng))}
    return _Scene(str(100_000 + number), things, questions, detect(things, rng))


def _dump(path: Path, value: object) -> None:
    path.write_bytes(msgspec.json.encode(value))


def _records(scenes: list[_Scene]) -> Iterator[tuple[str, dict[str, Any]]]:
    for scene in scenes:
        for question_id, asked in scene.questions.items():
            structural, semantic = _TYPES[asked.kind]
            evidence = ",".join(map(scene.object_id, asked.evidence))
            yield (
                question_id,
                {
                    "imageId": scene.image_id,
                    "question": asked.text,
                    "answer": asked.answer,
                    "isBalanced": True,
                    "types": {
                        "structural": structural,
                        "semantic": semantic,
                        "detailed": asked.kind,
                    },
                    "groups": {"global": asked.kind, "local": asked.kind},
                    "semantic": [
                        {
                            "operation": "select",
                            "argument": f"object ({evidence})",
                            "dependencies": [],
                        },
                        {"operation": structural, "argument": asked.kind, "dependencies": [0]},
                    ],
                },
            )


def _graph(scene: _Scene) -> dict[str, Any]:
    objects = {}
    for thing in scene.things:
        x1, y1, x2, y2 = map(int, thing.box)
        place = {"x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1}
        about = {"name": thing.shape, "attributes": [thing.colour], "relations": []}
        objects[scene.object_id(thing)] = about | place
    return {"width": WIDTH, "height": HEIGHT, "objects": objects}


def _write_images_and_features(folder: Path, scenes: list[_Scene]) -> None:
    cells = cell_boxes(_GRID, _GRID) * (WIDTH, HEIGHT, WIDTH, HEIGHT)
    real = np.arange(MAX_REGIONS) < np.array([[len(scene.boxes)] for scene in scenes])
    boxes = np.zeros((*real.shape, 4), np.float32)
    regions = np.zeros((*real.shape, DESCRIPTOR_WIDTH), np.float32)
    grids = np.zeros((len(scenes), len(cells), DESCRIPTOR_WIDTH), np.float32)
    for row, scene in enumerate(progress(scenes, "Drawing scenes")):
        pixels = draw(scene.things)
        png = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
        (folder / f"images/{scene.image_id}.png").write_bytes(png.tobytes())
        described = describe(pixels, np.vstack([cells, scene.boxes]))
        grids[row], regions[row, real[row]] = np.split(described, [len(cells)])
        boxes[row, real[row]] = scene.boxes
    regions[real] = _standardised(regions[real])
    spatial = _standardised(np.concatenate(grids)).reshape(len(scenes), _GRID, _GRID, -1)

    places = {
        scene.image_id: {"file": row // _IMAGES_PER_FILE, "idx": row % _IMAGES_PER_FILE}
        for row, scene in enumerate(scenes)
    }
    objects = {
        s.image_id: places[s.image_id]
        | {"objectsNum": len(s.boxes), "width": WIDTH, "height": HEIGHT}
        for s in scenes
    }
    for stem, info, arrays in (
        ("spatial", places, {"features": spatial.transpose(0, 3, 1, 2)}),
        ("objects", objects, {"features": regions, "bboxes": boxes}),
    ):
        _dump(folder / f"features/gqa_{stem}_info.json", info)
        for number, start in enumerate(range(0, len(scenes), _IMAGES_PER_FILE)):
            with h5py.File(folder / f"features/gqa_{stem}_{number}.h5", "w") as file:
                for name, array in arrays.items():
                    file[name] = array[start : start + _IMAGES_PER_FILE]


def _standardised(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    mean, deviation = rows.mean(0, np.float64), rows.std(0, np.float64)
    return np.asarray((rows - mean) / np.maximum(deviation, 1e-6), np.float32)


def _write_gaze(folder: Path, scenes: list[_Scene], viewers: int, rng: np.random.Generator) -> None:
    reading_rng = rng.spawn(1)[0]
    fixations: list[list[object]] = []
    words: list[list[object]] = []
    for scene in scenes:
        for question_id, asked in scene.questions.items():
            shown = asked.text.split()
            for viewer in range(1, viewers + 1):
                viewing = [question_id, f"sim{viewer}"]
                fixations += [
                    viewing + row for row in look(scene.things, asked.evidence, rng).tolist()
                ]
                dwell = read(shown, reading_rng).tolist()
                words += [[*viewing, at, word, dwell[at]] for at, word in enumerate(shown)]
    for name, columns, rows in (
        ("fixations", ["x", "y", "duration", "start"], fixations),
        ("words", ["position", "word", "dwell"], words),
    ):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            # The last column labels every score that is ever computed from this file.
            table.writerow(["question_id", "viewer", *columns, "simulated"])
            table.writerows([*row, 1] for row in rows)


def refresh(folder: Path, settings: DemoSettings) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        explaining_no_room(folder),
        tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch,
    ):
        generate(new := Path(scratch, "new"), settings)
        drawn, present = _content(new), _content(folder)
        has_record = (folder / _RECORD).exists()
        before = read_json(folder / _RECORD, dict[str, str]) if has_record else drawn
        if has_record and before == drawn:  # the same data, so any edits to it still hold
            (new / STAMP).replace(folder / STAMP)
            return
        write_json(new / _RECORD, drawn)
        if present and present != before:
            names = (folder.with_name(f"{folder.name}-edited-{number}") for number in count(1))
            folder.rename(kept := next(name for name in names if not name.exists()))
            say(f"{folder} may have had edits, and the demo has changed. They are now in {kept}.")
        elif folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def _content(folder: Path) -> dict[str, str]:
    """DVC removes the stamp before the stage runs."""
    return {name: digest for name, digest in hash_files(folder).items() if name != STAMP}
