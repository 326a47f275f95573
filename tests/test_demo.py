import json
import re
from functools import partial

import numpy as np
import pytest

from hvna.analysis.baselines import centre_map
from hvna.analysis.scoring import score_pairs
from hvna.data.demo.generate import DemoSettings, generate, refresh
from hvna.data.demo.scenes import COLOURS
from hvna.data.gaze.formats import open_gaze, read_gaze
from hvna.data.images import describe_images, load_rgb
from hvna.data.question_formats import read_questions
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings, ResizeSettings
from hvna.pipeline.inputs import Hasher
from hvna.pipeline.settings import load_study
from hvna.report.verdict import findings
from tests.helpers import ROOT, attention, summarised

STUDY = load_study("demo", ROOT / "studies")


@pytest.fixture(scope="module")
def records(demo):
    """Each evaluation question with its scene graph and its evidence."""
    graphs = json.loads((demo / "questions/val_sceneGraphs.json").read_text())
    records = json.loads((demo / "questions/val_balanced_questions.json").read_text())
    for record in records.values():
        record["scene"] = graphs[record["imageId"]]
        object_ids = re.findall(r"\d+", record["semantic"][0]["argument"])
        record["evidence"] = [record["scene"]["objects"][key] for key in object_ids]
    return records


def test_answers_are_true_of_the_drawn_scene(demo, records):
    for record in records.values():
        pixels = np.asarray(load_rgb(demo / f"images/{record['imageId']}.png"))
        things = {}
        for thing in record["scene"]["objects"].values():
            x, y = thing["x"] + thing["w"] // 2, thing["y"] + thing["h"] // 2
            colour = next(name for name, rgb in COLOURS.items() if rgb == tuple(pixels[y, x]))
            things[colour] = (thing["name"], x, y)
        words, answer = record["question"].rstrip("?").split(), record["answer"]
        shapes = [shape for shape, _, _ in things.values()]
        match record["types"]["detailed"]:
            case "colour":
                assert (things[answer][0], shapes.count(words[-1])) == (words[-1], 1)
            case "shape":
                assert things[words[-2]][0] == answer
            case "existence":
                assert (things.get(words[-2], [None])[0] == words[-1]) == (answer == "yes")
            case "count":
                assert shapes.count(words[2][:-1]) == int(answer)
            case _:
                _, x, y = things[words[2]]
                assert {"left": x < 140, "right": x > 140, "top": y < 105, "bottom": y > 105}[
                    answer
                ]
    assert len({record["types"]["detailed"] for record in records.values()}) == 5


def test_attention_on_the_evidence_beats_the_centre_and_misplaced_attention_does_not(demo, records):
    questions = read_questions(demo / "questions", STUDY.questions)[0]
    questions = questions[questions["split"] == "eval"]
    images = partial(describe_images, demo / "images")
    source = open_gaze(demo / "gaze", STUDY.gaze)
    gaze = read_gaze(
        source, STUDY.gaze, questions, demo / "images", images, 112, ResizeSettings()
    ).maps
    assert gaze.metadata["simulated"]
    human = resize(gaze.values, 14)
    planted = []
    for record in records.values():
        size = record["scene"]["width"], record["scene"]["height"]
        boxes = [[o["x"], o["y"], o["x"] + o["w"], o["y"] + o["h"]] for o in record["evidence"]]
        planted.append(attention(np.ones(len(boxes)), boxes / np.tile(size, 2), size=size))
    maps = resize(remap(planted, RemapSettings(kernel="gaussian")), 14)

    def scores(values):
        return score_pairs(values, human).mean()

    images, texts = (
        [record[key] for record in records.values()] for key in ("imageId", "question")
    )
    verdict = findings(summarised(maps, human, images, question=texts))
    for key in ("predicts_gaze", "depends_on_image", "depends_on_question"):
        assert verdict[key].answer == "yes"

    ours, centre = scores(maps), scores(centre_map(14)[None])
    assert ours["auc"] > centre["auc"] + 0.1
    assert ours["jsd"] < centre["jsd"] / 2
    assert ours["rho"] > centre["rho"] + 0.2
    for misplaced in (maps[:, :, ::-1], maps[:, ::-1], maps.transpose(0, 2, 1)):
        ours = scores(misplaced)
        assert ours["auc"] < centre["auc"]
        assert ours["jsd"] > centre["jsd"]
        assert ours["rho"] < centre["rho"]


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    manifests = []
    for seed in (0, 0, 1):
        generate(
            tmp_path / "demo", DemoSettings(seed=seed, train_scenes=2, val_scenes=2, viewers=1)
        )
        manifests.append(Hasher(tmp_path / "none").manifest(tmp_path / "demo"))
    assert manifests[0] == manifests[1] != manifests[2]


def test_drawing_again_never_loses_an_edit(tmp_path):
    folder, settings = (
        tmp_path / "demo",
        DemoSettings(seed=0, train_scenes=2, val_scenes=2, viewers=1),
    )
    refresh(folder, settings.model_copy(update={"seed": 1}))
    refresh(folder, settings)
    assert list(tmp_path.iterdir()) == [folder]  # unedited data is simply replaced
    table = folder / "gaze/fixations.csv"
    table.write_text("mine")
    (folder / "generated.json").unlink()  # as DVC does
    refresh(folder, settings)
    assert table.read_text() == "mine"
    assert (folder / "generated.json").exists()
    refresh(folder, settings.model_copy(update={"viewers": 2}))
    assert "sim2" in table.read_text()
    assert (tmp_path / "demo-edited-1/gaze/fixations.csv").read_text() == "mine"
