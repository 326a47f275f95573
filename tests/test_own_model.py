"""A user's own model, a model from another study, and a study with no gaze."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from hvna import load_model
from hvna.analysis.runs import load_results
from hvna.data.images import load_rgb
from hvna.io import InputError
from hvna.models.user_code import files_of_user_model
from hvna.notebook import load_run
from hvna.pipeline.paths import PROBES
from hvna.pipeline.stage import outputs_of, pipeline
from hvna.report.methods import methods
from hvna.store import read_frame
from tests.helpers import examples, hvna, run_stages
from tests.tiny_models import save_tiny_resnet

FUNCTION, INTERFACE = examples("own-model.md")
IMAGE = Image.new("RGB", (40, 30))


@pytest.fixture(autouse=True)
def _forget_the_users_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("my_model", "helper"):
        sys.modules.pop(name, None)


def metrics():
    return json.loads(Path("reports/metrics.json").read_text())


def test_the_manuals_function_gets_baselines_a_verdict_and_a_page(study):
    assert len(FUNCTION.splitlines()) < 20
    Path("my_model.py").write_text(FUNCTION)
    assert "  my_model.py\n" in hvna("check", "-Smodel.name=my_model:build").output
    run_stages("model.name=my_model:build")
    run_stages("model.name=my_model:build", only=["report"])
    # The demo's gaze is on its shapes, which stand out whatever is asked.
    assert metrics()["verdict"]["predicts_gaze"] == "yes"
    assert metrics()["verdict"]["depends_on_question"] == "no sign"
    assert "The answers came from my_model:build" in Path("reports/index.html").read_text()
    with pytest.raises(InputError, match=r"faithfulness needs .* it is a plain function"):
        run_stages("model.name=my_model:build", "probe.faithfulness=true", only=["probe"])


def test_the_manuals_model_gets_gradients_the_sweep_and_faithfulness(study):
    Path("my_model.py").write_text(INTERFACE)
    probes = "probe.sweep=true", "probe.faithfulness=true"
    run_stages("model.name=my_model.py:build", "extract.source=gradient", "extract.head=2", *probes)
    assert "gradient, layer 1, head 2" in Path("reports/sweep.csv").read_text()
    drops = read_frame(PROBES, "probes")
    assert not np.allclose(drops["model"], drops["random"], atol=1e-4)


def test_a_file_that_is_first_read_while_answering_is_tracked_or_refused(study):
    np.save("map.npy", np.eye(7))
    Path("answer.txt").write_text("yes")
    code = "import numpy as np\ndef answer(image, question):\n    return {}, np.load('map.npy')\n"
    Path("my_model.py").write_text(code.format("open('answer.txt').read()"))
    with pytest.raises(InputError, match=r"reads answer\.txt only as it answers"):
        run_stages("model.name=my_model:answer")
    assert "map.npy" in Path("data/manifests/model.json").read_text()
    del sys.modules["my_model"]
    Path("my_model.py").write_text(code.format("'yes'"))
    run_stages("model.name=my_model:answer", only=["extract"])


def test_the_files_that_a_model_is_made_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("runs/a.pt", "late/b.safetensors", "late/notes.txt", "unused.py", "later.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("config.txt").write_text("runs/a.pt")
    Path("helper.py").write_text("def read(name): return open(name).read()")
    Path("my_model.py").write_text(
        "import helper, numpy\n"
        "def build():\n"
        "    helper.read(helper.read('config.txt'))\n"
        "    open('log.txt', 'a').close(); open('log.txt').close()\n"
        "    def answer(image, question):\n"
        "        import later\n"
        "        return later.load('late', '.', '/', 'a' * 5000)\n"
        "    return answer\n"
    )
    expected = "config.txt helper.py late/b.safetensors later.py my_model.py runs/a.pt"
    assert list(map(str, files_of_user_model("my_model:build"))) == expected.split()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("yes", "returned str"),
        ((np.ones((3, 3)), "yes"), "gave ndarray as its answer"),
        (("yes", np.ones(49)), r"shape \(49,\)"),
        (("yes", torch.ones(2, 7, 7)), r"shape \(2, 7, 7\)"),
        (("yes", np.ones((40, 30))), "transposed"),
        (("yes", -np.ones((7, 7))), "negative"),
    ],
)
def test_what_a_function_gets_wrong_is_named(returned, message):
    with pytest.raises(InputError, match=message):
        load_model(lambda image, question: returned).explain(IMAGE, "Why?")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent:build", r"there is no absent\.py"),
        ("my_model:bild", "has no such function"),
        ("my_model:build", "gave NoneType"),
        ("my_model", "your own as my_module:build"),
    ],
)
def test_a_wrong_name_is_explained(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    Path("my_model.py").write_text("def build(): pass")
    with pytest.raises(InputError, match=message):
        load_model(name)


def test_a_large_map_keeps_its_place_and_a_function_may_use_gradients():
    def saliency(image, question):
        pixels = torch.ones(300, 400, requires_grad=True)
        pixels[:150, 300:].sum().backward()
        return "yes", pixels.grad[None, None]

    found = load_model(saliency).explain(IMAGE, "Why?")
    assert len(found.attention.weights) == 56 * 56
    assert found.map[:15, 30:].sum() == pytest.approx(1, abs=1e-5)


def test_a_model_from_another_study_is_scored_as_it_is(study):
    settings = "model.name=san", "model.feature=region"
    run_stages(*settings)
    first = metrics()
    del first["accuracy"]["question_only"]  # which needs the model's own training questions
    with pytest.raises(InputError, match="this study's own output"):
        run_stages("model.name=data/model")
    shutil.copytree("data/model", "kept")
    run_stages("model.name=kept", "seed=5")
    assert metrics() == first
    assert "It was trained in another study" in methods(load_results("workspace").info)
    with pytest.raises(InputError, match="in the study that trains it"):
        run_stages("model.name=kept", "supervision.mode=finetune")

    swapped = ["studies/demo.yaml:questions.eval=train_balanced", "supervision.holdout=null"]
    shutil.rmtree("data/raw/demo/gaze")
    run_stages("model.name=kept", "studies/demo.yaml:questions.train=val_balanced", *swapped)
    assert metrics()["leak"]["training_images"] == 20


def test_features_from_images_are_computed_for_another_study_as_they_were(study):
    shutil.rmtree("data/raw/demo/features")
    computed = ["from_images=true", f"backbone={save_tiny_resnet(study / 'resnet')}", "cells=14"]
    run_stages(*(f"studies/demo.yaml:features.{one}" for one in computed), "model.name=san")
    first, run = metrics(), load_run()
    del first["accuracy"]["question_only"]
    shutil.copytree("data/model", "kept")
    question_id, row = next(run.scores.iterrows())
    pixels = np.asarray(load_rgb(Path(f"data/raw/demo/images/{row['image_id']}.png")))
    found = load_model("kept").explain(pixels, row["question"])
    np.testing.assert_allclose(
        found.attention.weights, run.attention[question_id].weights, rtol=0.01
    )
    run_stages("model.name=kept")
    assert metrics() == first


def test_a_study_with_no_gaze_reports_accuracy(study):
    run_stages("supervision.holdout=null")
    with_gaze = metrics()
    shutil.rmtree("data/raw/demo/gaze")
    assert "reports accuracy alone" in hvna("check").output
    for seed, name in enumerate(("a", "b")):
        shutil.rmtree("reports")
        run_stages(f"seed={seed}", only=list(pipeline()["stages"])[3:])
        assert all(
            Path(output).exists()
            for output in outputs_of(pipeline()["stages"])
            if "reports" in output
        )
        shutil.copytree("reports", name)
    expected = {"about": {"study": "demo"}, "accuracy": with_gaze["accuracy"]}
    assert json.loads(Path("a/metrics.json").read_text()) == expected
    assert "has no gaze" in Path("a/index.html").read_text()
    table = hvna("compare", "a", "b", "--label", "a=first", "--label", "b=second").output
    assert f"{with_gaze['accuracy']['overall']:.2f}" in table
    assert "second minus first" in table
    for setting, message in (
        ("supervision.mode=multitask", "none is left for supervision"),
        ("extract.answer=gaze", "leaves no question"),
    ):
        with pytest.raises(InputError, match=message):
            run_stages(setting)
