"""MCAN or SAN as a `VQAModel`: the network, with its vocabulary and the features that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from hvna.compute import mixed_precision, to_device
from hvna.data.features.from_images import Extractor
from hvna.data.features.settings import FeatureKind
from hvna.data.features.store import ImageFeatures, Stores, Tokens
from hvna.io import InputError, some
from hvna.models.base import (
    Answer,
    Capabilities,
    EncodedImage,
    InputImage,
    ModelOutput,
    Sample,
    require_finite_scores,
)
from hvna.models.mcan import SIZES, Mcan, mcan_capabilities
from hvna.models.packed import Batch
from hvna.models.san import San, san_capabilities
from hvna.models.settings import Loss, McanSettings, SanSettings
from hvna.models.vocabulary import Vocabulary, tokenise

_KINDS: tuple[FeatureKind, ...] = ("region", "grid")  # the order of an image's tokens


def planned_capabilities(network: McanSettings | SanSettings) -> Capabilities:
    """Of a network that is yet to be trained."""
    if isinstance(network, SanSettings):
        return san_capabilities(network.layers)
    return mcan_capabilities(SIZES[network.size])


@dataclass(frozen=True)
class TrainedModel:
    network: Mcan | San
    vocabulary: Vocabulary
    stores: Stores
    priors: Mcan | pd.DataFrame | None = None
    """A predictor of human attention, or a table of `tokens` and `words` by question id."""
    loss: Loss = "cross_entropy"
    """What it was trained with, which says how its logits become probabilities."""
    extractors: Mapping[FeatureKind, Extractor] = field(default_factory=dict)
    """For the kinds of features that it computes as it goes, and has no store of."""

    @property
    def capabilities(self) -> Capabilities:
        return self.network.capabilities

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def encode_image(self, image: InputImage) -> EncodedImage:
        kinds = [kind for kind in _KINDS if kind in self.network.config.feature_sizes]
        parts = {kind: self._features(kind, image) for kind in kinds}
        boxes = [part.boxes for part in parts.values()]
        is_region = np.repeat([kind == "region" for kind in kinds], list(map(len, boxes)))
        return EncodedImage(np.concatenate(boxes), parts, is_region)

    def _features(self, kind: FeatureKind, image: InputImage) -> ImageFeatures:
        if kind in self.extractors:
            features, boxes = self.extractors[kind]([image.rgb()])[0]
            return ImageFeatures(image.image_id, str(image), features, boxes)
        try:
            self.stores[kind].require([image.image_id])
        except InputError as error:
            raise InputError(
                f"this model reads stored features, and there are none for image {image.image_id}. "
                "Give the file of an image of its study."
            ) from error
        return self.stores[kind].of_image(image.image_id)

    def generate(self, samples: Sequence[Sample]) -> Sequence[Answer]:
        return self.forward(samples).answers

    def forward(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer] | None = None,
        token_to_token: bool = False,
    ) -> ModelOutput:
        batch = self._batch_of(samples)
        with mixed_precision(self.device):
            output: ModelOutput = self.network.eval()(batch, token_to_token)
        logits = output.class_logits
        assert logits is not None
        require_finite_scores(logits, samples)
        if answers is None:
            best = logits.argmax(1).tolist()
            answers = [Answer(self.vocabulary.answers[number], (number,)) for number in best]
        chosen = torch.tensor([answer.token_ids for answer in answers], device=self.device)
        log_probs = F.logsigmoid(logits) if self.loss == "bce" else logits.log_softmax(1)
        return replace(
            output,
            word_of_token=[self.vocabulary.word_of_each_token(one.question) for one in samples],
            answers=answers,
            log_probs=log_probs.gather(1, chosen)[:, 0],
            answer_logits=logits.gather(1, chosen)[:, 0],
        )

    def _batch_of(self, samples: Sequence[Sample]) -> Batch:
        images, texts = [one.image for one in samples], [one.question for one in samples]
        kinds = images[0].state
        tokens = {kind: Tokens.of([image.state[kind] for image in images]) for kind in kinds}
        whole = self._batch([one.question_id for one in samples], texts, tokens)
        if all(image.mask is None for image in images):
            return whole
        tokens = {kind: Tokens.of([_masked(image, kind) for image in images]) for kind in kinds}
        masked = Batch(list(map(self.vocabulary.encode, texts)), tokens, self.device)
        if whole.token_prior is not None:  # the priors stay those of the whole image
            kept = to_device(np.concatenate(list(map(_kept, images))), self.device)
            masked.token_prior, masked.word_prior = whole.token_prior[kept], whole.word_prior
        return masked

    def cautions(self, image_id: str, question: str) -> list[str]:
        """For someone who asks it about their own image, in their own words."""
        lines = []
        if self.stores:
            lines.append(f"Using the stored features of image {image_id}, and not its pixels.")
        if unknown := [word for word in tokenise(question) if word not in self.vocabulary.words]:
            lines.append(f"The model never saw these words in training: {some(unknown, 10)}.")
        return lines

    def require_features(self, questions: pd.DataFrame) -> None:
        """Fail now, and not hours into a run."""
        for store in self.stores.values():
            store.require(questions["image_id"].unique())
        if isinstance(self.priors, pd.DataFrame):
            _given_priors(self.priors, questions["question_id"].tolist())

    def batch(self, questions: pd.DataFrame) -> Batch:
        """Straight from the stores, for training."""
        image_ids = questions["image_id"].tolist()
        tokens = {kind: store.gather(image_ids) for kind, store in self.stores.items()}
        question_ids = questions["question_id"].tolist() if self.priors is not None else []
        return self._batch(question_ids, questions["question"].tolist(), tokens)

    def _batch(
        self, question_ids: list[str], texts: list[str], tokens: dict[FeatureKind, Tokens]
    ) -> Batch:
        batch = Batch(list(map(self.vocabulary.encode, texts)), tokens, self.device)
        if isinstance(self.priors, pd.DataFrame):
            given = _given_priors(self.priors, question_ids)
            batch.token_prior, batch.word_prior = self.pack(texts, given)
        elif self.priors is not None:
            batch.token_prior, batch.word_prior = predict_attention(self.priors, batch)
        return batch

    def pack(self, texts: list[str], rows: pd.DataFrame) -> tuple[Tensor, Tensor]:
        """[T] and [W] in a batch's order, from each question's weights of `tokens` and `words`."""
        words = list(map(self.vocabulary.per_token, texts, rows["words"]))
        tokens = np.concatenate(rows["tokens"].tolist())
        return to_device(tokens, self.device), to_device(np.concatenate(words), self.device)


@torch.no_grad()
def predict_attention(predictor: Mcan, batch: Batch) -> tuple[Tensor, Tensor]:
    """[T] and [W]."""
    output = predictor.eval()(batch)
    return output.image.layers[-1], output.words.layers[-1]


def _given_priors(priors: pd.DataFrame, question_ids: list[str]) -> pd.DataFrame:
    if missing := [name or "a new question" for name in question_ids if name not in priors.index]:
        raise InputError(
            f"this model takes its priors from files, and has none for {some(missing)}. Only a "
            "model trained with prior.source=predictor answers new questions, as contrast needs."
        )
    return priors.loc[question_ids]


def _kept(image: EncodedImage) -> NDArray[np.bool_]:
    return np.ones(len(image.boxes), bool) if image.mask is None else image.mask


def _masked(image: EncodedImage, kind: FeatureKind) -> ImageFeatures:
    whole: ImageFeatures = image.state[kind]
    rows = _kept(image)[image.is_region == (kind == "region")]
    return replace(whole, features=whole.features[rows], boxes=whole.boxes[rows])
