"""Areas of interest, and whether a model is right more often where it looks as people do."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import ttest_ind

import hvna
from hvna.analysis.areas import covered
from hvna.analysis.evaluation import evaluate
from hvna.analysis.summary import accuracy_by_gain, summarise
from hvna.data.areas import CORNERS, read_areas, read_gqa_areas
from hvna.io import InputError
from hvna.report.verdict import findings
from tests.helpers import evidence_of, planted_study, run_stages


def test_covered_cells_equal_a_count_of_pixels():
    corners = np.sort(np.random.default_rng(0).integers(0, 71, (4, 2, 2)), 1).reshape(4, 4)
    pixels = np.zeros((70, 70))
    for x1, y1, x2, y2 in corners:
        pixels[y1:y2, x1:x2] = 1
    expected = pixels.reshape(7, 10, 7, 10).mean((1, 3))
    np.testing.assert_allclose(covered(corners / 70, 7), expected, atol=1e-9)


def test_shares_and_pointing_by_hand():
    machine, human = np.ones((2, 3, 56, 56))
    machine[:, :28, 28:], human[:, 28:, :28] = 5, 3
    boxes = [["0", 0.5, 0, 1, 0.5], ["1", 0, 0.5, 0.25, 1], ["1", 0, 0.5, 0.25, 0.75]]
    areas = pd.DataFrame(boxes, columns=["question_id", *CORNERS])
    evidence = evidence_of(machine, human)
    scores = evaluate(replace(evidence, areas=areas))
    found = scores.blocks.loc[:, (["image", "people"], ["area_share", "pointing"])]
    expected = [[5 / 8, 1, 1 / 6, 0], [0.5 / 8, 0, 1.5 / 6, 0.5], [np.nan] * 4]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert scores.left_out["questions_without_areas"] == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("q,10,10,5,30", "not its width and height"),
        ("q,0.1,0.1,0.5,0.5", "look like fractions"),
        ("q,10,10,50,30", "look like percent"),
        ("Q,10,10,200,300", "not spelt as"),
        ("q,10,10,900,30", "outside its image"),
        ("q,10,,20,30", "is missing"),
        ("other,10,10,20,30", "none of the scored questions"),
    ],
)
def test_boxes_that_cannot_be_meant_are_refused(tmp_path, row, message):
    (tmp_path / "areas.csv").write_text(f"question_id,x1,y1,x2,y2\n{row}\n")
    with pytest.raises(InputError, match=rf"areas\.csv.*{message}"):
        read_areas(tmp_path / "areas.csv", {"q": (640, 480)})


def test_gqas_areas_are_the_objects_that_a_question_names(tmp_path):
    objects = {name: {"x": 20 * at, "y": 10, "w": 10, "h": 50} for at, name in enumerate("abc")}
    named = {"question": {"2": "c"}, "fullAnswer": {"1": "a", "3": "c"}, "answer": {}}
    for name, content in (
        ("val_sceneGraphs", {"7": {"width": 100, "height": 50, "objects": objects}}),
        ("val_balanced_questions", {"q": {"imageId": "7", "annotations": named}}),
    ):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    areas = read_gqa_areas(tmp_path, "val_balanced", ["q"])
    np.testing.assert_allclose(areas[CORNERS], [[0, 0.2, 0.1, 1], [0.4, 0.2, 0.5, 1]])


def test_people_look_at_the_targets_in_interiors(reference):
    study = reference / "data/interiors"
    areas = pd.read_csv(study / "areas.csv", dtype={"question_id": str})
    table = pd.read_csv(study / "gaze/fixations.csv", dtype={"question_id": str}).merge(areas)
    table = table[table["x"].between(0, 1024) & table["y"].between(0, 768)]
    inside = table["x"].between(table["x1"], table["x2"]) & table["y"].between(
        table["y1"], table["y2"]
    )
    run = hvna.score(
        dict.fromkeys(areas["question_id"], np.ones((14, 14))),
        study / "gaze/fixations.csv",
        questions=study / "questions/questions.csv",
        images=study / "images",
        areas=study / "areas.csv",
        gaze={"blur": 32},
    )
    people, bias, flat = (
        run.metrics[one]["area_share"] for one in ("people", "centre_bias", "image")
    )
    assert people == pytest.approx(inside.groupby(table["question_id"]).mean().mean(), abs=1e-4)
    assert people > 5 * bias
    assert flat == pytest.approx(72 * 72 / (1024 * 768), abs=2e-4)


def test_a_studys_areas_reach_its_metrics(study):
    asked = json.loads((study / "data/raw/demo/questions/val_balanced_questions.json").read_text())
    width, height = Image.open(next((study / "data/raw/demo/images").iterdir())).size
    whole = pd.DataFrame({"question_id": list(asked)}).assign(x1=0, y1=0, x2=width, y2=height)
    whole.to_csv(study / "data/raw/demo/areas.csv", index=False)
    run_stages()
    run_stages(only=["report"])
    metrics = json.loads((study / "reports/metrics.json").read_text())
    assert [metrics[one]["area_share"] for one in ("image", "people", "centre_bias")] == [1] * 3


def test_the_relation_with_accuracy_is_a_difference_of_halves():
    rng = np.random.default_rng(0)
    gain = pd.Series(rng.normal(size=400))
    right = (rng.random(400) < 0.5 + 0.1 * np.sign(gain)).astype(float)
    high, low = (100 * right[side] for side in (gain > gain.median(), gain <= gain.median()))
    row, welch = accuracy_by_gain(right, gain, np.arange(400)).iloc[0], ttest_ind(high, low)
    assert (row["mean"], row["lead"]) == pytest.approx((high.mean(), high.mean() - low.mean()))
    assert row[["lead_low", "lead_high"]].tolist() == pytest.approx(
        welch.confidence_interval(), abs=1
    )
    # Five copies of each question on its image are no more evidence than one.
    copies = [pd.Series(np.repeat(one.to_numpy(), 5)) for one in (right, gain)]
    again = accuracy_by_gain(*copies, np.arange(2000) // 5).iloc[0]
    assert again["lead_low"] == pytest.approx(row["lead_low"], abs=0.1)


def test_the_relations_interval_stays_within_100_points():
    right = pd.Series([0.0] * 8 + [1] * 2 + [0] + [1] * 9)
    row = accuracy_by_gain(right, pd.Series(np.arange(20.0)), np.arange(20)).iloc[0]
    assert 0 < row["lead_low"] < row["lead"] == pytest.approx(70)
    assert row["lead_high"] < 100


def test_no_relation_is_found_by_chance_more_than_the_level_allows():
    rng, images = np.random.default_rng(1), np.arange(180) // 3
    found = 0
    for _ in range(100):
        gain, skill = (pd.Series(rng.normal(size=60)[images] + rng.normal(size=180)) for _ in "ab")
        found += accuracy_by_gain((skill > -0.7).astype(float), gain, images).iloc[0]["p"] < 0.05
    assert found <= 10


@pytest.mark.parametrize(("right_if_on_target", "words"), [(True, "Yes"), (False, "No, less")])
def test_the_verdict_on_accuracy(right_if_on_target, words):
    maps, fixations, images = planted_study(120)
    on_target = np.arange(120) % 2 == 0
    maps[~on_target] = maps[~on_target][::-1]
    accuracy = ((on_target == right_if_on_target) | (np.arange(120) % 7 == 0)).astype(float)
    scores = evaluate(evidence_of(maps, None, images, fixations, accuracy=accuracy))
    assert words in str(findings(summarise(scores))["right_with_gain"])
