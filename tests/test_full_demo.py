"""The demo at full size, from a fresh copy."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

from hvna.attention import read_attention, write_attention
from hvna.data.questions import load_questions
from hvna.models.batches import generate_answers
from hvna.models.saved import load_trained
from hvna.pipeline.paths import ATTENTION, SCORED
from tests.helpers import ROOT, Checkout, run_stages

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("demo")]

# Another CPU rounds differently, and training amplifies that; docs/demo.md has the measured spread.
TOLERANCES = {
    "accuracy": {"overall": 2, "questions": 0},
    "ceiling": {"information_gain": 5e-3},
    "edges": {"information_gain": 5e-3},
    "image": {"information_gain": 0.35, "auc": 0.09, "rho": 0.09, "jsd": 0.1, "questions": 0},
    "centre": {"auc": 1e-4, "rho": 1e-4, "jsd": 1e-4, "iou": 1e-4},
    "others": {"rho": 1e-4},
    "word_length": {"rho": 1e-4},
    "per_viewer.centre": {"rho": 1e-4},
    "per_viewer.human": {"rho": 1e-4},
}
USUAL_GAIN = 1.93  # the middle of that spread, since the committed run may lie at either end


def results(folder):
    metrics = json.loads((folder / "reports/metrics.json").read_text())
    return SimpleNamespace(
        metrics=pd.json_normalize(metrics).iloc[0],
        losses=pd.read_csv(folder / "reports/training.csv")["loss"],
        stages=yaml.safe_load((folder / "dvc.lock").read_text())["stages"],
    )


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("checkout"))
    checkout.is_warm = False
    checkout.repro()
    checkout.is_warm = True
    checkout.first = results(checkout.folder)
    return checkout


def misses(metrics):
    """The figures that are too far from the expected ones, each in units of its tolerance."""
    committed, found = results(ROOT).metrics, {}
    committed["image.information_gain"] = USUAL_GAIN
    for block, tolerances in TOLERANCES.items():
        for key, tolerance in tolerances.items():
            name = f"{block}.{key}"
            if not (distance := abs(metrics[name] - committed[name])) <= tolerance:
                found[name] = distance / tolerance
    return found


def test_the_committed_metrics_hold(checkout):
    fresh, committed = checkout.first, results(ROOT)
    assert fresh.metrics["simulated_gaze"]
    assert committed.metrics["simulated_gaze"]
    for key in ("predicts_gaze", "beyond_edges", "depends_on_question"):
        assert fresh.metrics[f"verdict.{key}"] == committed.metrics[f"verdict.{key}"] == "yes"
    assert fresh.losses[0] == pytest.approx(committed.losses[0], abs=0.015)  # before they part
    assert misses(fresh.metrics) == misses(committed.metrics) == {}


def test_the_wrong_questions_maps_would_not_pass(checkout, tmp_path, monkeypatch):
    """Each question gets the attention of the next one on its image."""
    monkeypatch.chdir(
        shutil.copytree(checkout.folder, tmp_path / "copy", ignore=lambda *_: [".dvc"])
    )
    rows, metadata = read_attention(ATTENTION)
    images = load_questions(SCORED).groupby("image_id").indices.values()
    donors = {
        at: other for places in images for at, other in zip(places, np.roll(places, 1), strict=True)
    }
    wrong = [replace(row, weights=rows[donors[at]].weights) for at, row in enumerate(rows)]
    write_attention(ATTENTION, wrong, **metadata)
    run_stages(only=["remap", "resize", "score"])
    metrics = results(Path()).metrics
    print(misses(metrics), metrics["image.information_gain"])
    assert misses(metrics)["image.information_gain"] > 3
    assert metrics["verdict.depends_on_question"] == "no sign"


def test_the_committed_results_come_from_this_code_and_these_params(checkout):
    def sources(stage):
        code = [dep for dep in stage.get("deps", []) if dep["path"].startswith("data/code")]
        return code, stage.get("params")

    for name, committed in results(ROOT).stages.items():
        assert sources(checkout.first.stages[name]) == sources(committed), "run dvc repro"


@pytest.mark.parametrize(
    ("name", "feature"), [("mcan", "grid"), ("mcan", "region"), ("mcan", "both"), ("san", "grid")]
)
def test_the_model_uses_the_image(checkout, name, feature):
    """The committed run, and the others after half of their training, which is harder to pass."""
    half = {"mcan": "train.epochs=3", "san": "san.train.epochs=5"}[name]
    if (name, feature) != ("mcan", "grid"):
        chosen = f"model.name={name}", f"model.feature={feature}", f"studies/demo.yaml:{half}"
        checkout.experiment(*chosen, until="score")
    if feature != "grid":
        diff = checkout.run("dvc", "metrics", "diff", "--all")
        assert all(
            key in diff for key in ("accuracy.overall", "image.auc", "image.rho", "image.jsd")
        )
    data = checkout.folder / "data"
    training, unseen = (
        load_questions(data / f"split/{n}.parquet") for n in ("training", "evaluation")
    )
    unseen["answer"] = unseen["answers"].str[0]
    assert not set(unseen["image_id"]) & set(training["image_id"])
    # No function of the question alone can beat each wording's commonest answer in this very split.
    commonest = unseen.value_counts(["question", "answer"]).groupby("question").max()
    guess = 100 * commonest.sum() / len(unseen)

    images = unseen["image_id"].unique().tolist()
    swapped = unseen.assign(
        image_id=unseen["image_id"].map(dict(zip(images, images[1:] + images[:1], strict=True)))
    )
    model = load_trained(data / "model", data / "features")
    answers = [answer.text for answer in generate_answers(model, swapped, {})]
    blind = 100 * np.mean(unseen["answer"] == answers)
    print(f"{name} {feature}: question only {guess:.1f}, swapped {blind:.1f}, {checkout.metrics}")
    assert checkout.metrics["accuracy"]["overall"] >= guess + 20
    assert blind <= guess
