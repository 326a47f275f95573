"""Baselines, the ceiling and breakdowns, against plain loops and real gaze."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from hvna.analysis.baselines import swap_between_images, swap_within_images, swap_within_wordings
from hvna.analysis.choosing import Halves, choosing_half, pick_head
from hvna.analysis.evaluation import Evidence, evaluate
from hvna.analysis.gaze_grid import GazeGrid
from hvna.analysis.summary import break_down
from hvna.data.gaze.fixation_maps import fixation_maps
from hvna.data.gaze.formats import open_gaze
from hvna.data.gaze.settings import GazeSettings
from hvna.maps.resize import resize
from hvna.maps.settings import ResizeSettings
from tests.helpers import hvna, planted_study, summarised

IDS, IMAGES = list("abcdef"), np.array(list("xxxyyz"))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30))
def test_swaps_leave_the_image_or_stay_on_it(images):
    images = np.array(images)
    donors, receivers = swap_between_images(images)
    assert (images[donors] != images[receivers]).all()
    if np.bincount(images).max() <= len(images) / 2:
        assert set(np.bincount(donors)) == set(np.bincount(receivers)) == {5}
    donors, receivers = swap_within_images(images)
    assert (images[donors] == images[receivers]).all()
    assert (donors != receivers).all()
    assert set(receivers) == set(np.flatnonzero(np.bincount(images)[images] > 1))


def rendered(rows, size=28):
    """The pooled map of these fixations alone."""
    rows = rows.assign(question_id="q")
    return fixation_maps(
        rows, lambda some: np.full((len(some), 2), 0.1), ["q"], size, ResizeSettings()
    )[0][0]


def spearman(first, second):
    return spearmanr(resize(first[None], 14).ravel(), resize(second[None], 14).ravel())[0]


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    fixations = pd.DataFrame(
        [
            (
                question,
                f"v{viewer}",
                *rng.random(2),
                rng.integers(50, 500),
                7000 + 700 * n,
                viewer > 0,
            )
            for viewers, question in zip([3, 3, 2, 4, 3, 1], IDS, strict=True)
            for viewer in range(viewers)
            for n in range(6)
        ],
        columns=["question_id", "viewer", "x", "y", "duration", "start", "correct"],
    ).sample(frac=1, random_state=0)
    human, slices = fixation_maps(
        fixations, lambda some: np.full((len(some), 2), 0.1), IDS, 28, ResizeSettings()
    )
    machine, uniform = rng.permutation(12 * 28 * 28).astype(np.float32).reshape(2, 6, 28, 28)
    fine = {"human": human, "image": machine, "uniform": uniform}
    about = {"type": [*"ppqqq", None], "accuracy": [1, 0.3, 0.6, 0, 1, np.nan]}
    evidence = Evidence(
        questions=pd.DataFrame({"question_id": IDS, "image_id": IMAGES, **about}),
        machine=resize(fine["image"], 14),
        human=resize(human, 14),
        uniform=resize(fine["uniform"], 14),
        slices=slices,
        fixations=fixations,
        fine={name: maps.__getitem__ for name, maps in fine.items()},
    )
    return evaluate(evidence), fine, fixations


def test_each_baseline_equals_a_plain_loop(study):
    scores, fine, fixations = study
    machine, human = fine["image"], fine["human"]
    donors, receivers = swap_between_images(IMAGES)
    for row, question in enumerate(IDS[:5]):
        same_image = [other for other in range(6) if other != row and IMAGES[other] == IMAGES[row]]
        own = fixations["question_id"] == question
        elsewhere = ~fixations["question_id"].isin(np.array(IDS)[IMAGES[row] == IMAGES])
        cells = (fixations[["y", "x"]].to_numpy() * 28).astype(int).T
        for block, maps in {
            "image": machine[[row]],
            "uniform": fine["uniform"][[row]],
            "others": [human[IMAGES[row] != IMAGES].mean(0)],
            "swapped": machine[donors[receivers == row]],
            "swapped_question": machine[same_image],
        }.items():
            expected = []
            for one in maps:
                values = one[*cells]
                labels = np.r_[np.ones(own.sum()), np.zeros(one.size)]
                expected.append(
                    [
                        spearman(one, human[row]),
                        (values[own].mean() - one.mean()) / one.std(),
                        roc_auc_score(labels, np.r_[values[own], one.ravel()]),
                        roc_auc_score(own[own | elsewhere], values[own | elsewhere]),
                    ]
                )
            ours = scores.blocks[block].loc[row, ["rho", "nss", "auc_fixations", "shuffled_auc"]]
            np.testing.assert_allclose(ours, np.mean(expected, 0), atol=1e-5, err_msg=block)


def test_single_viewers_and_the_ceiling_equal_a_plain_loop(study):
    scores, fine, fixations = study
    for row, question in enumerate(IDS[:5]):
        rows, expected = fixations[fixations["question_id"] == question], []
        for viewer in set(rows["viewer"]):
            alone, others = (
                rendered(rows[(rows["viewer"] == viewer) == own]) for own in (True, False)
            )
            expected.append([spearman(one, alone) for one in (fine["image"][row], others)])
        ours = [scores.blocks[f"viewer_{name}", "rho"][row] for name in ("model", "human")]
        np.testing.assert_allclose(ours, np.mean(expected, 0), atol=1e-4)
    assert scores.blocks.filter(like="viewer").loc[5].isna().all()  # one viewer has no ceiling


def test_scores_that_other_images_shape_have_no_interval():
    maps, human = np.random.default_rng(0).random((2, 10, 14, 14))
    summary = summarised(maps, human)
    rho = summary.xs("rho", level="metric")
    assert rho["low"].dropna().index.tolist() == ["image", "centre"]
    assert rho["lead_low"].dropna().index.tolist() == ["centre"]
    assert summary.loc["swapped", "information_gain"][["lead_low", "p"]].notna().all()


def test_breakdowns(study):
    scores, fine, fixations = study
    table, rho = break_down(scores)["mean"], scores.blocks["image", "rho"]
    assert table["question_type", "q", "image", "rho"] == pytest.approx(rho[2:5].mean())
    assert table["model_answer", "wrong", "image", "rho"] == pytest.approx(rho[[1, 3]].mean())
    for label, rows in {
        ("viewer_answer", "right"): fixations[fixations["correct"]],
        ("viewer_answer", "wrong"): fixations[~fixations["correct"]],
        ("second", "0-1"): fixations[fixations["start"] < 8000],
        ("second", "3+"): fixations[fixations["start"] >= 10_000],
    }.items():
        parts = rows.groupby("question_id")
        expected = np.mean(
            [spearman(fine["image"][IDS.index(name)], rendered(part)) for name, part in parts]
        )
        assert table[*label, "image", "rho"] == pytest.approx(expected, abs=1e-4)


def test_the_best_head_is_reported_on_images_that_did_not_choose_it():
    rng, reported = np.random.default_rng(0), []
    images = np.repeat(np.arange(20), 2).astype(str)
    for _ in range(40):
        table = pick_head(pd.DataFrame(rng.normal(size=(40, 50))), images)
        reported.append(table.loc[table["chosen"], ["choosing_half", "mean", "images"]].iloc[0])
    choosing, other, count = np.mean(reported, 0)
    assert choosing > 0.4
    assert abs(other) < 0.1
    assert count == 10


def test_the_reporting_halfs_gaze_cannot_sway_the_choice():
    maps, _, images = planted_study(12)
    choosing, gaze = choosing_half(images), maps + 0.1
    other = np.where(choosing[:, None, None], gaze, gaze[:, ::-1])
    before, after = (
        Halves(GazeGrid.of_maps(one.__getitem__, 12), images).gains(maps) for one in (gaze, other)
    )
    np.testing.assert_array_equal(before[choosing], after[choosing])
    assert after[~choosing].mean() < before[~choosing].mean() - 0.1


@pytest.fixture(scope="module")
def air_d(reference):
    settings = GazeSettings(format="air_d", subset="fixmaps")
    source = open_gaze(reference / "data/air-d/gaze", settings)
    return source.read(dict.fromkeys(source.question_ids), 14, ResizeSettings())


def test_air_d_mean_of_the_other_maps(air_d):
    means = summarised(air_d.maps.values, air_d.maps.values)["mean"]["others"]
    assert means[["rho", "jsd", "auc"]].tolist() == pytest.approx([0.649, 0.236, 0.832], abs=5e-4)
    assert air_d.slices.labels["group"].value_counts().to_dict() == {
        "right": 934,
        "wrong": 934,
        "0-1": 7,
        "1-2": 7,
        "2-3": 7,
    }


def test_taskvis_ceiling(reference, tmp_path):
    study = reference / "data/taskvis"
    for question_id in pd.read_csv(study / "questions/questions.csv")["question_id"]:
        np.save(tmp_path / f"{question_id}.npy", np.eye(3))
    options = [
        "--images",
        study / "images",
        "--questions",
        study / "questions/questions.csv",
        "--blur",
        30,
    ]
    hvna(
        "score",
        "--machine",
        tmp_path,
        "--human",
        study / "gaze/fixations.csv",
        "--out",
        tmp_path,
        *options,
    )
    found = json.loads((tmp_path / "metrics.json").read_text())
    ours = [
        found["per_viewer"]["human"]["rho"],
        found["per_viewer"]["centre"]["rho"],
        found["centre"]["rho"],
    ]
    print(ours)
    assert ours == pytest.approx([0.70, 0.11, 0.08], abs=0.02)
    assert found["others"]["rho"] == pytest.approx(0.309, abs=0.002)  # 0.369 with its own chart's
    bits = [found[block]["information_gain"] for block in ("ceiling", "edges")]
    assert bits == pytest.approx([1.10, 0.33], abs=0.05)  # from an independent implementation


def test_wordings_in_any_script_are_told_apart():
    wordings = pd.Series(["何色ですか", "いくつありますか", "何色ですか。", "Где кот?"])
    pairs = swap_within_wordings(np.arange(4), wordings)
    assert set(map(tuple, pairs.T.tolist())) == {(0, 2), (2, 0)}
