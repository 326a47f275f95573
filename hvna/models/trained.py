"""A network of ours, with the vocabulary and the features that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hvna.attention import Attention
from hvna.device import mixed_precision
from hvna.features.store import Stores
from hvna.models.answering import word_weights
from hvna.models.batch import Batch
from hvna.models.mcan.network import Mcan
from hvna.models.vocabulary import Vocabulary

_BATCH = 64


@dataclass(frozen=True)
class TrainedModel:
    network: Mcan
    vocabulary: Vocabulary
    stores: Stores

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def require_features(self, questions: pd.DataFrame) -> None:
        for store in self.stores.values():
            store.require(questions["image_id"].unique())

    def batch(self, texts: Sequence[str], image_ids: Sequence[str]) -> Batch:
        tokens = {kind: store.gather(image_ids) for kind, store in self.stores.items()}
        return Batch([self.vocabulary.encode(text) for text in texts], tokens, self.device)

    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        """In the order of `questions`."""
        self.require_features(questions)
        self.network.eval()
        ids, texts, images = (
            questions[name].tolist() for name in ("question_id", "question", "image_id")
        )
        for start in range(0, len(ids), _BATCH):
            rows = slice(start, start + _BATCH)
            yield from self._answer_batch(ids[rows], texts[rows], images[rows])

    def _answer_batch(
        self, question_ids: list[str], texts: list[str], image_ids: list[str]
    ) -> Iterator[tuple[str, Attention]]:
        batch = self.batch(texts, image_ids)
        with torch.inference_mode(), mixed_precision(self.device):
            output = self.network(batch)
        choices = output.logits.argmax(1).tolist()
        token_ends, word_ends = (
            batch.tokens.lengths.cumsum()[:-1],
            batch.words.lengths.cumsum()[:-1],
        )
        weights = np.split(output.token_weights.cpu().numpy(), token_ends)
        boxes, is_region = np.split(batch.boxes, token_ends), np.split(batch.is_region, token_ends)
        by_token = np.split(output.word_weights.cpu().numpy(), word_ends)
        for row, (question_id, text) in enumerate(zip(question_ids, texts, strict=True)):
            words, places = text.split(), self.vocabulary.word_of_each_token(text)
            by_word = word_weights(by_token[row], places, len(words))
            yield (
                self.vocabulary.answers[choices[row]],
                Attention(
                    question_id, None, weights[row], boxes[row], is_region[row], words, by_word
                ),
            )
