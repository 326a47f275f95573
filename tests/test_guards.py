"""Raw data that changes during a run, and a user's files among the stages' outputs."""

import re
import subprocess
import sys

import pytest
import yaml

from hvna.core.errors import InputError
from hvna.core.preset import load_run
from hvna.guards import OUTPUTS, READS
from stages import common, inputs, questions
from tests.helpers import ROOT

STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


def test_a_stage_fails_if_its_raw_data_was_edited_even_back_again(study):
    inputs.main(*load_run())
    common.run(questions.main)
    path = study / "data/raw/demo/questions/val_balanced_questions.json"
    path.write_bytes(path.read_bytes())
    with pytest.raises(SystemExit, match="questions changed after this run began"):
        common.run(questions.main)


@pytest.mark.parametrize("name", ["data/gaze/P01.csv", "reports/figures/teaser.pdf"])
def test_a_file_that_a_stage_would_delete_stops_the_run(study, name):
    (study / name).parent.mkdir(parents=True)
    (study / name).write_text("mine")
    with pytest.raises(InputError, match=f"did not write {name}"):
        inputs.main(*load_run())


def test_the_guards_know_every_stage():
    folders = set()
    for name, stage in STAGES.items():
        read = re.findall(r"manifests/(\w+)", " ".join(stage["deps"]))
        assert set(READS.get(name, ())) == set(read) - {"model_name", "plan", "holdout"}
        folders |= {out for out in stage["outs"] if isinstance(out, str) and "." not in out}
    assert folders == {*OUTPUTS, "data/manifests", "data/settings"}


def test_ctrl_c_while_a_stage_imports_prints_nothing():
    code = "import stages; raise KeyboardInterrupt"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True)
    assert (done.returncode != 0, done.stderr) == (True, b"")
