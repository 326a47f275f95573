"""People's reading of a question, brought onto a model's words and scored against their weights."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hvna.analysis.baselines import letters_of
from hvna.analysis.calibration import OFFSETS, Rows, fit_exponents, log_density
from hvna.analysis.information import assign_folds, can_fit, in_bits
from hvna.analysis.scoring import Blocks, score_pairs
from hvna.attention import Attention
from hvna.metrics.maps import Floats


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
    padded = np.zeros((3, len(rows), max(len(read[row][0]) for row in rows.tolist())), np.float32)
    for place, row in enumerate(rows.tolist()):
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
