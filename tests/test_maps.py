"""Remap and resize against rendering every pixel."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hvna.attention import cell_boxes, read_attention, write_attention
from hvna.io import InputError
from hvna.maps.parallel import in_blocks
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings
from hvna.metrics import rho
from tests.helpers import attention


def shrink(pixels, size):
    """The exact area resize: repeat each pixel `size` times each way, then sum blocks."""
    height, width = pixels.shape
    rows = np.repeat(pixels, size, 0).reshape(size, height, width).sum(1)
    return np.repeat(rows, size, 1).reshape(size, size, width).sum(2) / size**2


def paint_pixels(weights, boxes, is_region, width, height, params, fine=1):
    regions, cells = np.zeros((2, height * fine, width * fine))
    y, x = (np.indices(regions.shape) + 0.5) / fine
    floor = min(params.threshold, max(weights[is_region], default=0))
    for weight, (x1, y1, x2, y2), region in zip(weights, boxes, is_region, strict=True):
        inside = (x > x1) & (x < x2) & (y > y1) & (y < y2)
        if not region:
            cells += weight * inside / inside.sum()
        elif params.kernel == "box":
            regions += weight * inside / (inside.sum() if params.fill == "spread" else 1)
        elif weight >= floor:
            squared = (x - (x1 + x2) / 2) ** 2 + (y - (y1 + y2) / 2) ** 2
            regions += weight * np.exp(-squared / (2 * params.sigma**2))
    if is_region.any():
        regions *= weights[is_region].sum() / regions.sum()
    return regions + cells


@st.composite
def questions(draw):
    width, height = draw(st.integers(15, 70)), draw(st.integers(15, 70))

    def span(side):
        edge = st.one_of(st.sampled_from([0, side]), st.integers(0, side))
        return sorted(draw(st.lists(edge, min_size=2, max_size=2, unique=True)))

    count = draw(st.integers(1, 6))
    boxes = np.array([np.ravel([span(width), span(height)], "F") for _ in range(count)])
    weights = np.array([draw(st.sampled_from([1e-5, 5e-4, 0.01, 0.3, 0.9])) for _ in boxes])
    return weights, boxes, np.array([draw(st.booleans()) for _ in boxes]), width, height


@pytest.mark.parametrize(
    ("params", "fine", "tolerance"),
    [
        (RemapSettings(), 1, 1e-6),
        (RemapSettings(fill="spread"), 1, 1e-6),
        (RemapSettings(kernel="gaussian", sigma=9), 6, 1e-3),  # the naive side only samples
    ],
)
@given(st.lists(questions(), min_size=1, max_size=3))
def test_agrees_with_painting_every_pixel(params, fine, tolerance, cases):
    rows = [
        attention(weights, boxes / [width, height, width, height], is_region, (width, height))
        for weights, boxes, is_region, width, height in cases
    ]
    for ours, case in zip(resize(remap(rows, params), 14), cases, strict=True):
        expected = shrink(paint_pixels(*case, params, fine), 14)
        np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * expected.max())


@pytest.mark.parametrize("kernel", ["box", "gaussian"])
def test_a_map_does_not_depend_on_the_questions_around_it(kernel):
    rng, params = np.random.default_rng(0), RemapSettings(kernel=kernel, size=28)
    rows = [
        attention(
            rng.dirichlet(np.ones(n)),
            np.sort(rng.random((n, 2, 2)), 1).reshape(n, 4),
            rng.random(n) < 0.7,
        )
        for n in rng.integers(1, 100, 60)
    ]
    alone = np.concatenate([remap([row], params) for row in rows])
    np.testing.assert_allclose(remap(rows, params), alone, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_four_cells_of_one_grid_token_tie(dtype):
    weights = np.random.default_rng(0).permutation(np.logspace(-20, 0, 49))
    row = attention(weights, cell_boxes(7, 7).astype(dtype), False)
    exact = np.kron(weights.reshape(7, 7), np.ones((2, 2)))[None]
    assert rho(resize(remap([row], RemapSettings()), 14), exact) == pytest.approx([1], abs=1e-12)


@pytest.mark.parametrize("grid", [(24, 24), (19, 29), (3, 5)])
def test_uniform_attention_on_any_grid_is_constant(grid):
    row = attention(np.full(np.prod(grid), 1 / np.prod(grid)), cell_boxes(*grid), False)
    assert np.isnan(
        rho(resize(remap([row], RemapSettings()), 14), np.arange(196).reshape(1, 14, 14))
    )


def test_a_gaussian_keeps_its_order_far_from_its_centre_on_both_sides():
    row = attention([1], [[0.4, 0.4, 0.6, 0.6]], size=(700, 700))
    rendered = remap([row], RemapSettings(kernel="gaussian", size=14))[0]
    assert (np.diff(rendered[0, :7]) > 0).all()
    np.testing.assert_allclose(rendered, rendered[::-1, ::-1], rtol=1e-6)


def test_a_box_with_no_area_keeps_its_weight():
    row = attention([0.25, 0.75], [[0, 0, 0, 0], [1, 0.6, 1, 0.9]])
    rendered = remap([row], RemapSettings(size=2, fill="spread"))
    np.testing.assert_allclose(rendered[0], [[0.25, 0], [0, 0.75]])


def test_the_gaussian_kernel_needs_the_image_size():
    with pytest.raises(InputError, match="no image size"):
        remap([attention([1], [[0, 0, 1, 1]], size=None)], RemapSettings(kernel="gaussian"))


@given(st.integers(1, 60), st.integers(1, 60), st.integers(2, 20))
def test_resize_agrees_with_its_references(height, width, size):
    maps = np.random.default_rng(0).random((2, height, width))
    np.testing.assert_allclose(resize(maps, size)[1], shrink(maps[1], size), rtol=1e-6)
    bilinear = torch.nn.functional.interpolate(torch.tensor(maps)[None], size, mode="bilinear")
    np.testing.assert_allclose(resize(maps, size, "bilinear"), bilinear[0], atol=1e-6)


def test_area_resize_is_opencvs_up_to_scale():
    maps = np.random.default_rng(0).random((20, 256, 256))
    expected = [cv2.resize(one, (14, 14), interpolation=cv2.INTER_AREA) for one in maps]
    np.testing.assert_allclose(resize(resize(maps, 112), 14) * (14 / 256) ** 2, expected, rtol=1e-5)


def test_the_attention_table_round_trips(tmp_path):
    rows = [
        attention(
            [0.25, 0.75], [[0, 0, 0.5, 1], [1 / 7, 0, 1, 1]], [True, False], question_id="007"
        ),
        attention([1], [[0, 0, 1, 1]], size=None),
    ]
    write_attention(tmp_path / "a.parquet", rows, model="m")
    loaded, notes = read_attention(tmp_path / "a.parquet")
    assert notes == {"model": "m"}
    np.testing.assert_equal([vars(row) for row in loaded], [vars(row) for row in rows])


def test_blocks_cover_each_item_once_also_when_nested():
    for count, block in [(0, 3), (1, 3), (7, 1), (100, 7), (101, 100)]:
        visits = np.zeros((count, 5), int)

        def visit(rows, part=visits):
            in_blocks(lambda columns: part[rows, columns].__iadd__(1), 5, 2)

        in_blocks(visit, count, block)
        assert (visits == 1).all()
