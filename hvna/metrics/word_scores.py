"""A model's attention over the question's words, against people's reading."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.attention import Attention
from hvna.metrics.baselines import letters_of
from hvna.metrics.calibration import OFFSETS, Rows, fit_exponents, log_density
from hvna.metrics.cells import Floats
from hvna.metrics.information import assign_folds, can_fit, in_bits
from hvna.metrics.scoring import Blocks, score_pairs
from hvna.metrics.words import align, pool_reading


def score_words(
    attention: Sequence[Attention], reading: pd.DataFrame, images: NDArray[Any]
) -> tuple[Blocks, dict[str, int]]:
    """The blocks `text` and `word_length`, and counts of the questions left out."""
    pooled = pool_reading(reading)
    by_length: dict[int, dict[int, list[NDArray[Any]]]] = defaultdict(dict)
    asked = {question.question_id for question in attention}
    left_out = Counter({"reading_without_scored_question": len(pooled.keys() - asked)})
    for row, question in enumerate(attention):
        shown, dwell = pooled.get(question.question_id, ([], np.zeros(0)))
        if not dwell.any():
            left_out["questions_without_reading"] += 1
            continue
        if (units := align(question.words, shown)) is None:
            left_out["reading_of_another_text"] += 1
            continue
        lengths = [len(letters_of(word)) for word in question.words]
        sums = [np.bincount(units[0], question.word_weights), np.bincount(units[0], lengths)]
        by_length[len(sums[0])][row] = [*sums, np.bincount(units[1], dwell)]

    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for questions in by_length.values():
        stacked = np.array(list(questions.values()), np.float32)[:, :, None]  # [n, 3, 1, words]
        for side, name in enumerate(("text", "word_length")):
            parts[name].append(
                score_pairs(stacked[:, side], stacked[:, 2]).set_axis(list(questions))
            )
    blocks = {name: pd.concat(part).reindex(range(len(attention))) for name, part in parts.items()}
    if blocks:
        read = {row: sums for questions in by_length.values() for row, sums in questions.items()}
        blocks["text"]["information_gain"] = _gain_over_length(read, images)
    return blocks, +left_out


def _gain_over_length(read: dict[int, list[NDArray[Any]]], images: NDArray[Any]) -> Floats:
    """[N]: information gain on words, where their lengths take the place of the centre bias.

    `read` has, by question, each word's weight, length and dwell.
    """
    rows = np.array([row for row in sorted(read) if read[row][0].any()], np.intp)
    nats, folds = np.full(len(images), np.nan), assign_folds(images)[1][rows]
    if not can_fit(images[rows], folds):
        return nats
    padded = np.zeros((3, len(rows), max(len(read[row][0]) for row in rows)), np.float32)
    for place, row in enumerate(rows):
        padded[:, place, : len(read[row][0])] = read[row]
    weights, lengths, dwell = padded
    weights *= (lengths > 0).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    dwell /= dwell.sum(1, keepdims=True)
    log_lengths, padding = np.log(lengths.clip(1)), np.where(lengths, 0, np.float32(-1e30))

    def held_out(features: list[Rows], tested: NDArray[np.bool_]) -> tuple[float, Floats]:
        """The likelihood of the fitted questions, and of each tested one."""
        fitted, start = [one[~tested] for one in features], np.zeros(len(features))
        exponents, likelihood = fit_exponents(
            fitted, dwell[~tested], start, padding=padding[~tested]
        )
        logs = log_density([one[tested] for one in features], exponents, padding[tested])
        return likelihood, np.vecdot(dwell[tested], logs)

    for fold in np.unique(folds):
        tested = folds == fold
        fits = [held_out([np.log(weights + offset), log_lengths], tested) for offset in OFFSETS]
        best = max(fits, key=lambda fit: fit[0])
        nats[rows[tested]] = best[1] - held_out([log_lengths], tested)[1]
    return in_bits(nats)
