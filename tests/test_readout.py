"""The fitted readout: it finds what a head holds, and nothing where nothing is."""

import json
from dataclasses import replace

import numpy as np
import pytest

from hvna.analysis.evaluation import evaluate, with_readout
from hvna.attention import cell_boxes, read_attention, write_attention
from hvna.maps.resize import resize
from tests.helpers import attention, evidence_of, planted_study, run_stages
from tests.tiny_models import save_tiny_blip

MAPS, FIXATIONS, IMAGES = planted_study(30, per_image=2)


def heads_of(order):
    """Of 12 noisy heads, one avoids the target: so that their mean cannot predict gaze."""
    heads = np.random.default_rng(0).gamma(4, size=(len(MAPS), 12, 14 * 14))
    heads[:, 3] *= np.exp(-4 * resize(MAPS, 14).reshape(len(MAPS), -1) / resize(MAPS, 14).max())
    heads = (heads / heads.sum(2, keepdims=True)).astype(np.float32)[order]
    return [attention(one.mean(0), cell_boxes(14, 14), False).with_heads(one) for one in heads]


def gains(rows, fixations=FIXATIONS):
    evidence = with_readout(replace(evidence_of(MAPS, None, IMAGES, fixations), attention=rows))
    return evaluate(evidence).blocks.xs("information_gain", axis=1, level=1), evidence


def test_it_finds_a_head_that_follows_the_question():
    found, evidence = gains(heads_of(np.arange(60)))
    assert found["image"].mean() > 0.7
    assert max(found["swapped_question"].mean(), found["swapped"].mean()) < 0.03
    fitted = evidence.fine["image"](slice(None))
    peaks = [np.divmod(one.reshape(60, -1).argmax(1), 56) for one in (fitted, MAPS)]
    assert np.median(np.hypot(*np.subtract(*peaks))) < 3


def test_it_finds_nothing_on_shuffled_gaze():
    found, _ = gains(heads_of(np.random.default_rng(0).permutation(60)))
    assert found["image"].mean() == pytest.approx(0, abs=0.02)


def test_an_images_own_gaze_does_not_shape_its_map():
    rows, moved = heads_of(np.arange(60)), FIXATIONS.copy()
    moved.loc[moved["question_id"].isin(["0", "1"]), "x"] = 0.01
    before, after = (gains(rows, one)[1].fine["image"](slice(None)) for one in (FIXATIONS, moved))
    np.testing.assert_allclose(before[:2], after[:2], rtol=1e-4)
    assert not np.allclose(before[2:], after[2:], rtol=1e-4)


def test_heads_survive_storage(tmp_path):
    weights = np.float32([[1e-9, 0.25, 0.75], [0.5, 0.5, 0]])
    row = attention(weights[0], cell_boxes(1, 3)).with_heads(weights)
    write_attention(tmp_path / "attention.parquet", [row, replace(row, repeats_neutral=True)])
    rows = read_attention(tmp_path / "attention.parquet")[0]
    np.testing.assert_allclose(rows[1].head_weights(), weights, rtol=3e-3)
    assert [one.repeats_neutral for one in rows] == [False, True]


def test_it_is_labelled_as_fitted_wherever_it_appears(study):
    save_tiny_blip(study / "blip")
    run_stages("model.name=./blip", "extract.source=readout")
    run_stages("model.name=./blip", "extract.source=readout", only=["report"])
    metrics = json.loads((study / "reports/metrics.json").read_text())
    assert metrics["fitted_readout"]
    assert "information_gain" in metrics["swapped_question"]
    for name in ("index.html", "verdict.txt", "run.json"):
        assert "fitted" in (study / "reports" / name).read_text()
