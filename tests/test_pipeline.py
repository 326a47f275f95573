"""The pipeline through DVC, on a shrunken demo."""

import io
import json
import os
import shutil

import pandas as pd
import pytest
import yaml

from tests.additions import ADDITIONS, apply_edits
from tests.helpers import ROOT, Checkout, edit_yaml, flip_a_byte, stages_run
from tests.tiny_models import save_tiny_blip, save_tiny_llava


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("checkout"))
    small = {"demo": {"train_scenes": 40, "val_scenes": 15}, "train": {"epochs": 2}}
    edit_yaml(checkout.folder / "studies/demo.yaml", **small)
    checkout.repro()
    checkout.commit()
    return checkout


@pytest.fixture
def checkout(reproduced, tmp_path):
    copy = Checkout.__new__(Checkout)
    copy.folder = shutil.copytree(reproduced.folder, tmp_path / "checkout")
    return copy


@pytest.mark.slow
def test_only_what_reads_a_change_runs_again(checkout, tmp_path):
    assert checkout.repro() == []
    gaze = checkout.folder / "data/raw/demo/gaze"
    gaze.symlink_to(shutil.move(gaze, tmp_path / "elsewhere"))
    before, table = checkout.metrics, tmp_path / "elsewhere/fixations.csv"
    scored = pd.read_parquet(checkout.folder / "data/split/scored.parquet")["question_id"][0]
    table.write_text(table.read_text() + f"{scored},sim1,5,5,9000,0,1\n")
    assert checkout.repro() == [
        "split",
        "gaze",
        "targets",
        "resize",
        "probe",
        "score",
        "report",
    ]
    assert checkout.metrics["image"]["jsd"] != before["image"]["jsd"]


@pytest.mark.slow
def test_experiments(checkout):
    grid = checkout.metrics
    ran = checkout.experiment("model.feature=region", "remap.kernel=gaussian")
    assert ran == [
        "convert",
        "targets",
        "train",
        "encode",
        "adapt",
        "finetune",
        "extract",
        "remap",
        "resize",
        "probe",
        "score",
        "report",
    ]
    assert "against simulated gaze" in checkout.output
    diff = json.loads(checkout.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    for key in ("information_gain", "cc", "nss", "auc", "rho", "jsd"):
        assert diff[f"image.{key}"]["old"] == grid["image"][key] != diff[f"image.{key}"]["new"]

    wide = checkout.metrics
    assert checkout.experiment("remap.sigma=10") == [
        "remap",
        "resize",
        "probe",
        "score",
        "report",
    ]
    assert checkout.metrics["image"]["rho"] != wide["image"]["rho"]
    assert "train" not in checkout.experiment("model.feature=grid", "model.name=mcan")
    assert checkout.metrics == grid
    assert "\ndata/" not in checkout.run("git", "log", "--all", "--name-only")


@pytest.mark.slow
def test_sources_probes_and_comparing_experiments(checkout):
    checkout.run("dvc", "exp", "run", "score", "-n", "rolled", "-S", "extract.source=rollout")
    rolled = checkout.metrics
    ran = checkout.experiment("extract.source=auto", "probe.sweep=true", "probe.faithfulness=true")
    assert ran == ["probe", "score", "report"]
    assert "Best head on half of the images" in checkout.output
    assert len(pd.read_csv(checkout.folder / "reports/sweep.csv")) == 8
    assert len(pd.read_csv(checkout.folder / "reports/faithfulness.csv")) == 3
    output = checkout.run(
        "hvna", "compare", "workspace", "rolled", "--format", "csv", "--metrics", "rho,accuracy"
    )
    table = pd.read_csv(io.StringIO(output), index_col=["metric", "run"])
    assert table["mean"]["rho", "rolled"] == pytest.approx(rolled["image"]["rho"], abs=1e-5)
    assert table["difference"]["accuracy", "rolled"] == 0 != table["difference"]["rho", "rolled"]
    checkout.run("hvna", "compare", "workspace", "rolled", "--report", "both")
    assert "data:image/jpeg;base64," in (checkout.folder / "both/index.html").read_text()
    shown = "import hvna.notebook as n; r = n.load_run('rolled');"
    shown += "print(len(r.attention), r.overlay(r.scores.index[0]).size)"
    assert f"{rolled['image']['questions']} (280, 210)" in checkout.run("python", "-c", shown)
    plots = json.loads(checkout.run("dvc", "plots", "diff", "rolled", "HEAD", "--json"))
    assert {"Training loss", "Distribution of rho", "Distribution of information gain"} <= plots[
        "data"
    ].keys()
    assert "errors" not in plots
    assert "neither a folder" in checkout.run("hvna", "compare", "workspace", "nope", ok=False)


@pytest.mark.slow
def test_bad_input_stops_with_one_message_before_training(checkout):
    assert checkout.experiment("model.feature=regoin", ok=False) == []
    assert "error: params.yaml: model.feature: Input should be 'grid'" in checkout.output

    h5 = checkout.folder / "data/raw/demo/features/gqa_objects_0.h5"
    h5.write_bytes(h5.read_bytes()[:5000])
    assert checkout.experiment("model.feature=region", ok=False)[-1] == "convert"
    assert "gqa_objects_0.h5 is cut off" in checkout.output
    assert not list(checkout.folder.glob("data/*features*"))

    table = checkout.folder / "data/raw/demo/gaze/fixations.csv"
    table.write_text("question_id,viewer,x,y\nother,a,5,5\n")
    assert checkout.experiment("model.feature=grid", "seed=1", ok=False) == ["split"]
    assert "no question in common" in checkout.output


@pytest.mark.slow
def test_the_manuals_way_out_of_a_damaged_cache(checkout):
    checkout.run("dvc", "config", "cache.type", "hardlink,copy")
    shutil.rmtree(checkout.folder / "data/features")
    checkout.run("dvc", "checkout")
    shard = checkout.folder / "data/features/grid/shard-00000.npz"
    intact, times = shard.read_bytes(), shard.stat()
    shard.chmod(0o644)
    flip_a_byte(shard)  # and so in the cache, with no trace but the content
    shard.chmod(times.st_mode)
    os.utime(shard, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert checkout.experiment("extract.source=rollout", ok=False)[-1] == "extract"
    assert "shard-00000.npz is damaged" in checkout.output

    shard.unlink()
    manual = (ROOT / "docs/scale.md").read_text().partition("## Damage")[2]
    assert "convert" in stages_run(checkout.run("sh", "-ec", manual.split("```")[1][2:]))
    assert shard.read_bytes() == intact


@pytest.mark.slow
def test_a_users_tables_with_a_pretrained_model_in_a_folder(checkout, demo, tmp_path):
    study = tmp_path / "my data/custom"
    for name in ("questions", "gaze"):
        (study / name).mkdir(parents=True)
    (study / "images").symlink_to(demo / "images")
    (study / "questions/q.csv").write_text(
        "question_id,image,question\n01,100000.png,What is there?\n02,100001.png,How many?\n"
    )
    (study / "gaze/f.csv").write_text("question_id,viewer,x,y\n01,a,50,60\n03,a,9,9\n")
    model = save_tiny_blip(tmp_path / "blip")
    checkout.experiment("study=custom", f"data.root='{study.parent}'", f"model.name={model}")
    first = checkout.metrics
    assert set(first) == {
        "about",
        "verdict",
        "image",
        "edges",
        "centre",
        "left_out",
        "answers_cut_off",
    }
    assert first["left_out"] == {"maps_without_question": 1, "questions_without_gaze": 1}
    attention = pd.read_parquet(checkout.folder / "data/attention.parquet")
    assert attention[["question_id", "image_width", "image_height"]].to_numpy().tolist() == [
        ["01", 280, 210]
    ]
    assert len(pd.read_parquet(checkout.folder / "data/predictions.parquet")) == 2

    assert "encode" not in checkout.experiment("extract.source=raw", until="score")
    first = checkout.metrics
    save_tiny_blip(model, seed=1)
    assert {"encode", "extract"} <= set(checkout.repro("score"))
    assert checkout.metrics["image"] != first["image"]


@pytest.mark.weights
def test_blip_on_the_real_air_d_questions(checkout, reference):
    (checkout.folder / "data/raw/gqa-air").symlink_to(reference / "data/air-d")
    checkout.experiment(
        "study=gqa-air", "model.name=Salesforce/blip-vqa-base", offline=False, until="score"
    )
    print(checkout.metrics)
    assert checkout.metrics["image"]["questions"] == checkout.metrics["accuracy"]["questions"] == 7
    assert checkout.metrics["left_out"] == {"maps_without_question": 1447}
    assert "maps without question: 1,447" in checkout.output
    run = json.loads((checkout.folder / "reports/run.json").read_text())
    assert len(run["model"]["revision"]) == 40


@pytest.mark.slow
def test_every_condition_through_make(checkout):
    def make(*variables, **options):
        command = "make", "-f", ROOT / "Makefile", "supervision", "SEEDS=4", "INSTALLED="
        return checkout.run(*command, *variables, **options)

    edit_yaml(checkout.folder / "params.yaml", model={"feature": "region"})  # as -S leaves it
    files = [checkout.folder / name for name in ("params.yaml", "studies/demo.yaml")]
    before = [path.read_bytes() for path in files]
    output = make(settings := "SET=model.name=san studies/demo.yaml:san.train.epochs=1")
    assert output.count("Training SAN") == 5  # fine-tuning reuses the base model
    assert "Model: SAN on grid features" in output.rpartition("Ran 6 experiments")[2]
    assert "multitask with simulated gaze: against no supervision, it" in output
    assert "against the shuffled control" in output
    assert [path.read_bytes() for path in files] == before
    assert "already experiments called demo-san-grid-multitask-human-4" in make(settings, ok=False)


@pytest.mark.slow
def test_new_gaze_for_scored_questions_does_not_retrain_a_supervised_model(checkout):
    checkout.experiment(
        "supervision.mode=multitask",
        "prior.source=predictor",
        "prior.predictor_epochs=2",
        until="score",
    )
    before, table = checkout.metrics, checkout.folder / "data/raw/demo/gaze/fixations.csv"
    scored = pd.read_parquet(checkout.folder / "data/split/scored.parquet")["question_id"]
    rows = pd.read_csv(table, dtype={"question_id": str})
    rows.loc[rows["question_id"].isin(scored), "x"] = 280 - rows["x"]
    rows.to_csv(table, index=False)
    assert checkout.repro("score") == ["split", "gaze", "targets", "resize", "probe", "score"]
    assert checkout.metrics["image"]["rho"] != before["image"]["rho"]


@pytest.mark.slow
def test_an_edit_during_a_run_does_not_reach_it_or_its_cache(checkout):
    edit = "import pathlib\npath = pathlib.Path('params.yaml')\n"
    edit += "path.write_text(path.read_text().replace('\\nseed: 0', '\\nseed: 2'))\n"
    apply_edits(checkout.folder, [("stages/convert.py", None, edit)])
    params, record = checkout.folder / "params.yaml", checkout.folder / "reports/run.json"
    edit_yaml(params, model={"feature": "region"})
    checkout.repro("score")
    assert yaml.safe_load(params.read_text())["seed"] == 2
    assert json.loads(record.read_text())["model"]["seed"] == 0
    assert "train" in checkout.repro("score")
    assert json.loads(record.read_text())["model"]["seed"] == 2


@pytest.mark.slow
def test_the_four_additions_work_and_neither_reconvert_nor_retrain(checkout):
    apply_edits(checkout.folder, [("hvna/models/mcan.py", None, "# A comment.\n")])
    lock = (checkout.folder / "dvc.lock").read_text()
    assert checkout.repro() == []
    assert (checkout.folder / "dvc.lock").read_text() == lock

    before = checkout.metrics
    apply_edits(checkout.folder, [edit for edits in ADDITIONS.values() for edit in edits])
    ran = checkout.experiment("extract.source=squared", "studies/demo.yaml:gaze.format=ours")
    assert not {"convert", "train", "finetune"} & set(ran)
    assert checkout.metrics["centre"]["rho"] == before["centre"]["rho"]
    assert checkout.metrics["image"]["jsd"] != before["image"]["jsd"]
    assert 0 < checkout.metrics["image"]["l1"] < 2

    save_tiny_llava(checkout.folder / "vip", vip=True)
    code = "import hvna; model = hvna.load_model('vip');"
    code += "print(model.explain('data/raw/demo/images/100000.png', 'Why?', 'squared').map.shape)"
    assert "(210, 280)" in checkout.run("python", "-c", code)
