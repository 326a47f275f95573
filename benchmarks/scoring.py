"""Remap with both kernels, resize and score: 200 questions with VQAv2's region counts."""

import numpy as np

from benchmarks.baselines import score_one_question
from benchmarks.shapes import vqa_lengths
from benchmarks.timing import race
from hvna.analysis.scoring import score_pairs
from hvna.attention import Attention
from hvna.maps.render import remap
from hvna.maps.resize import resize
from hvna.maps.settings import RemapSettings

QUESTIONS, WIDTH, HEIGHT = 200, 640, 480
METRICS = ["auc", "rho", "jsd"]


def measure(seed: int, runs: int) -> dict[str, list[float]]:
    rng, size = np.random.default_rng(seed), np.array([WIDTH, HEIGHT])
    attention, pixel_boxes = [], []
    for count in vqa_lengths(rng, QUESTIONS)[0]:
        corner = rng.uniform(0, 0.6, (count, 2))
        boxes = np.hstack([corner, corner + rng.uniform(0.05, 0.4, (count, 2))])
        weights = rng.dirichlet(np.full(count, 0.5)).astype(np.float32)
        regions, no_words = np.ones(count, bool), np.empty(0, np.float32)
        attention.append(Attention("", (WIDTH, HEIGHT), weights, boxes, regions, [], no_words))
        pixel_boxes.append((boxes * np.tile(size, 2)).astype(np.float32))
    human = rng.random((QUESTIONS, 256, 256))

    def baseline() -> np.ndarray:  # [N, kernel, metric]
        cases = zip(pixel_boxes, attention, human, strict=True)
        return np.array(
            [score_one_question(box, row.weights, WIDTH, HEIGHT, gaze) for box, row, gaze in cases]
        )

    def ours() -> np.ndarray:
        kernels = RemapSettings(kernel="box"), RemapSettings(kernel="gaussian")
        machine = np.concatenate([resize(remap(attention, params), 14) for params in kernels])
        scores = score_pairs(machine, np.tile(resize(human, 14), (2, 1, 1)), names=METRICS)
        return scores[METRICS].to_numpy().reshape(2, QUESTIONS, -1).swapaxes(0, 1)

    # The baseline cuts boxes to whole pixels, so the two agree closely but not exactly.
    np.testing.assert_allclose(ours().mean(0), baseline().mean(0), atol=2e-3)
    return {"score": race([baseline, ours], QUESTIONS, runs)}
