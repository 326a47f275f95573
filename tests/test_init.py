"""Study folders outside the checkout."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.helpers import ROOT, Checkout, edit_yaml, examples, hvna


def test_nothing_of_the_users_is_overwritten(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already has params.yaml" in hvna("init", tmp_path).output
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]


@pytest.mark.parametrize("name", ["data/gaze", "data/model", "reports/figures", "data/raw/demo"])
def test_a_folder_that_a_run_would_delete_is_refused(tmp_path, name):
    (tmp_path / name).mkdir(parents=True)
    assert f"has {name}, where the pipeline writes" in hvna("init", tmp_path).output
    assert not (tmp_path / "dvc.yaml").exists()


def test_an_upgrade_does_not_claim_a_folder_of_the_users(tmp_path):
    hvna("init", tmp_path)
    pipeline = tmp_path / "dvc.yaml"
    old = pipeline.read_text().replace("pipeline ", "pipeline 0", 1).replace("data/settings", "x")
    pipeline.write_text(old)
    (tmp_path / "data/settings").mkdir(parents=True)
    assert "has data/settings, where" in hvna("init", tmp_path).output
    assert pipeline.read_text() == old


def test_an_older_study_is_told_to_upgrade_and_keeps_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hvna("init", ".")
    assert hvna("stage", "code").exit_code == 0
    pipeline, params = tmp_path / "dvc.yaml", tmp_path / "params.yaml"
    new = pipeline.read_text()
    pipeline.write_text(old := new.replace("pipeline ", "pipeline 0", 1))
    params.write_text("study: custom\nseed: 7 # mine\nremap:\n  sigma: 3\n")
    assert "Run `hvna init .`" in hvna("stage", "code").output
    hvna("init", ".")
    assert pipeline.read_text() == new
    assert [path.read_text() for path in tmp_path.glob("*.old")] == [old]
    assert "seed: 7 # mine" in params.read_text()
    values = yaml.safe_load(params.read_text())
    assert (values["remap"]["sigma"], values["remap"]["size"], values["supervision"]["weight"]) == (
        3,
        112,
        "auto",
    )


@pytest.mark.slow
def test_a_study_from_the_wheel_reruns_what_an_upgrade_affects(tmp_path, monkeypatch):
    site, pip = tmp_path / "site", [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))  # which goes before the editable install
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    study = Checkout.__new__(Checkout)
    study.folder, study.is_warm = tmp_path, False
    study.run("hvna", "init", "my study")
    study.folder = tmp_path / "my study"
    small = {"demo": {"train_scenes": 20, "val_scenes": 10}, "train": {"epochs": 1}}
    edit_yaml(study.folder / "studies/demo.yaml", **small)
    assert study.repro()[-1] == "report"
    study.experiment("remap.size=56")
    diff = json.loads(study.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert diff["image.nss"]["old"] != diff["image.nss"]["new"] == study.metrics["image"]["nss"]

    assert study.repro() == []
    for name, text in (("verdict.py", "NEW = 1\n"), ("page/templates/style.css", "\n")):
        path = site / "hvna/report" / name
        path.write_text(path.read_text() + text)
    assert study.repro() == ["score", "report"]


@pytest.mark.slow
def test_a_users_model_on_interiors(tmp_path, reference):
    hvna("init", tmp_path)
    study = Checkout.__new__(Checkout)
    study.folder = tmp_path
    edit_yaml(tmp_path / "studies/demo.yaml", demo={"train_scenes": 1, "val_scenes": 1})
    edit_yaml(tmp_path / "studies/custom.yaml", gaze={"blur": 32})
    (tmp_path / "data/raw").mkdir(parents=True)
    (tmp_path / "data/raw/custom").symlink_to(reference / "data/interiors")
    (module := tmp_path / "my_model.py").write_text(examples("own-model.md")[0])
    study.run(
        "dvc", "exp", "run", "-n", "a", "-S", "study=custom", "-S", "model.name=my_model:build"
    )
    first = study.metrics
    print(first["image"], first["verdict"])
    assert first["image"]["questions"] == 134
    assert first["edges"]["information_gain"] == pytest.approx(0.06, abs=0.01)
    assert study.repro() == []

    module.write_text(module.read_text().replace("(28, 21)", "(16, 12)"))
    assert "extract" in study.repro("score")
    assert study.metrics["image"]["rho"] != first["image"]["rho"]
    assert "Model: my_model:build; method: raw;" in study.run("hvna", "compare", "a", "workspace")
