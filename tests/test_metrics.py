import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import jensenshannon
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from hvna import metrics
from hvna.analysis.baselines import centre_map
from hvna.data.questions import answer_scores, soft_scores
from tests.helpers import summarised

ON_FIXATIONS = ("nss", "auc_fixations", "shuffled_auc")


def one(*values):
    return np.array(values, float).reshape(1, 2, -1)


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) - {"iou"}))  # which is hand-worked
def test_matches_the_oracle(reference, name):
    oracle = np.load(reference / "oracles/metrics.npz")
    truth = oracle["fixation_counts" if name in ON_FIXATIONS else "human"]
    scores = getattr(metrics, name)(oracle["machine"], truth)
    np.testing.assert_allclose(scores, oracle[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "machine", "human", "expected"),
    [
        ("rho", (1, 2, 3, 4), (1, 3, 2, 4), 0.8),
        ("auc", (1, 2, 2, 3), (0, 0, 1, 1), 3.5 / 4),
        ("auc", (1, 1, 1, 1), (0, 0, 1, 1), 0.5),
        ("jsd", (1, 1, 0, 0), (0, 0, 5, 5), np.log(2)),
        ("js_distance", (1, 1, 0, 0), (0, 0, 5, 5), np.log(2) ** 0.5),
        ("cc", (1, 0, 0, 0), (0, 1, 0, 0), -1 / 3),
        ("kl", (1, 1, 1, 1), (1, 1, 0, 0), np.log(2)),
        ("sim", (1, 1, 1, 1), (3, 1, 0, 0), 0.5),
        ("nss", (0, 0, 2, 2), (1, 0, 0, 3), 0.5),
        ("auc_fixations", (1, 2, 3, 4), (1, 0, 0, 3), (0.5 + 3 * 3.5) / 16),
    ],
)
def test_hand_worked(name, machine, human, expected):
    assert getattr(metrics, name)(one(*machine), one(*human)) == pytest.approx([expected])


def test_shuffled_auc_takes_its_negatives_from_the_other_maps():
    machine = np.concatenate([one(1, 2, 3, 4)] * 3)
    counts = np.concatenate([one(0, 0, 1, 0), one(1, 0, 2, 1), one(0, 0, 0, 0)])
    np.testing.assert_allclose(metrics.shuffled_auc(machine, counts), [0.5, 0.5, np.nan])
    counts[1] = one(3, 0, 0, 1)
    np.testing.assert_allclose(metrics.shuffled_auc(machine, counts), [0.75, 0.25, np.nan])
    counts[2] = one(0, 9, 0, 0)  # on the first map's image, so no negatives of it
    by_image = metrics.shuffled_auc(machine, counts, ["a", "b", "a"])
    np.testing.assert_allclose(by_image, [0.75, 0.25, 0.75])
    assert np.isnan(metrics.shuffled_auc(machine, counts, ["a"] * 3)).all()


@given(arrays(np.int64, (2, 4, 5), elements=st.integers(0, 4), fill=st.nothing()))
def test_agrees_with_scipy_on_maps_full_of_ties(pair):
    pair[:, 0, :2] = (0, 4)
    machine, human = pair[:1], pair[1:]
    ours, theirs = pair.reshape(2, -1)
    assert metrics.rho(machine, human)[0] == pytest.approx(spearmanr(ours, theirs)[0])
    assert metrics.jsd(machine, human)[0] == pytest.approx(jensenshannon(ours, theirs) ** 2)
    expected = roc_auc_score(theirs > theirs.mean(), ours)
    assert metrics.auc(machine, human)[0] == pytest.approx(expected)


@pytest.mark.parametrize("name", metrics.__all__)
@pytest.mark.parametrize("bad", [0, np.nan, np.inf])
def test_an_empty_or_broken_map_is_undefined_and_spoils_no_other(name, bad):
    good = np.random.default_rng(0).integers(1, 9, (3, 4, 4)).astype(float)
    broken = good.copy()
    broken[0] = bad
    for pair in ((broken, good), (good, broken)):
        assert np.isnan(getattr(metrics, name)(*pair)).tolist() == [True, False, False]


@pytest.mark.parametrize("name", ["rho", "cc", "nss"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_map_constant_up_to_rounding_is_undefined(name, dtype):
    flat = np.full((1, 2, 2), 0.1, dtype)
    flat[0, 0, 0] = np.nextafter(flat[0, 0, 0], 1)
    assert np.isnan(getattr(metrics, name)(flat, one(1, 2, 3, 4))).all()


def test_tiny_values_keep_their_order():
    assert metrics.rho(one(1e-300, 1e-200, 1e-100, 1), one(1, 2, 3, 4)) == pytest.approx([1])


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="shapes differ"):
        metrics.rho(np.ones((1, 2, 3)), np.ones((1, 3, 2)))
    with pytest.raises(ValueError, match=r"\[N, H, W\]"):
        metrics.rho(np.ones((2, 2)), np.ones((2, 2)))


def test_centre_ranks_as_exact_distances_do():
    doubled = 2 * np.arange(14) - 13
    nearness = 1000 - np.add.outer(doubled**2, doubled**2)
    assert metrics.rho(centre_map(14)[None], nearness[None]) == pytest.approx([1], abs=1e-12)
    assert centre_map(2)[0, 0] == pytest.approx(np.exp(-1))


def test_the_baseline_is_averaged_over_the_questions_that_the_model_was_scored_on():
    human = np.random.default_rng(0).random((3, 5, 5), np.float32)
    machine = np.stack([human[0], np.ones((5, 5)), np.zeros((5, 5))], dtype=np.float32)
    summary, centre = summarised(machine, human), np.stack([centre_map(5)] * 3)
    assert summary["mean"]["image"][["auc", "rho"]].tolist() == [0.75, 1]
    assert summary["questions"]["centre"][["auc", "rho"]].tolist() == [2, 1]
    assert summary["mean"]["centre", "rho"] == pytest.approx(metrics.rho(centre, human)[0])
    assert summary["mean"]["centre", "jsd"] == pytest.approx(metrics.jsd(centre, human)[:2].mean())


def test_answers():
    assert soft_scores(list("aaaabbbccd")) == pytest.approx({"a": 1, "b": 0.9, "c": 0.6, "d": 0.3})
    np.testing.assert_equal(answer_scores("abc", [["a"], ["a"], []]), [1, 0, np.nan])


def test_scoring_does_not_load_torch():
    modules = (
        "hvna.report.external, stages.gaze, stages.remap, stages.resize, stages.probe, stages.score"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"],
        check=True,
    )
