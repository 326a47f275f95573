"""The manual's examples, and `hvna.load_model` and `hvna.score` against the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import hvna
from hvna.data.images import load_rgb
from hvna.notebook import load_run
from tests import helpers
from tests.helpers import examples, prepare_study, run_stages
from tests.tiny_models import save_tiny_blip


@pytest.fixture(scope="module")
def finished(demo, tmp_path_factory):
    folder = prepare_study(demo, tmp_path_factory.mktemp("study"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_stages()
    save_tiny_blip(folder / "Salesforce/blip-vqa-base")  # a folder goes before the hub
    return folder


@pytest.fixture
def here(finished, monkeypatch):
    monkeypatch.chdir(finished)


def test_the_manuals_examples(here, capsys):
    found = [{} for _ in examples("python.md")]
    for code, names in zip(examples("python.md"), found, strict=True):
        exec(code, names)
    explained, noise = found[0]["found"], found[1]["run"]
    assert explained.map.shape == explained.overlay().size[::-1] == (210, 280)
    assert [explained.map.sum(), explained.word_weights.sum()] == pytest.approx([1, 1], abs=1e-4)
    assert noise.metrics["verdict"]["predicts_gaze"] == "no sign"
    assert "against simulated gaze" in capsys.readouterr().out


def test_a_map_is_its_tokens_weights_over_the_images_pixels():
    weights = np.array([[1, 0, 0, 0], [0, 0, 0, 3]])
    model = hvna.load_model(lambda image, question: (7, weights))
    found = model.explain(np.zeros((20, 40, 3), np.uint8), "How many?")
    np.testing.assert_allclose(found.map, np.kron(weights, np.ones((10, 10))) / 400, atol=1e-7)
    assert (found.answer, found.word_weights.tolist()) == ("7", [0, 0])


def test_explain_gives_what_the_pipeline_stored(here):
    run = load_run()
    question_id, row = next(run.scores.iterrows())
    with Image.open(f"data/raw/demo/images/{row['image_id']}.png") as image:
        found = hvna.load_model("data/model").explain(image, row["question"])
    assert found.answer == row["prediction"]
    np.testing.assert_allclose(
        found.attention.weights, run.attention[question_id].weights, atol=1e-6
    )


def test_arrays_and_tables_give_the_commands_results(here, tmp_path):
    scored, rng = load_run().scores, np.random.default_rng(0)
    maps = load_run().human + rng.random((len(scored), 14, 14)) / 200
    table = scored[["image_id", "question", "answer"]]  # with the ids as its index
    table.to_csv(tmp_path / "q.csv")
    scored[["prediction"]].to_csv(tmp_path / "p.csv")
    (tmp_path / "maps").mkdir()
    for question_id, values in zip(scored.index, maps, strict=True):
        np.save(tmp_path / f"maps/{question_id}.npy", values)
    fixations, images = "data/raw/demo/gaze/fixations.csv", Path("data/raw/demo/images")
    files = {"machine": "maps", "questions": "q.csv", "predictions": "p.csv", "out": "out"}
    options = [part for key, name in files.items() for part in (f"--{key}", tmp_path / name)]
    printed = helpers.hvna(
        "score", "--human", fixations, "--images", images, "--blur", 12, *options
    )
    run = hvna.score(
        torch.tensor(maps, requires_grad=True),
        pd.read_csv(fixations, dtype={"question_id": str}),
        questions=table,
        images={name: load_rgb(images / f"{name}.png") for name in scored["image_id"]},
        predictions=scored["prediction"],
        gaze={"blur": 12},
        name="maps",
    )
    assert run.verdict == printed.output
    assert run.metrics["verdict"]["predicts_gaze"] == "yes"
    assert run.metrics["accuracy"]["overall"] == pytest.approx(100 * scored["accuracy"].mean())
    assert run.overlay(scored.index[0]).size == (280, 210)


MAPS = np.random.default_rng(0).random((3, 7, 7))
QUESTIONS = pd.DataFrame({"question_id": list("abc"), "image": list("xyz"), "question": "Why?"})


@pytest.mark.parametrize(
    ("machine", "human", "options", "message"),
    [
        (MAPS - 0.5, MAPS, {}, r"^machine\['0'\] has negative"),
        (MAPS[:2], MAPS, {}, "2 machine and 3 human"),
        (MAPS[:2], MAPS[:2], {"questions": QUESTIONS}, "^machine has 2 maps for 3 questions"),
        (MAPS.reshape(3, 49), MAPS, {}, r"machine\['0'\] holds float64 values of shape \(49,\)"),
        ({"../a": MAPS[0]}, {"a": MAPS[0]}, {}, "has a slash"),
        (MAPS, pd.DataFrame({"x": [1]}), {}, "^human has fixations.*Add images= and questions="),
        (MAPS, MAPS, {"gaze": {"blurr": 3}}, "Did you mean 'blur'"),
        (MAPS, MAPS, {"report": True}, "Give out"),
        (MAPS, MAPS, {"questions": QUESTIONS, "predictions": {"0": ["yes"]}}, "has lists"),
    ],
)
def test_bad_arguments_are_named(machine, human, options, message):
    with pytest.raises(hvna.InputError, match=message):
        hvna.score(machine, human, **options)


def test_whole_numbers_that_pandas_made_floats_are_the_same_answers():
    questions = QUESTIONS.assign(answer=[1, 20, None])
    predictions = dict(zip(questions["question_id"], ["1", "2", "3"], strict=True))
    run = hvna.score(MAPS, MAPS, questions=questions, predictions=predictions)
    assert run.metrics["accuracy"]["overall"] == 50
