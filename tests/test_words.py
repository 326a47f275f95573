from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from hvna.analysis.words import align, score_words
from hvna.data.gaze.exports import read_reading_table
from hvna.io import InputError
from tests.helpers import attention


@pytest.mark.parametrize(
    ("ours", "shown", "expected"),
    [
        ("Is it red?", "is it RED ?", [[0, 1, 2], [0, 1, 2, 2]]),
        ("a t-shirt here", "a t - shirt here", [[0, 1, 2], [0, 1, 1, 1, 2]]),
        ("What 's left / right", "\" What's left/right", [[0, 0, 1, 1, 1], [0, 0, 1]]),
        ("Is it red?", "Is it blue?", None),
        ("?", "?", None),
    ],
)
def test_alignment(ours, shown, expected):
    units = align(ours.split(), shown.split())
    assert (units and [side.tolist() for side in units]) == expected


def asked(question_id, text, weights):
    row = attention([1], [[0, 0, 1, 1]], question_id=question_id)
    return replace(row, words=text.split(), word_weights=np.float32(weights))


@pytest.mark.parametrize("with_text", [True, False])
def test_words_by_hand(with_text):
    rows = [
        asked("a", "Is this t-shirt red?", [0.1, 0.2, 0.7, 0]),  # cut before its last word
        asked("b", "No reading", [0.5, 0.5]),
        asked("c", "Other text", [0.9, 0.1]),
    ]
    shown = ["Is", "this", "t-", "shirt", "red?"] if with_text else [None] * 4
    dwell = {
        "slow": [0, 4000, 1000, 3000, 2000] if with_text else [0, 4000, 4000, 2000],
        "quick": [0, 20, 30, 30, 20] if with_text else [0, 20, 60, 20],
        "absent": [0] * len(shown),
    }
    reading = pd.DataFrame(
        [
            ("a", viewer, at, shown[at], ms)
            for viewer in dwell
            for at, ms in enumerate(dwell[viewer])
        ]
        + [("c", "slow", 0, "Else" if with_text else None, 5)],
        columns=["question_id", "viewer", "position", "word", "dwell"],
    )
    blocks, left_out = score_words(rows, reading[::-1], np.arange(3))
    # People's shares are 0, 0.3, 0.5, 0.2, and the words' lengths 2, 4, 6, 3.
    assert blocks["text"].loc[0, ["rho", "sim"]].tolist() == pytest.approx([0.8, 0.7])
    assert blocks["word_length"].loc[0, "rho"] == pytest.approx(1)
    assert blocks["text"][1:].isna().all(axis=None)
    assert left_out == {"questions_without_reading": 1, "reading_of_another_text": 1}


def test_the_gain_over_word_length_by_hand():
    """One of two or four equal words gets four times the dwell of each other, and the attention."""
    rows, reading = [], []
    for number in range(8):
        weights = np.eye(2 + 2 * (number % 2))[number // 4]
        rows.append(asked(str(number), "word " * len(weights), weights))
        reading += [(str(number), "v", at, "word", 1 + 3 * w) for at, w in enumerate(weights)]
    table = pd.DataFrame(reading, columns=["question_id", "viewer", "position", "word", "dwell"])
    gains = score_words(rows, table, np.arange(8))[0]["text"]["information_gain"]
    expected = [1 - entropy([4, 1], base=2), 2 - entropy([4, 1, 1, 1], base=2)]
    np.testing.assert_allclose(gains, expected * 4, atol=0.01)


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,a,0,Is,5", "position '0' appears twice"), ("1,b,0,it,5", "word 'it' is not")],
)
def test_rows_that_disagree_are_refused(tmp_path, row, message):
    (tmp_path / "words.csv").write_text(
        f"question_id,viewer,position,word,dwell\n1,a,0,Is,90\n{row}"
    )
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_reading_table(tmp_path / "words.csv")
