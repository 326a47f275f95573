"""What extraction asks of any model."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.attention import Attention


class Answerer(Protocol):
    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        """Each question's answer and attention, in any order."""


def word_weights(
    token_weights: NDArray[np.float32], word_of_token: Sequence[int], words: int
) -> NDArray[np.float32]:
    """[W]: each word gets the weights of its tokens, and 0 if the model never saw it."""
    return np.bincount(word_of_token, token_weights, words).astype(np.float32)
