"""What extraction asks of any model."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.attention import Attention
from hvna.core.errors import InputError
from hvna.core.params import ExtractParams


class Answerer(Protocol):
    @property
    def family(self) -> str: ...

    @property
    def reading(self) -> ExtractParams:
        """Which attention `answer` gives."""

    @property
    def layers_and_heads(self) -> tuple[int, int]: ...

    @property
    def cut_off(self) -> Collection[str]:
        """The questions so far whose answers reached `max_tokens`."""

    def blocks(self, questions: pd.DataFrame) -> list[pd.DataFrame]:
        """Parts that give the same results one by one as together."""

    def predict(self, questions: pd.DataFrame) -> Iterator[str]:
        """Each question's answer, in the order of the blocks."""

    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        """Likewise, with its attention."""

    def read_many(
        self, questions: pd.DataFrame, readings: Sequence[ExtractParams]
    ) -> Iterator[tuple[str, list[Attention]]]:
        """Likewise, with the attention under each of `readings`."""


def check_place(params: ExtractParams, layers: int, heads: int) -> None:
    for key, count, value in (("layer", layers, params.layer), ("head", heads, params.head)):
        if isinstance(value, int) and value > count:
            raise InputError(f"extract.{key}: the model has {count}. Use 1 to {count}.")


def require_finite(attention: Attention) -> None:
    if not (np.isfinite(attention.weights).all() and np.isfinite(attention.word_weights).all()):
        raise InputError(
            f"the model's attention for question {attention.question_id} is not finite. "
            "Use extract.dtype=float32, and check the model's weights."
        )


def word_weights(
    token_weights: NDArray[np.float32], word_of_token: Sequence[int], words: int
) -> NDArray[np.float32]:
    """[W]: each word gets the weights of its tokens, and 0 if the model never saw it."""
    return np.bincount(word_of_token, token_weights, words).astype(np.float32)
