from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from hvna.analysis.statistics import SeedNoise, estimate, estimate_over_seeds, holm, paired_test
from hvna.metrics import ACCURACY, metric_named

STUDIES = 2000


def studies(images, skewed):
    """One column per simulated study with a true mean of 0. Questions on an image are alike."""
    rng = np.random.default_rng(images)
    owners = np.repeat(np.arange(images), rng.integers(1, 7, images))
    shared = (
        rng.gamma(6, 0.4, (images, STUDIES)) - 2.4 if skewed else rng.normal(size=(images, STUDIES))
    )
    return pd.DataFrame(shared[owners] + rng.normal(size=(len(owners), STUDIES))), owners


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("images", [15, 60, 300])
def test_intervals_cover_and_tests_reject_as_often_as_they_say(images, skewed):
    values, owners = studies(images, skewed)
    bounds = estimate(values, owners)
    covered = ((bounds["low"] <= 0) & (bounds["high"] >= 0)).mean()
    rejected = (paired_test(values, owners, draws=2000) <= 0.05).mean()
    print(f"covered {covered:.3f}, rejected {rejected:.3f}")
    assert 0.93 <= covered <= 0.97
    assert 0.03 <= rejected <= 0.07


def test_ignoring_the_images_would_not_do():
    values, owners = studies(60, False)
    assert (paired_test(values, np.arange(len(owners)), draws=500) <= 0.05).mean() > 0.12


def test_p_is_that_of_trying_every_sign():
    values = np.random.default_rng(0).normal(0.3, 1, 22)
    sums = values.reshape(11, 2).sum(1)
    exact = np.mean(
        [abs(sums @ signs) >= abs(sums.sum()) - 1e-9 for signs in product((1, -1), repeat=11)]
    )
    columns = pd.DataFrame({"some": values, "none": 0.0, "unknown": np.nan})
    p = paired_test(columns, np.arange(22) // 2, draws=100_000)
    np.testing.assert_allclose(p, [exact, 1, np.nan], atol=0.004)


def test_undefined_scores_are_skipped_and_what_shows_no_spread_gets_no_interval():
    columns = pd.DataFrame({"few": [1, 3, *[np.nan] * 18], "same": 2.0, "rare": [1] + [0] * 19})
    table = estimate(columns, np.arange(20))
    np.testing.assert_equal(table.loc["few"].to_numpy(), [2, np.nan, np.nan, 2, 2])
    assert table["mean"].tolist() == [2, 2, 0.05]
    assert table[["low", "high"]].isna().all(axis=None)


def test_a_bounded_scores_interval_is_wilsons_and_is_not_cut_to_what_was_seen():
    right = pd.DataFrame({"right": [100.0] * 180 + [0] * 20})
    found = estimate(right, np.arange(200), ACCURACY).iloc[0]
    wilson = binomtest(180, 200).proportion_ci(method="wilson")
    assert [found["low"], found["high"]] == pytest.approx(100 * np.array(wilson), abs=0.6)
    seen = pd.DataFrame({"auc": [0.5] * 5 + [0.6]})
    assert 0 < estimate(seen, np.arange(6), metric_named("auc"))["low"].item() < 0.5


@pytest.mark.parametrize("images", [15, 60, 300])
def test_a_score_that_is_mostly_zero_gets_a_valid_interval_or_none(images):
    rng, shape = np.random.default_rng(images), (images, STUDIES)
    values = pd.DataFrame((rng.random(shape) < 0.12) * rng.uniform(0.1, 0.5, shape))
    bounds = estimate(values, np.arange(images), metric_named("iou_90")).dropna()
    if images == 15:
        assert bounds.empty
    else:
        assert 0.92 <= ((bounds["low"] <= 0.036) & (bounds["high"] >= 0.036)).mean() <= 0.98


def test_one_outlier_does_not_blow_an_interval_up():
    values = pd.DataFrame({"gain": [*np.random.default_rng(0).normal(0, 1e-5, 14), 0.15]})
    assert estimate(values, np.arange(15))["high"].item() < 0.06


@pytest.mark.parametrize(
    ("of_images", "of_seeds", "of_both"), [(1, 0, 0.1), (0, 1, 0.1), (1, 0.2, 0.5), (0, 0, 1)]
)
def test_an_interval_over_seeds_covers_every_source_of_noise(of_images, of_seeds, of_both):
    rng, images, covered, rejected = np.random.default_rng(0), np.arange(20), [], []
    for _ in range(200):
        values = of_images * rng.normal(size=(20, 1)) + of_seeds * rng.normal(size=3)
        by_seed = pd.DataFrame(values + rng.normal(0, of_both, (20, 3)))
        noise = SeedNoise.of(by_seed, images)
        found = estimate_over_seeds(by_seed.mean(axis=1), [noise], images, metric_named("nss"))
        covered.append(found["low"] < 0 < found["high"])
        rejected.append(found["p_seeds"] < 0.05 if noise.variance else not covered[-1])
    assert 0.92 <= np.mean(covered) <= 0.99
    assert rejected == [not one for one in covered]


def test_holm():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_p_is_exact_in_a_small_study():
    differences = pd.DataFrame({"all up": np.arange(1.0, 9), "one down": [-0.5, *range(2, 9)]})
    assert paired_test(differences, np.arange(8)).tolist() == [2 / 256, 4 / 256]
