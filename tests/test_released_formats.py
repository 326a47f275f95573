"""hvna 0.2.0, commit b173297, wrote the folders in tests/data from a tiny demo. Never redo them."""

import json
import shutil

import numpy as np
import pytest

from hvna import load_model
from hvna.analysis.conditions import flatten
from hvna.analysis.runs import load_results
from hvna.attention import read_attention
from hvna.data.demo.generate import DemoSettings, generate
from hvna.data.questions import load_questions
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings
from hvna.maps.store import Maps, Slices
from hvna.models.saved import load_trained
from hvna.notebook import load_run
from hvna.report.methods import methods
from hvna.store import read_frame, read_table
from tests.helpers import ROOT, answered, hvna, run_stages
from tests.tiny_models import save_tiny_blip

STORED = ROOT / "tests/data/format-1"
NETWORKS = ["mcan", "san", "predictor", "prior_files"]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_stored_model_and_its_shards_give_the_stored_attention(name):
    data = STORED / name / "data"
    model = load_trained(data / "model", STORED / "features")
    found = answered(model, load_questions(STORED / "scored.parquet"))
    predictions = read_frame(data / "predictions.parquet", "predictions")
    assert {key: answer for key, (answer, _) in found.items()} == dict(predictions.to_numpy())
    for then in read_attention(data / "attention.parquet")[0]:
        now = found[then.question_id][1]
        assert now.words == then.words
        for part in ("weights", "boxes", "is_region", "word_weights"):
            np.testing.assert_allclose(getattr(now, part), getattr(then, part), atol=1e-6)


def test_a_stored_record_of_a_pretrained_model_names_it(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny_blip("tiny-blip")
    assert load_model(STORED / "blip/data/model").explain(demo / "images/100000.png", "What?").words


def test_stored_maps_are_those_of_the_stored_attention():
    data, run = STORED / "mcan/data", load_run(STORED / "mcan")
    rendered = remap(list(run.attention.values()), RemapSettings(size=14))
    np.testing.assert_allclose(Maps.load(data / "remapped/machine.npz").values, rendered, atol=1e-6)
    np.testing.assert_equal(Maps.load(data / "resized/machine.npz").values, run.machine)
    np.testing.assert_allclose(resize(Maps.load(data / "gaze/maps.npz").values, 7), run.human)
    assert len(Slices.load(data / "gaze/slices.npz").values) > len(rendered)
    assert read_frame(data / "probes.parquet", "probes")["random"].count() == len(rendered)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("mcan", "MCAN-tiny read region and grid features"),
        ("san", "supervised with 36 maps of simulated gaze by fine-tuning for 5 epochs"),
        ("predictor", "Priors from a predictor trained on maps of simulated gaze"),
        ("prior_files", "Priors from files"),
        ("blip", "tiny-blip answered greedily in float32. Its contrast attention (mean of layers"),
    ],
)
def test_stored_results_open_whole(name, words):
    run, results = load_run(STORED / name), load_results(str(STORED / name))
    assert run.scores["rho"].mean() == pytest.approx(run.metrics["image"]["rho"], abs=1e-6)
    assert list(run.attention) == list(run.scores.index)
    assert words in methods(results.info)
    stored = flatten(read_table(STORED / name / "reports/scores.parquet", "scores")[1])
    opened = flatten(results.info.stored())
    lost = {key for key, value in stored.items() if opened.get(key, "lost") != value}
    assert lost == ({"extract.instruction"} if name == "blip" else set())  # which BLIP never got


def test_results_from_before_information_gain_compare_and_say_what_they_lack(study):
    older = ROOT / "tests/data/results-0.2.0"
    shutil.rmtree(raw := study / "data/raw/demo")
    generate(raw, DemoSettings(seed=1, train_scenes=20, val_scenes=60, viewers=5))  # as they had
    run_stages()
    output = hvna("compare", older, "workspace", "--label", f"{older}=old").output
    rows = {line[:20].strip(): line[20:].split() for line in output.splitlines()}
    stored, new = (json.loads((f / "metrics.json").read_text()) for f in (older, study / "reports"))
    assert rows["old"][:2] == rows["workspace minus old"][:2] == ["-", "-"]
    assert rows["old"][-3:] == [f"{stored['image'][name]:.3f}" for name in ("auc", "rho", "jsd")]
    assert rows["workspace"][0] == f"{new['image']['information_gain']:z.3f}"
    assert "came from hvna 0.2.0, which did not measure information gain and explained" in output
    assert "the 5 tests shown" in output
    # The theses' metrics are defined as they were.
    for name in ("auc", "rho", "jsd"):
        assert new["centre"][name] == pytest.approx(stored["centre"][name], abs=1e-5)
    # Its shuffled_auc had another definition, so it is not set against today's.
    assert "minus" not in hvna("compare", older, "workspace", "--metrics", "shuffled_auc").output
