"""Questions in batches, and what the model should give for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from hvna.compute import to_device
from hvna.data.questions import majority, soft_scores
from hvna.models.base import Answer
from hvna.models.mcan import Mcan
from hvna.models.packed import Batch
from hvna.models.trained import TrainedModel, predict_attention
from hvna.training.settings import TrainSettings


@dataclass(frozen=True)
class Targets:
    """What one batch should give. A question's weights sum to 1, or are all zero to skip it."""

    answers: Tensor | None = None  # [B, A] soft scores
    tokens: Tensor | None = None  # [T]
    words: Tensor | None = None  # [W]
    attention_weight: float = 1.0
    # For a model that writes its answers, and whose tokens are known only once it has the image.
    written: Sequence[Answer] | None = None
    maps: NDArray[np.float32] | None = None  # [B, S, S]

    @property
    def given(self) -> tuple[bool, bool]:
        """Whether it has answers, and whether attention."""
        is_written = self.written is not None
        return is_written or self.answers is not None, is_written or self.tokens is not None


@dataclass(frozen=True)
class AnswerDataset:
    """Answers alone."""

    questions: pd.DataFrame

    def batches(self, size: int, seed: Sequence[int], skipped: int) -> Iterator[pd.DataFrame]:
        """Without end, in a new order each pass. A pass's last, partial batch is dropped."""
        size = min(size, len(self.questions))
        per_pass = len(self.questions) // size
        for turn in count(1 + skipped // per_pass):
            order = self.order([*seed, turn])
            for number in range(max(0, skipped - (turn - 1) * per_pass), per_pass):
                yield self.questions.take(order[number * size : (number + 1) * size])

    def order(self, seed: Sequence[int]) -> NDArray[np.intp]:
        return np.random.default_rng(seed).permutation(len(self.questions))

    def share(self, whole: pd.DataFrame, rank: int, size: int) -> pd.DataFrame:
        """One process's part of a batch."""
        return whole[rank::size]

    def targets(
        self, model: Any, asked: pd.DataFrame, batch: Any, settings: TrainSettings
    ) -> Targets:
        return Targets(_answer_scores(model, asked, settings))


@dataclass(frozen=True)
class SupervisedDataset(AnswerDataset):
    """Answers and attention to the image. A `predictor` stands in where `tokens` is missing."""

    weight: float
    predictor: Mcan | None = None

    def targets(
        self, model: TrainedModel, asked: pd.DataFrame, batch: Batch, settings: TrainSettings
    ) -> Targets:
        has_map = asked["tokens"].notna().to_numpy()
        given = np.concatenate([np.empty(0, np.float32), *asked["tokens"][has_map]])
        tokens = to_device(given, model.device)
        if self.predictor is not None:
            real = to_device(np.repeat(has_map, batch.tokens.lengths), model.device)
            tokens = predict_attention(self.predictor, batch)[0].masked_scatter(real, tokens)
        return Targets(_answer_scores(model, asked, settings), tokens, None, self.weight)


class AttentionDataset(AnswerDataset):
    """Attention alone, to the image and to the words."""

    def targets(
        self, model: TrainedModel, asked: pd.DataFrame, batch: Batch, settings: TrainSettings
    ) -> Targets:
        tokens, words = model.pack(asked["question"].tolist(), asked)
        # Words past `max_words` took their share with them.
        kept = batch.words.spread(batch.words.sum(words))
        return Targets(None, tokens, torch.where(kept > 0, words / kept, 0))


def _answer_scores(model: TrainedModel, asked: pd.DataFrame, settings: TrainSettings) -> Tensor:
    """[B, A]. An answer that the model cannot give is ignored."""
    answer_ids = model.vocabulary.answer_ids
    scores = np.zeros((len(asked), len(answer_ids)), np.float32)
    for row, given in enumerate(asked["answers"]):
        worth = soft_scores(given) if settings.labels == "soft" else {majority(given): 1.0}
        for answer in filter(answer_ids.__contains__, worth):
            scores[row, answer_ids[answer]] = worth[answer]
    return to_device(scores, model.device)
