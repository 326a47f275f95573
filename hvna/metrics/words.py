"""People's reading of a question, brought onto the words as a model splits them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.metrics.baselines import letters_of


def align(ours: Sequence[str], shown: Sequence[str]) -> tuple[NDArray[np.intp], ...] | None:
    """The unit of each of our words and of each word on screen; None if the texts differ.

    Units end where both spellings have a break, so `t-shirt` meets `t`, `-`, `shirt` whole, and
    no weight is ever split. Lone punctuation joins the word before it.
    """
    if not all(isinstance(word, str) for word in shown):  # only positions were recorded
        shown = ours if len(shown) == len(ours) else []
    letters = [list(map(letters_of, words)) for words in (ours, shown)]
    if "".join(letters[0]) != "".join(letters[1]) or not any(letters[0]):
        return None
    ends = [list(accumulate(map(len, words))) for words in letters]
    breaks = sorted(set(ends[0]) & set(ends[1]) - {0})
    return tuple(np.searchsorted(breaks, side) for side in ends)


def pool_reading(reading: pd.DataFrame) -> dict[str, tuple[list[Any], NDArray[np.float64]]]:
    """By question, the words on screen and their dwell, with each viewer weighing the same."""
    totals = reading.groupby(["question_id", "viewer"])["dwell"].transform("sum")
    shares = reading.assign(dwell=reading["dwell"] / totals).reindex(
        columns=["question_id", "position", "word", "dwell"]
    )
    pooled = shares.groupby(["question_id", "position"]).agg({"word": "first", "dwell": "sum"})
    words, dwell = pooled["word"].to_numpy(object), pooled["dwell"].to_numpy()
    places = pooled.groupby("question_id").indices
    return {str(name): (words[at].tolist(), dwell[at]) for name, at in places.items()}


def dwell_per_word(
    questions: pd.DataFrame, reading: pd.DataFrame | None
) -> list[NDArray[np.float32]]:
    """People's share of dwell on each word; all zero where there is no reading of this text."""
    pooled, targets = {} if reading is None else pool_reading(reading), []
    for question_id, text in zip(questions["question_id"], questions["question"], strict=True):
        shown, dwell = pooled.get(question_id, ([], np.zeros(0)))
        weights = np.zeros(len(text.split()), np.float32)
        if dwell.any() and (units := align(text.split(), shown)):
            per_word = np.bincount(units[1], dwell) / np.bincount(units[0])
            weights[:] = per_word[units[0]] / dwell.sum()
        targets.append(weights)
    return targets
