"""Every format that we parse, cut off and garbled at seeded places."""

import gzip
import json
import os
import shutil
from collections import Counter
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from PIL import Image

from hvna.attention import read_attention
from hvna.data.features.convert import open_source
from hvna.data.features.settings import FeatureSettings
from hvna.data.features.store import grid_features, write_shards
from hvna.data.gaze.formats import open_gaze
from hvna.data.gaze.map_files import read_npy
from hvna.data.gaze.settings import GazeSettings
from hvna.data.gaze.source import common_ids
from hvna.data.images import describe_images, load_rgb
from hvna.data.question_formats import read_loose_questions, read_questions
from hvna.data.questions import QuestionSettings
from hvna.data.submissions import read_submission
from hvna.io import MAX_TEXT_BYTES, InputError, read_text
from hvna.maps.settings import ResizeSettings
from hvna.models.saved import load_trained
from hvna.training.glove import read_glove
from tests import exports, miniatures
from tests.helpers import ROOT

# A place and a few bytes are small already, so shrinking would only cost time.
TRIES = int(os.environ.get("HVNA_FUZZ_TRIES", 15))
QUICK = settings(max_examples=TRIES, phases=[Phase.explicit, Phase.generate])


# Each reader gives the file's records, each a tuple of its values.
def flat(rows):
    return [tuple(map(str, pd.core.common.flatten(row))) for row in rows]


def questions(form, train, evaluated):
    def read(folder):
        settings = QuestionSettings(format=form, train=train, eval=evaluated)
        table, key = read_questions(folder, settings)
        # The answers of the evaluated questions are in the key.
        return flat(table.drop(columns="answers").to_numpy()) + flat(key.rows.to_numpy())

    return read


def features(kind):
    def read(folder):
        source = open_source(folder, kind, FeatureSettings())
        source.survey()
        return [
            (one.image_id, *one.features.ravel().tolist(), one.boxes.tobytes())
            for one in source.read()
        ]

    return read


def gaze(form, subset="", size=miniatures.SIZE, **more):
    def read(folder):
        # The frame's checks would hide what the reader made of the file.
        settings = GazeSettings(format=form, subset=subset, check_frame=False, **more)
        source = open_gaze(folder, settings, exports.QUESTIONS)
        if size == exports.SIZE:
            common_ids(source, ["7", "3", "cup_7"], "the questions")
        found = source.read(dict.fromkeys(source.question_ids, size), 8, ResizeSettings(size=4))
        if found.fixations is None:
            return flat(zip(found.maps.question_ids, found.maps.values, strict=True))
        # A damaged title loses its optional column, and the run says whether durations weigh.
        rows = flat(found.fixations[["question_id", "viewer", "x", "y"]].to_numpy())
        if form != "table":
            rows = flat(found.fixations.to_numpy())
        return rows + (flat(found.words.to_numpy()) if found.words is not None else [])

    return read


def export(name):
    return f"exports/{name}", gaze("table", size=exports.SIZE)


def array(folder):
    values = read_npy(folder / "1_1.npy", 2)
    assert values.tobytes() == np.load(folder / "1_1.npy").tobytes()
    return [(values.dtype.str, *row) for row in values.tolist()]


def picture(folder):
    """Damage spreads through a JPEG, so the size must be right, and the pixels Pillow's."""
    image = load_rgb(folder / "i.jpg")
    assert image.size == describe_images(folder, ["i"])["i"].size
    assert image.tobytes() == Image.open(folder / "i.jpg").convert("RGB").tobytes()
    return [image.size]


def glove(folder):
    rows = read_glove(folder / "glove.txt", list("abcde"))
    return flat((at, row) for at, row in enumerate(rows) if row.any())


def answers(name):
    return lambda folder: list(read_submission(folder / name).answers.items())


def model(folder):
    loaded = load_trained(folder / "model", folder / "features")
    tokens = loaded.stores["region"].gather(["100000"])
    weights = [tuple(value.ravel().tolist()) for value in loaded.network.state_dict().values()]
    return [*weights, (tokens.features.tobytes(), tokens.boxes.tobytes())]


def attention(folder):
    rows = read_attention(folder / "attention.parquet")[0]
    return [(row.question_id, row.weights.tobytes()) for row in rows]


VQA = "vqa2/questions", questions("vqa2", "train2014", "val2014")
GQA = "gqa/questions", questions("gqa", "train_balanced", "val_balanced")
SCANPATHS = "gqa/gaze/air-fixations", gaze("air_d", "scanpaths")
MHUG = "vqa2/gaze", gaze("mhug", "vqa-mhug")
# The file to damage, its folder, its reader, and how many records a few bytes may stand for. That
# is 0 where there are checksums, and more than 2 where one value is shared, as a viewer's name is.
CASES = {
    "vqa questions": ("*OpenEnded*val*", *VQA, 2),
    "vqa annotations": ("*val*annotations*", *VQA, 2),
    "gqa": ("val_b*", *GQA, 2),
    "gqa choices": ("*choices*", *GQA, 2),
    "question table": ("*.csv", "own/questions", questions("table", "train", "val"), 2),
    "chartqa": ("*.json", "own/chartqa", questions("table", "train", "val"), 2),
    "tsv": ("*.tsv", "own/tsv", features("region"), 1),
    "npz": ("*.npz", "own/npz", features("region"), 0),
    "pth": ("73.pth", "vqa2/features/R-50", features("grid"), 1),
    "gqa h5": ("gqa_objects_1.h5", "gqa/features", features("region"), 1),
    "gqa info": ("gqa_objects_info.json", "gqa/features", features("region"), 1),
    "vgg h5": ("*.h5", "vqa1/features", features("grid"), 1),
    "mhug gaze": ("*gaze.pickle", *MHUG, 2),
    "mhug boxes": ("*bboxes.pickle", *MHUG, 12),
    "png": ("420_1.png", "vqa1/gaze", gaze("hat"), 0),
    "npy": ("*.npy", "own/npy", array, 2),
    "scanpath": ("AB.mat", *SCANPATHS, 2),
    "viewers' answers": ("*.json", *SCANPATHS, 3),
    "fixation table": ("f.csv", "own/gaze", gaze("table"), 2),
    "word table": ("words.csv", "own/gaze", gaze("table"), 2),
    "tobii table": ("*.tsv", *export("pro_lab"), 2),
    "eyelink asc": ("P1.asc", *export("eyelink_asc"), 4),
    "smi table": ("*1 Events.txt", *export("smi_events"), 8),
    "gazepoint table": ("P1*", *export("gazepoint"), 8),
    "pupil table": ("*surface_7.csv", *export("pupil_core"), 2),
    "coco-search18": ("*.json", *export("coco_search"), 4),
    "xlsx": ("*.xlsx", *export("workbook"), 0),
    "parquet": ("*.parquet", *export("parquet"), 8),
    "glove": ("glove.txt", "own", glove, 2),
    "predictions": ("p.json", "own", answers("p.json"), 2),
    "jsonl": ("p.jsonl", "own", answers("p.jsonl"), 2),
    "gzip": ("t.gz", "own", answers("t.gz"), 0),
    "image": ("i.jpg", "own", picture, 1),
    "shard": ("shard-*", "stored", model, 0),
    "shard index": ("index.parquet", "stored", model, 0),
    "model record": ("model.json", "stored", model, 0),
    "weights": ("*.safetensors", "stored", model, 0),
    "attention": ("attention.parquet", "stored", attention, 0),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("formats")
    miniatures.vqa2_mhug(root / "vqa2")
    miniatures.vqa1_hat(root / "vqa1")
    miniatures.gqa_air(root / "gqa")
    shutil.copytree(ROOT / "tests/data/format-1/san/data", root / "stored")
    shutil.copytree(ROOT / "tests/data/format-1/features/region", root / "stored/features/region")
    own = root / "own"
    for name in ("questions", "chartqa", "tsv", "npz", "npy", "gaze"):
        (own / name).mkdir(parents=True)
    for name in (
        "pro_lab",
        "eyelink_asc",
        "smi_events",
        "gazepoint",
        "pupil_core",
        "coco_search",
        "workbook",
        "parquet",
    ):
        (root / "exports" / name).mkdir(parents=True)
        getattr(exports, name)(root / "exports" / name)
    six = range(1, 7)
    texts = {
        "questions/q.csv": "question_id,image,question\n"
        + "".join(f'{n},a{n}.png,"Red, or blue?"\n' for n in six),
        "chartqa/q.json": json.dumps(
            [{"imgname": "a.png", "query": "Sum?", "label": n} for n in six]
        ),
        "gaze/f.csv": "question_id,viewer,x,y,duration\n"
        + "".join(f"{n},a,1{n}.5,2{n},300\n" for n in six),
        "gaze/words.csv": "question_id,viewer,position,word,dwell\n"
        + "".join(f"1,a,{n},Red,12{n}\n" for n in six),
        "tsv/f.tsv": "".join(miniatures.tsv_row(n, *miniatures.regions(n, 3, 6)) for n in six),
        "glove.txt": "".join(f"{word} 0.5 -1.25 {at}\n" for at, word in enumerate("abcde")),
        "p.json": json.dumps([{"questionId": str(n), "prediction": "red"} for n in six]),
        "p.jsonl": "".join(json.dumps({"question_id": n, "text": "Red"}) + "\n" for n in six),
    }
    for name, text in texts.items():
        (own / name).write_text(text)
    values, boxes = miniatures.regions(0, 3, 6)
    np.savez(own / "npz/1.npz", x=values, bbox=boxes, image_w=64, image_h=48)
    np.save(own / "npy/1_1.npy", values)
    (own / "t.gz").write_bytes(gzip.compress(texts["p.json"].encode(), mtime=0))
    miniatures.grey(own / "i.jpg", 0, (20, 30))
    return root


@cache
def undamaged(files, name):
    _, folder, read, _ = CASES[name]
    return read(files / folder)


def damaged(files, name, change):
    """The records before and after the change; None after if the file is refused by name."""
    pattern, folder, read, _ = CASES[name]
    path = sorted((files / folder).rglob(pattern))[0]
    whole, content = undamaged(files, name), path.read_bytes()
    path.write_bytes(change(content))
    try:
        return whole, read(files / folder)
    except InputError as error:
        assert str(files) in str(error)  # noqa: PT017
        return whole, None
    finally:
        path.write_bytes(content)


def only_in(ours, theirs):
    return list((Counter(ours) - Counter(theirs)).elements())


def is_local(whole, found, records, values):
    """Whether all but so many records are as they were, and the others but for so many values."""
    lost, gained = only_in(whole, found), only_in(found, whole)
    new = set(chain(*gained)) - set(chain(*whole))
    return max(len(lost), len(gained)) <= records and len(new) <= (values + 1) * records


def test_the_check_of_garbled_files_can_fail():
    whole = [(n, *range(10 * n, 10 * n + 10)) for n in range(5)]
    assert is_local(whole, [(0, -1, *whole[0][2:]), *whole[1:]], 1, 1)
    assert not is_local(whole, whole[2:], 1, 1)
    assert not is_local(whole, [tuple(value + 0.5 for value in whole[0]), *whole[1:]], 1, 6)


# Headers are at the two ends of a file, so those get as many tries as all the rest.
PLACES = st.floats(0, 1, exclude_max=True) | st.integers(-300, 300)


def offset(place, content):
    return place % len(content) if isinstance(place, int) else int(place * len(content))


@pytest.mark.parametrize("name", CASES)
@QUICK
@given(PLACES)
@example(0)
@example(-2)
def test_a_cut_off_file_is_refused_or_what_is_left_is_right(files, name, place):
    whole, found = damaged(files, name, lambda content: content[: offset(place, content)])
    if found is not None:
        # A text table cut in its last cell is a valid table: many end with no line break.
        assert len(only_in(found, whole)) <= name.endswith(("table", "asc"))


@pytest.mark.parametrize("name", CASES)
@QUICK
@given(PLACES, st.binary(min_size=1, max_size=6))
def test_a_garbled_file_is_refused_or_all_that_was_not_hit_is_right(files, name, place, noise):
    def garble(content):
        at = offset(place, content)
        return content[:at] + noise + content[at + len(noise) :]

    whole, found = damaged(files, name, garble)
    assert found is None or is_local(whole, found, CASES[name][3], len(noise))


def test_input_past_a_limit_is_refused_at_once(tmp_path):
    Image.new("1", (11_000, 11_000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png is past the limit of 120,000,000 pixels"):
        describe_images(tmp_path, ["huge"])
    with pytest.raises(InputError, match="has 4,225 tokens, past the limit"):
        write_shards(tmp_path / "grid", [grid_features("1", "f.pth", np.ones((2, 65, 65)))], "")
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match=r"sparse\.csv is past the limit of 4 GB"):
        read_loose_questions(tmp_path / "sparse.csv")
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.float32, (24_000, 24_000))
    with pytest.raises(InputError, match=r"huge\.npy is past the limit of 500 MB"):
        read_npy(tmp_path / "huge.npy", 2)
    (tmp_path / "q.csv").write_text("question_id,image,question\n1,a," + "Why? " * 1001)
    with pytest.raises(InputError, match="past the limit of 5,000 characters"):
        read_loose_questions(tmp_path / "q.csv")
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bytes(10**6)))
    with pytest.raises(InputError, match="past the limit"):
        read_text(tmp_path / "bomb.gz", 10**4)
