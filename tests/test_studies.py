"""Each preset, unchanged, through `dvc exp run` on a miniature of its downloads."""

import json

import pandas as pd
import pytest
import torch

from tests import miniatures
from tests.helpers import ROOT, Checkout, edit_yaml, stages_run
from tests.tiny_models import save_tiny_detr, save_tiny_resnet

pytestmark = pytest.mark.slow


@pytest.fixture
def checkout(tmp_path):
    checkout = Checkout(tmp_path)
    edit_yaml(tmp_path / "studies/demo.yaml", demo={"train_scenes": 1, "val_scenes": 1})
    checkout.commit()
    return checkout


def report(checkout, name):
    return json.loads((checkout.folder / f"reports/{name}.json").read_text())


def test_vqa2_mhug(checkout, tmp_path):
    study = tmp_path / "data/raw/vqa2-mhug"
    miniatures.vqa2_mhug(study)
    (study / "glove.txt").write_text("dogs 1 2 3\n")
    checkout.experiment("study=vqa2-mhug", f"model.glove={study}/glove.txt")
    assert "Epoch 13/13" in checkout.output
    assert "GloVe has 1 of 8 words" in checkout.output
    assert (checkout.metrics["image"]["questions"], checkout.metrics["accuracy"]["rules"]) == (
        3,
        "original",
    )
    assert "leak" not in checkout.metrics
    assert (tmp_path / "data/gaze/words.parquet").exists()
    annotations = study / "questions/v2_mscoco_val2014_annotations.json"
    options = [
        "--annotations",
        annotations,
        "--predictions",
        "reports/predictions.json",
        "--rules",
        "original",
        "--json",
    ]
    of_run = {key: one for key, one in report(checkout, "accuracy").items() if "_only" not in key}
    assert json.loads(checkout.run("hvna", "accuracy", *options)) == of_run
    assert report(checkout, "predictions")[0]["question_id"] == 42000

    torch.save({"state_dict": miniatures.openvqa_weights(4, 2, 2048)}, study / "epoch13.pkl")
    (study / "words.txt").write_text("PAD\nUNK\nCLS\ndogs")
    (study / "answers.txt").write_text("yes\n3")
    files = {"path": "epoch13.pkl", "vocabulary": "words.txt", "answers": "answers.txt"}
    checkout.experiment(
        *(f"checkpoint.{key}={study / name}" for key, name in files.items()), ok=False
    )
    assert "Set model.feature=region" in checkout.output
    checkout.experiment("model.feature=region", "remap.kernel=gaussian", until="score")
    assert "Epoch" not in checkout.output
    assert "were trained on val" in checkout.output
    assert checkout.metrics["leak"] == {"published_weights_trained_on_val": True}


def test_vqa1_hat(checkout, tmp_path):
    miniatures.vqa1_hat(study := tmp_path / "data/raw/vqa1-hat")
    # As in the published file, one training image has no features.
    lists = {"train": ("train2014", [30, 25, 9]), "test": ("val2014", [42, 73])}
    miniatures.vgg(study / "features", lists)
    checkout.run("dvc", "exp", "run", "-n", "base", "-S", "study=vqa1-hat")
    assert checkout.metrics["image"]["questions"] == 3 + 1  # val, and one held-out training image
    assert set(report(checkout, "accuracy")["per_question_type"]) == {"is it", "how many"}
    checkout.experiment("model.name=san", "supervision.mode=multitask")
    assert "Training SAN on 4 questions" in checkout.output
    assert checkout.metrics["supervision"] == {
        "mode": "multitask",
        "target": "human",
        "questions": 2,
    }
    assert "leak" not in checkout.metrics
    assert "how many" in checkout.run("hvna", "compare", "base", "workspace", "--by-type")
    checkout.experiment("model.name=mcan", "supervision.mode=none", until="train")
    assert "Epoch 13/13" in checkout.output


def test_gqa_air_and_the_rows_of_the_thesis(checkout, tmp_path):
    miniatures.gqa_air(tmp_path / "data/raw/gqa-air")
    edit_yaml(tmp_path / "params.yaml", extract={"answer": "gaze", "source": "rollout"})
    output = checkout.run("make", "-f", ROOT / "Makefile", "thesis", "STUDY=gqa-air", "INSTALLED=")
    assert stages_run(output).count("train") == output.count("Epoch 3/3") == 3
    table = output.rpartition("Ran 4 experiments")[2]
    print(table)
    for row in ("region", "region-gaussian", "grid", "both"):
        assert f"gqa-air-{row}. Model: MCAN" in table
    assert "accuracy" in table
    assert "rollout" in (tmp_path / "params.yaml").read_text()
    assert report(checkout, "run")["extract"]["answer"] == "all"
    assert checkout.metrics["leak"] == {"training_images": 1, "questions_on_training_images": 1}
    assert checkout.metrics["left_out"] == {"maps_without_question": 1}
    assert [report(checkout, "accuracy")[name] for name in ("validity", "plausibility")] == [100, 0]
    assert report(checkout, "predictions")[0]["questionId"] == "00126850"

    assert "train" not in checkout.experiment(
        "study=gqa-air",
        "extract.source=auto",
        "studies/gqa-air.yaml:gaze.subset=scanpaths",
        "studies/gqa-air.yaml:gaze.blur=3",  # the miniature's images are 64 pixels wide
        until="score",
    )
    assert (checkout.metrics["image"]["questions"], checkout.metrics["left_out"]["bad_trials"]) == (
        2,
        4,
    )


def test_mcan_from_only_images_and_two_tables(checkout, demo, tmp_path):
    study = tmp_path / "data/raw/custom"
    records = json.loads((demo / "questions/val_balanced_questions.json").read_text())
    rows = [(key, f"{r['imageId']}.PNG", r["question"], r["answer"]) for key, r in records.items()]
    table = pd.DataFrame(rows[:45], columns=["question_id", "image", "question", "answer"])
    for name in ("questions", "images"):
        (study / name).mkdir(parents=True)
    table.to_csv(study / "questions/questions.csv", index=False)
    for image in set(table["image"]):
        (study / "images" / image).symlink_to(demo / "images" / image.lower())
    (study / "gaze").symlink_to(demo / "gaze")
    extractors = {
        "backbone": save_tiny_resnet(study / "resnet"),
        "detector": save_tiny_detr(study / "detr"),
    }
    local = [f"studies/custom.yaml:features.{key}={folder}" for key, folder in extractors.items()]
    for feature, kind in (("grid", "cell"), ("region", "region")):
        checkout.experiment(
            "study=custom",
            "model.name=mcan",
            f"model.feature={feature}",
            "studies/custom.yaml:train.epochs=2",
            *local,
            until="report" if feature == "grid" else "score",
        )
        assert set(pd.read_parquet(tmp_path / "data/attention.parquet")["kind"][0]) == {kind}
        metrics = checkout.metrics
        assert (
            0
            < metrics["accuracy"]["questions"]
            == 45 - metrics["left_out"]["maps_of_training_questions"]
            < 15
        )
        assert "leak" not in metrics
    changed = study / "images" / table["image"][0]
    changed.unlink()
    changed.symlink_to(demo / "images/100070.png")
    assert "convert" in checkout.repro("convert")


@pytest.mark.weights
def test_taskvis_with_blip(checkout, reference, tmp_path):
    (tmp_path / "data/raw").mkdir(parents=True)
    (tmp_path / "data/raw/custom").symlink_to(reference / "data/taskvis")
    checkout.experiment("study=custom", offline=False)
    print(checkout.metrics)
    assert checkout.metrics["image"]["questions"] == 45
    assert "accuracy" not in checkout.metrics
    assert checkout.metrics["centre"]["rho"] == pytest.approx(0.08, abs=0.02)
