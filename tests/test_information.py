"""Information gain, against a hand-worked case and a naive implementation."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from scipy.special import log_softmax

from hvna.analysis import calibration, information
from hvna.analysis.baselines import swap_within_images
from hvna.analysis.gaze_grid import GazeGrid
from hvna.analysis.information import Information, assign_folds
from hvna.analysis.scoring import score_gains
from hvna.data.edges import edge_map, edge_maps
from tests.helpers import blobs, planted_study


def measure(fixations, images):
    owners = fixations["question_id"].astype(int).to_numpy()
    points = fixations[["x", "y"]].to_numpy()
    return Information(
        GazeGrid.of_fixations(points, owners, fixations["viewer"], len(images)), images
    )


def test_a_hand_worked_gain():
    """Gaze is 4 to 1 in the half that the map marks, and every half is marked equally often.

    The best density puts 0.8 there, where the centre bias has 0.5: the gain is 1 - H(0.8) bits.
    """
    left = np.ones((56, 56), np.float32)
    left[:, 28:] = 0
    marked = np.array([left, 1 - left] * 6)  # each image has one question of each kind
    gaze = 1 + 3 * marked
    study = Information(GazeGrid.of_maps(gaze.__getitem__, 12), np.arange(12) // 2)
    gain = study.gain([marked.__getitem__])
    expected = 1 + 0.8 * np.log2(0.8) + 0.2 * np.log2(0.2)
    np.testing.assert_allclose(gain.bits, expected, atol=1e-4)
    assert study.density(marked.__getitem__, gain, 0)[:, :28].sum() == pytest.approx(0.8, abs=1e-4)
    # A map that marks the wrong half cannot be turned round.
    assert not study.gain([(1 - marked).__getitem__]).bits.any()


class Naive:
    """The definition, in loops and float64, trying every blur and offset."""

    def __init__(self, fixations, images):
        self.images, self.folds = images, assign_folds(images)[1]
        self.viewings = [
            [
                np.histogram2d(one["y"], one["x"], 56, [(0, 1), (0, 1)])[0] / len(rows)
                for _, one in rows.groupby("viewer")
            ]
            for _, rows in fixations.groupby(fixations["question_id"].astype(int))
        ]
        self.gaze = np.array([sum(parts) for parts in self.viewings])

    def bias(self, fitted, without, sigma, share):
        others = self.gaze[[q for q in fitted if self.images[q] != without]].mean(0)
        return (1 - share) * gaussian_filter(others, sigma) + share / 56**2

    def fit(self, features, gaze):
        def loss(exponents):
            logs = log_softmax(np.tensordot(exponents, features, 1), axis=(1, 2))
            gradient = ((np.exp(logs) - gaze) * features).sum((1, 2, 3))
            return -(gaze * logs).sum(), gradient

        bounds = [(0, None)] * (len(features) - 1) + [(None, None)]
        found = minimize(loss, np.ones(len(features)), jac=True, bounds=bounds, tol=1e-12)
        return found.fun, found.x

    def viewer_likelihood(self, question, bias, sigma, share):
        total = 0
        for own in self.viewings[question]:
            others = sum(one for one in self.viewings[question] if one is not own)
            density = (1 - share) * gaussian_filter(others / others.sum(), sigma) + share * bias
            total += (own * np.log(density)).sum()
        return total

    def bits(self, maps, question):
        """The maps' gain, and the ceiling's."""
        fitted = np.flatnonzero(self.folds != self.folds[question])
        mixtures = list(product(calibration.BLURS, calibration._SHARES))

        def biases(mixture):
            return np.array([self.bias(fitted, self.images[q], *mixture) for q in fitted])

        def feature(one, sigma, offset):
            return np.log(gaussian_filter(one / one.mean(), sigma) + offset)

        gaze, own = self.gaze[fitted], self.gaze[question]
        mixture = max(mixtures, key=lambda one: (gaze * np.log(biases(one))).sum())
        left_out, bias = biases(mixture), self.bias(fitted, None, *mixture)
        (beta,) = self.fit(np.log(left_out)[None], gaze)[1]
        without = (own * log_softmax(beta * np.log(bias))).sum()
        fits = {
            rungs: self.fit(
                np.array([[feature(maps[q], *rungs) for q in fitted], np.log(left_out)]), gaze
            )
            for rungs in product(calibration.BLURS, calibration.OFFSETS)
        }
        rungs = min(fits, key=lambda one: fits[one][0])
        gamma, beta = fits[rungs][1]
        logs = log_softmax(gamma * feature(maps[question], *rungs) + beta * np.log(bias))
        mixture = max(
            mixtures,
            key=lambda one: sum(
                self.viewer_likelihood(q, b, *one) for q, b in zip(fitted, left_out, strict=True)
            ),
        )
        ceiling = self.viewer_likelihood(question, bias, *mixture)
        return (np.array([(own * logs).sum(), ceiling]) - without) / np.log(2)


@pytest.mark.parametrize(("count", "per_image"), [(4, 2), (25, 1)])  # a fold an image, and five
def test_the_gain_and_the_ceiling_equal_a_naive_implementation(count, per_image):
    maps, fixations, images = planted_study(count, per_image, viewers=3)
    study = measure(fixations, images)
    ours = study.gain([maps.__getitem__]).bits[1], study.ceiling()[1]
    expected = Naive(fixations, images).bits(maps.astype(float), 1)
    assert min(expected) > 0.3
    np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_folds_keep_an_image_together_whatever_the_order():
    images = np.repeat([f"i{n}" for n in range(25)], 2)
    folds = assign_folds(images)[1]
    assert np.bincount(folds).tolist() == [10] * 5
    assert (folds[::2] == folds[1::2]).all()
    assert (assign_folds(images[::-1])[1] == folds[::-1]).all()
    assert len(set(assign_folds(images[:48])[1])) == 24


@pytest.mark.parametrize(("count", "fitted"), [(7, 256), (30, 256), (30, 16)])
def test_an_images_gaze_never_shapes_its_own_densities(count, fitted, monkeypatch):
    monkeypatch.setattr(information, "MAX_FITTED", fitted)
    maps, fixations, images = planted_study(count, 2)
    on_image = fixations["question_id"].isin(["0", "1"])
    changed = fixations.assign(x=fixations["x"].mask(on_image, 0.02))[
        ~on_image | (fixations.index % 3 > 0)
    ]

    def densities(table):
        study = measure(table, images)
        gain = study.gain([maps.__getitem__])
        return np.array([study.density(maps.__getitem__, gain, q) for q in range(len(maps))])

    before, after = densities(fixations), densities(changed)
    np.testing.assert_allclose(before.sum((1, 2)), 1, atol=1e-5)
    same_fold = (folds := assign_folds(images)[1]) == folds[0]
    np.testing.assert_array_equal(before[same_fold], after[same_fold])
    assert all(
        (one != other).any()
        for one, other in zip(before[~same_fold], after[~same_fold], strict=True)
    )


def test_fitting_on_some_questions_gives_nearly_the_gain_of_all(monkeypatch):
    maps, fixations, images = planted_study(60, 2)
    whole = measure(fixations, images).gain([maps.__getitem__]).bits.mean()
    monkeypatch.setattr(information, "MAX_FITTED", 30)
    some = measure(fixations, images).gain([maps.__getitem__]).bits.mean()
    assert some != whole == pytest.approx(some, abs=0.02)


def test_a_maps_scale_and_size_do_not_matter_and_flat_or_empty_ones_gain_nothing():
    maps, fixations, images = planted_study(8)
    study = measure(fixations, images)
    bits = study.gain([maps.__getitem__]).bits
    for same in (1e-20 * maps, maps.repeat(2, 1).repeat(3, 2)):
        np.testing.assert_allclose(study.gain([same.__getitem__]).bits, bits, atol=1e-3)
    flat = np.ones((8, 33, 33), np.float32)
    flat[2], flat[3, 0, 0] = 0, np.nan
    expected = [0, 0, np.nan, np.nan, 0, 0, 0, 0]
    np.testing.assert_allclose(study.gain([flat.__getitem__]).bits, expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_images_give_no_gain(count):
    maps, fixations, images = planted_study(count, 3)
    study = measure(fixations, images)
    assert np.isnan([study.gain([maps.__getitem__]).bits, study.ceiling()]).all()


def test_viewers_maps_give_the_ceiling_of_their_fixations():
    _, fixations, images = planted_study(8)
    viewings = Naive(fixations, images).viewings
    by_viewer, owners = np.concatenate(viewings, dtype=np.float32), np.repeat(np.arange(8), 6)
    pooled = np.sum(viewings, 1, np.float32)
    gaze = GazeGrid.of_maps(pooled.__getitem__, 8, by_viewer[::-1], owners[::-1])
    expected = measure(fixations, images).ceiling()
    np.testing.assert_allclose(Information(gaze, images).ceiling(), expected, atol=1e-3)


def test_a_map_that_ignores_the_question_has_no_lead_where_few_images_have_two():
    maps, fixations, images = planted_study(20, 2)
    images = np.where(np.arange(40) < 14, images, np.arange(40).astype(str) + "alone")
    maps[:14] = maps[:14].reshape(7, 2, 56, 56).sum(1).repeat(2, 0)
    swaps = {"swapped_question": swap_within_images(images)}
    blocks, _ = score_gains(measure(fixations, images), maps.__getitem__, swaps, {})
    np.testing.assert_array_equal(blocks["swapped_question"]["paired"], [0] * 14 + [np.nan] * 26)


def test_beyond_edges_is_what_the_edges_do_not_already_say():
    maps, fixations, images = planted_study(20)
    study, elsewhere = measure(fixations, images), blobs(np.random.default_rng(1).random((20, 2)))

    def beyond(edges):
        blocks, _ = score_gains(study, maps.__getitem__, {}, {"edges": edges.__getitem__})
        return blocks["image"].mean()

    assert abs(beyond(maps)["beyond_edges"]) < 0.03
    unrelated = beyond(elsewhere)
    assert unrelated["beyond_edges"] == pytest.approx(unrelated["information_gain"], abs=0.05)


def test_edges_lie_on_the_outline_of_a_shape(tmp_path):
    pixels = np.zeros((224, 448), np.uint8)
    pixels[42:82, 324:404] = 200
    rows, columns = np.nonzero(edges := edge_map(Image.fromarray(pixels)))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (10, 20, 40, 50)
    assert not edges[11:20, 41:50].any()
    Image.fromarray(pixels).save(tmp_path / "a.png")
    read = edge_maps({"a": tmp_path / "a.png"}, np.array(["b", "a", "a"]))
    np.testing.assert_array_equal(read(slice(None)), [0 * edges, edges, edges])
    assert edge_maps({}, pd.Series(["a"]).to_numpy()) is None
