"""Raw data that changes during a run, and a user's files among the stages' outputs."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from hvna.io import InputError
from hvna.maps.store import Maps, MapsOnDisk
from hvna.pipeline.inputs import OUTPUTS, prepare_run
from hvna.pipeline.settings import load_settings_here
from hvna.pipeline.stage import outputs_of, pipeline, run
from stages import questions
from tests.helpers import ROOT, run_stages


def test_a_stage_fails_if_its_raw_data_was_edited_even_back_again(study):
    prepare_run(*load_settings_here())
    run(questions.main)
    path = study / "data/raw/demo/questions/val_balanced_questions.json"
    path.write_bytes(path.read_bytes())
    with pytest.raises(SystemExit, match="questions changed after this run began"):
        run(questions.main)


@pytest.mark.parametrize("name", ["data/gaze/P01.csv", "reports/figures/teaser.pdf"])
def test_a_file_that_a_stage_would_delete_stops_the_run(study, name):
    (study / name).parent.mkdir(parents=True)
    (study / name).write_text("mine")
    with pytest.raises(InputError, match=f"did not write {name}"):
        prepare_run(*load_settings_here())


def test_every_output_folder_is_guarded():
    folders = {output for output in outputs_of(pipeline()["stages"]) if "." not in output}
    assert folders == {*OUTPUTS, "data/code", "data/manifests", "data/settings"}


def test_ctrl_c_while_a_stage_imports_prints_nothing():
    code = "import stages; raise KeyboardInterrupt"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True)
    assert (done.returncode != 0, done.stderr) == (True, b"")


def test_a_study_too_large_for_memory_gets_the_same_scores(study, monkeypatch):
    run_stages("probe.faithfulness=true")
    expected = pd.read_parquet("reports/scores.parquet").select_dtypes("number")
    monkeypatch.setattr("hvna.maps.store.MOST_IN_MEMORY", 1000)
    monkeypatch.setattr("hvna.data.tables.ROWS_AT_ONCE", 500)
    monkeypatch.setattr("hvna.data.gaze.fixation_maps._FIXATIONS_AT_ONCE", 15)
    monkeypatch.setattr("hvna.store._BYTES_AT_ONCE", 1000)
    run_stages("probe.faithfulness=true", only=["gaze", "remap", "resize", "probe", "score"])
    assert isinstance(Maps.load(Path("data/gaze/maps.npz")).values, MapsOnDisk)
    found = pd.read_parquet("reports/scores.parquet")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
