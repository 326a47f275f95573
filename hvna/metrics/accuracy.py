"""Answer accuracy."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


def soft_scores(answers: Sequence[str]) -> dict[str, float]:
    """What each answer is worth: 1 for a lone one; among several, 0.3 a vote and 1 from four."""
    if len(answers) == 1:
        return {answers[0]: 1.0}
    return {answer: min(1.0, 0.3 * votes) for answer, votes in Counter(answers).items()}


def answer_scores(
    predictions: Iterable[str], answers: Iterable[Sequence[str]]
) -> NDArray[np.float64]:
    """[N] from 0 to 1, by exact match; NaN for a question with no answer."""
    return np.array(
        [
            soft_scores(given).get(prediction, 0.0) if len(given) else np.nan
            for prediction, given in zip(predictions, answers, strict=True)
        ]
    )
