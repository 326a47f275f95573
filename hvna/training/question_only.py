"""The blind guess that a trained model must beat: a linear model of the question's words."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from hvna.data.questions import majority
from hvna.models.vocabulary import list_words, tokenise

_BATCH, _RATE, _STEPS = 256, 0.3, 250  # Adagrad's; a large study gets one pass


def _bags(questions: Iterable[str], words: dict[str, int]) -> Any:
    """[N, 1 + words]: a 1 for a bias, and one for each known word that a question has."""
    rows = [[0, *{words[one] for one in tokenise(text) if one in words}] for text in questions]
    ends, columns = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    return csr_array(
        (np.ones(len(columns), np.float32), columns, ends), (len(rows), 1 + len(words))
    )


def guess_answers(training: pd.DataFrame, asked: pd.DataFrame, max_answers: int) -> list[str]:
    """Softmax regression to each training question's commonest answer."""
    training = training[training["answers"].map(len) > 0]
    given = training["answers"].map(majority)
    answers = pd.Index([answer for answer, _ in Counter(given).most_common(max_answers)])
    labels = answers.get_indexer(pd.Index(given))
    words = {word: place for place, word in enumerate(list_words(training["question"]), 1)}
    bags, labels = _bags(training["question"][labels >= 0], words), labels[labels >= 0]
    weights = np.zeros((1 + len(words), len(answers)), np.float32)
    squares, rng = np.ones_like(weights), np.random.default_rng(0)
    batches = math.ceil(len(labels) / _BATCH)
    for _ in range(math.ceil(_STEPS / batches)):
        for rows in np.array_split(rng.permutation(len(labels)), batches):
            errors = softmax((bag := bags[rows]) @ weights, axis=1)
            errors[np.arange(len(rows)), labels[rows]] -= 1
            slopes = bag[:, used := np.unique(bag.indices)].T @ errors
            squares[used] += slopes**2
            weights[used] -= _RATE * slopes / np.sqrt(squares[used])
    bags = _bags(asked["question"], words)
    parts = (bags[start : start + _BATCH] @ weights for start in range(0, len(asked), _BATCH))
    return [answers[at] for part in parts for at in part.argmax(1).tolist()]
