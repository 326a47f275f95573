import numpy as np
import pytest

from hvna.analysis.likeness import find_sink, unseen_gaze
from hvna.metrics import rho
from tests.helpers import attention, summarised

MACHINE, HUMAN = np.random.default_rng(0).random((2, 16, 14, 14), np.float32)


def test_maps_that_ignore_the_question_are_alike():
    summary = summarised(MACHINE[::2].repeat(2, 0), HUMAN, np.arange(16) // 2)["mean"]
    assert summary["alike_model", "rho"] == pytest.approx(1)
    assert summary["alike_human", "rho"] == pytest.approx(rho(HUMAN[::2], HUMAN[1::2]).mean())


def test_a_sink_is_found_unless_people_look_there_too():
    images, piled = np.arange(16), MACHINE.copy()
    piled[:12, 0, 13] = 5
    assert find_sink(piled, HUMAN, images) == {"place": "top right", "model": 0.75, "people": 0}
    for machine, human in ((MACHINE, HUMAN), (piled, piled), (np.ones_like(HUMAN), HUMAN)):
        assert not find_sink(machine, human, images)


def test_gaze_outside_a_crop_by_hand():
    gaze = np.float32([[[1, 1, 1, 5]] * 4] * 3)
    crop = [[0.25, 0, 0.5, 1], [0.5, 0, 0.875, 1]]
    rows = [
        attention([1, 1], crop, False),
        attention([1, 1], crop),
        attention([1], [[0, 0, 1, 1]], False),
    ]
    np.testing.assert_allclose(unseen_gaze(rows, gaze.__getitem__), [3.5 / 8, 0, 0])
