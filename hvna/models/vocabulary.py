"""Words and answers as numbers, by the rules of MCAN's reference code."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hvna.data.questions import majority

_SPECIAL = ("PAD", "UNK", "CLS")  # upper case, so no token can collide with them
_UNKNOWN = 1
_DELETED = re.compile(r"""[.,'!?"()*#:;]""")


def tokenise(text: str) -> list[str]:
    return _DELETED.sub("", text.lower()).replace("-", " ").replace("/", " ").split()


def list_words(questions: Iterable[str]) -> list[str]:
    """The special words, then the rest in order of first appearance."""
    return list(dict.fromkeys(chain(_SPECIAL, chain.from_iterable(map(tokenise, questions)))))


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    answers: list[str]
    max_words: int

    @classmethod
    def build(
        cls,
        questions: Iterable[str],
        answers: Iterable[Sequence[str]],
        max_words: int,
        max_answers: int,
    ) -> Self:
        """The answers are those that most often win their question's vote."""
        winners = Counter(map(majority, answers))
        kept = [answer for answer, _ in winners.most_common(max_answers)]
        return cls(list_words(questions), kept, max_words)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def answer_ids(self) -> dict[str, int]:
        return {answer: index for index, answer in enumerate(self.answers)}

    def encode(self, question: str) -> list[int]:
        tokens = tokenise(question)[: self.max_words]
        return [self._word_ids.get(token, _UNKNOWN) for token in tokens] or [_UNKNOWN]

    def word_of_each_token(self, question: str) -> list[int]:
        """For each id of `encode`, its word in `question.split()`: `t-shirt` is two tokens."""
        places = [place for place, word in enumerate(question.split()) for _ in tokenise(word)]
        return places[: self.max_words] or [0]

    def per_token(self, question: str, per_word: NDArray[np.float32]) -> NDArray[np.float32]:
        """Each word's weight, shared among its ids."""
        places = self.word_of_each_token(question)
        return np.asarray(per_word[places] / np.bincount(places)[places], np.float32)
