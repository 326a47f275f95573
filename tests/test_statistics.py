from itertools import product

import numpy as np
import pandas as pd
import pytest

from hvna.metrics.statistics import estimate, holm, paired_test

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


def test_undefined_scores_are_skipped_and_few_images_give_no_interval():
    columns = pd.DataFrame({"few": [1, 3, *[np.nan] * 18], "same": 2.0, "rare": [0] + [1] * 19})
    table = estimate(columns, np.arange(20))
    np.testing.assert_equal(table.loc["few"].to_numpy(), [2, np.nan, np.nan, 2, 2])
    assert table.loc["same"].tolist() == [2, 2, 2, 20, 20]
    assert 0.7 < table["low"]["rare"] < 0.95 < table["high"]["rare"] <= 1


def test_holm():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])
