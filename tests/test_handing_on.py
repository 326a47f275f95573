"""`dvc push`, then a colleague's clone, `dvc pull` and `dvc repro`, through a local remote."""

import json
import shutil
from copy import copy

import pytest

from tests.helpers import ROOT, Checkout, edit_yaml, examples, stages_run

pytestmark = pytest.mark.slow


def test_a_colleague_gets_the_same_numbers_with_or_without_the_raw_data(demo, tmp_path):
    owner, remote = Checkout(tmp_path / "owner"), tmp_path / "remote"
    shutil.copytree(demo, raw := owner.folder / "data/raw/mine")
    (owner.folder / "my_model.py").write_text(examples("own-model.md")[0])
    shutil.copy(ROOT / "studies/demo.yaml", owner.folder / "studies/mine.yaml")
    edit_yaml(owner.folder / "studies/mine.yaml", folder=None, demo=None, model="my_model:build")
    edit_yaml(owner.folder / "studies/demo.yaml", demo={"train_scenes": 2, "val_scenes": 2})
    edit_yaml(owner.folder / "params.yaml", study="mine")
    owner.run("dvc", "remote", "add", "--default", "lab", str(remote))
    owner.repro()
    first = owner.run("dvc", "metrics", "diff").splitlines()[1].split()
    assert first[1:6] == ["about.study", "demo", "(SIMULATED", "gaze)", "mine"]

    def hand_on(name):
        owner.commit()
        owner.run("dvc", "push")
        owner.run("git", "clone", "-q", ".", str(tmp_path / name))
        colleague = copy(owner)
        colleague.folder = tmp_path / name
        colleague.run("dvc", "pull")
        assert set(stages_run(colleague.run("dvc", "repro"))) <= {"demo"}
        assert colleague.metrics == owner.metrics
        assert (colleague.folder / "reports/index.html").exists()
        return colleague

    without = hand_on("without")
    pushed = {path.read_bytes() for path in remote.rglob("*") if path.is_file()}
    assert not any(path.read_bytes() in pushed for path in raw.rglob("*") if path.is_file())
    edit_yaml(without.folder / "params.yaml", resize={"size": 7})
    assert "Get it from the study's owner" in without.run("dvc", "repro", ok=False)

    owner.run("dvc", "add", "data/raw/mine")
    whole = hand_on("whole")
    whole.run("dvc", "repro", "--force", "score")
    assert json.loads((whole.folder / "reports/metrics.json").read_text()) == owner.metrics
