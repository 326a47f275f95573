"""A model that takes next to no time, so that a benchmark's time is hvna's own."""

import zlib
from collections.abc import Callable

import numpy as np
from PIL import Image


def build() -> Callable[[Image.Image, str], tuple[str, np.ndarray]]:
    def answer(image: Image.Image, question: str) -> tuple[str, np.ndarray]:
        darkness = 256.0 - np.asarray(image.convert("L").resize((24, 24)))
        return "no", darkness * np.random.default_rng(zlib.crc32(question.encode())).random(
            (24, 24)
        )

    return answer
