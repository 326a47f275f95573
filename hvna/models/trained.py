"""A network of ours, with the vocabulary and the features that it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from hvna.attention import Attention
from hvna.core.errors import InputError, some
from hvna.core.params import ExtractParams
from hvna.device import mixed_precision, to_device
from hvna.features.store import Stores
from hvna.models.answering import check_place, word_weights
from hvna.models.batch import Batch, Output
from hvna.models.mcan.network import Mcan
from hvna.models.san import San
from hvna.models.sources import Trace, needs_layers, read_source
from hvna.models.vocabulary import Vocabulary

BATCH = 64
_BLOCK = 4 * BATCH
_BATCH_WITH_LAYERS = 8  # every head's full matrix is kept: 70 MB a question on 608 cells


@dataclass(frozen=True)
class TrainedModel:
    network: Mcan | San
    vocabulary: Vocabulary
    stores: Stores
    # A predictor of human attention, or a table of `tokens` and `words` by question id.
    priors: Mcan | pd.DataFrame | None = None
    reading: ExtractParams = field(default_factory=ExtractParams)  # which attention `answer` gives
    cut_off: ClassVar[tuple[str, ...]] = ()  # it chooses among whole answers

    def __post_init__(self) -> None:
        check_place(self.reading, *self.layers_and_heads)

    @property
    def family(self) -> str:
        return "san" if isinstance(self.network, San) else "mcan"

    @property
    def layers_and_heads(self) -> tuple[int, int]:
        if isinstance(self.network, San):
            return self.network.config.layers, 1
        return self.network.config.size.layers, self.network.config.size.heads

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def require_features(self, questions: pd.DataFrame) -> None:
        for store in self.stores.values():
            store.require(questions["image_id"].unique())
        if isinstance(self.priors, pd.DataFrame) and (
            missing := [name for name in questions["question_id"] if name not in self.priors.index]
        ):
            raise InputError(
                f"this model takes its priors from files, and has none for {some(missing)}. "
                "Only a model trained with prior.source=predictor answers new questions."
            )

    def batch(self, questions: pd.DataFrame) -> Batch:
        images, texts = questions["image_id"].tolist(), questions["question"].tolist()
        tokens = {kind: store.gather(images) for kind, store in self.stores.items()}
        batch = Batch(list(map(self.vocabulary.encode, texts)), tokens, self.device)
        if isinstance(self.priors, pd.DataFrame):
            given = self.priors.loc[questions["question_id"]]
            batch.token_prior, batch.word_prior = self.pack(texts, given)
        elif self.priors is not None:
            batch.token_prior, batch.word_prior = predict_attention(self.priors, batch)
        return batch

    def pack(self, texts: list[str], rows: pd.DataFrame) -> tuple[Tensor, Tensor]:
        """[T] and [W] in a batch's order, from each question's weights of `tokens` and `words`."""
        words = list(map(self.vocabulary.per_token, texts, rows["words"]))
        tokens = np.concatenate(rows["tokens"].tolist())
        return to_device(tokens, self.device), to_device(np.concatenate(words), self.device)

    def blocks(self, questions: pd.DataFrame) -> list[pd.DataFrame]:
        return [questions[start : start + _BLOCK] for start in range(0, len(questions), _BLOCK)]

    def predict(self, questions: pd.DataFrame) -> Iterator[str]:
        """The answers alone, in the order of `questions`."""
        for _, output in self._forward(questions, keep_layers=False, gradient=False):
            yield from self._answers(output)

    def answer(self, questions: pd.DataFrame) -> Iterator[tuple[str, Attention]]:
        """In the order of `questions`."""
        for answer, (attention,) in self.read_many(questions, [self.reading]):
            yield answer, attention

    def read_many(
        self, questions: pd.DataFrame, readings: Sequence[ExtractParams]
    ) -> Iterator[tuple[str, list[Attention]]]:
        """`gradient` replaces the weights that the other sources read, so it has to come alone."""
        gradient = readings[0].source == "gradient"
        traced = self._trace(questions, any(map(needs_layers, readings)), gradient)
        for question_id, text, (answer, trace, boxes, is_region) in zip(
            questions["question_id"], questions["question"], traced, strict=True
        ):
            words, places, each = text.split(), self.vocabulary.word_of_each_token(text), []
            for reading in readings:
                weights, by_token = (part.numpy() for part in read_source(trace, reading))
                by_word = word_weights(by_token, places, len(words))
                each.append(Attention(question_id, None, weights, boxes, is_region, words, by_word))
            yield answer, each

    def _trace(
        self, questions: pd.DataFrame, keep_layers: bool, gradient: bool
    ) -> Iterator[tuple[str, Trace, NDArray[np.float64], NDArray[np.bool_]]]:
        """Each question's answer and trace, and its tokens' boxes and kinds."""
        for batch, output in self._forward(questions, keep_layers, gradient):
            ends = batch.tokens.lengths.cumsum()[:-1]
            places = np.split(batch.boxes, ends), np.split(batch.is_region, ends)
            traces = Trace.split(output, batch, gradient)
            yield from zip(self._answers(output), traces, *places, strict=True)

    def _forward(
        self, questions: pd.DataFrame, keep_layers: bool, gradient: bool
    ) -> Iterator[tuple[Batch, Output]]:
        self.require_features(questions)
        self.network.eval()
        step = _BATCH_WITH_LAYERS if keep_layers or gradient else BATCH
        for start in range(0, len(questions), step):
            batch = self.batch(questions.iloc[start : start + step])
            with torch.set_grad_enabled(gradient), mixed_precision(self.device):
                output = self.network(batch, keep_layers)
            yield batch, output

    def _answers(self, output: Output) -> list[str]:
        if not output.logits.isfinite().all():
            raise InputError(
                "the model's answer scores are not finite. Check its weights, or lower train.rate."
            )
        return [self.vocabulary.answers[at] for at in output.logits.argmax(1).tolist()]


@torch.no_grad()
def predict_attention(predictor: Mcan, batch: Batch) -> tuple[Tensor, Tensor]:
    """[T] and [W]."""
    output = predictor.eval()(batch)
    return output.tokens.values, output.words.values
