"""A network of ours, with the vocabulary and the features that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from hvna.attention import Attention
from hvna.core.params import ExtractParams
from hvna.device import mixed_precision
from hvna.features.store import Stores
from hvna.models.answering import word_weights
from hvna.models.batch import Batch
from hvna.models.mcan.network import Mcan
from hvna.models.mcan.sources import (
    Trace,
    check_place,
    needs_layers,
    read_source,
    weigh_by_gradient,
)
from hvna.models.vocabulary import Vocabulary

BATCH = 64
_BATCH_WITH_LAYERS = 8  # every head's full matrix is kept: 70 MB a question on 608 cells


@dataclass(frozen=True)
class TrainedModel:
    network: Mcan
    vocabulary: Vocabulary
    stores: Stores
    reading: ExtractParams = field(default_factory=ExtractParams)  # which attention `answer` gives

    def __post_init__(self) -> None:
        size = self.network.config.size
        check_place(self.reading, size.layers, size.heads)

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
        traced = self.trace(questions, needs_layers(self.reading))
        for question_id, text, (answer, trace, boxes, is_region) in zip(
            questions["question_id"], questions["question"], traced, strict=True
        ):
            weights, by_token = (part.numpy() for part in read_source(trace, self.reading))
            words = text.split()
            by_word = word_weights(by_token, self.vocabulary.word_of_each_token(text), len(words))
            yield answer, Attention(question_id, None, weights, boxes, is_region, words, by_word)

    def trace(
        self, questions: pd.DataFrame, keep_layers: bool
    ) -> Iterator[tuple[str, Trace, NDArray[np.float64], NDArray[np.bool_]]]:
        """Each question's answer and trace, and its tokens' boxes and kinds."""
        self.require_features(questions)
        self.network.eval()
        texts, images = questions["question"].tolist(), questions["image_id"].tolist()
        gradient = self.reading.source == "gradient"
        step = _BATCH_WITH_LAYERS if keep_layers or gradient else BATCH
        for start in range(0, len(texts), step):
            batch = self.batch(texts[start : start + step], images[start : start + step])
            with torch.set_grad_enabled(gradient), mixed_precision(self.device):
                output = self.network(batch, keep_layers)
            output = weigh_by_gradient(output) if gradient else output
            answers = [self.vocabulary.answers[at] for at in output.logits.argmax(1).tolist()]
            ends = batch.tokens.lengths.cumsum()[:-1]
            places = np.split(batch.boxes, ends), np.split(batch.is_region, ends)
            yield from zip(answers, Trace.split(output, batch), *places, strict=True)
