"""Earlier releases wrote the folders in tests/data, from a tiny demo. Never regenerate them."""

import json

import numpy as np
import pytest

from hvna.attention import read_attention
from hvna.core.store import read_frame
from hvna.datasets.questions import in_split, load_questions
from hvna.models.checkpoint import load_trained
from hvna.report.runs import load_results
from tests.helpers import ROOT, hvna, run_stages

STORED = ROOT / "tests/data/format-1"


def test_a_stored_model_and_its_shards_give_the_stored_attention():
    questions = in_split(load_questions(STORED / "questions.parquet"), "eval")
    model = load_trained(STORED / "model", STORED / "features")
    answers, attention = zip(*model.answer(questions), strict=True)
    assert (
        list(answers)
        == read_frame(STORED / "predictions.parquet", "predictions")["prediction"].tolist()
    )
    for now, then in zip(attention, read_attention(STORED / "attention.parquet")[0], strict=True):
        assert (now.question_id, now.words) == (then.question_id, then.words)
        for name in ("weights", "boxes", "word_weights"):
            np.testing.assert_allclose(getattr(now, name), getattr(then, name), atol=1e-6)


def test_stored_scores_open():
    metrics = json.loads((STORED / "metrics.json").read_text())
    rho = load_results(str(STORED)).scores["rho"].mean()
    assert rho == pytest.approx(metrics["image"]["rho"], abs=1e-6)


def test_results_from_before_information_gain_compare_and_say_what_they_lack(study):
    older = ROOT / "tests/data/results-0.2.0"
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
